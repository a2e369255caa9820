package openwhisk

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// idsDocument is no entity's ID, since those have a slash and no colon.
const idsDocument = "fireworks:invoker-ids"

type claims struct {
	Rev string         `json:"_rev,omitempty"`
	IDs map[string]int `json:"ids"`
}

// ClaimID returns the ID of the invoker with that name, and gives a new name the lowest that is free from first on. The
// database's revisions keep two invokers from taking the same. Claims are kept with the actions, or with the activations by
// a user who may only read the actions, as Ansible's for invokers may.
func (d *Database) ClaimID(ctx context.Context, name string, first int) (id int, err error) {
	targets, writable := []string{path(d.config.Actions, idsDocument), path(d.config.Activations, idsDocument)}, 0
	for range 1000 {
		docs, taken := make([]claims, len(targets)), []int{}
		for at, target := range targets {
			docs[at].IDs = map[string]int{}
			if err := d.get(ctx, target, &docs[at]); err != nil && statusOf(err) != http.StatusNotFound {
				return 0, claimError(err)
			} else if id, claimed := docs[at].IDs[name]; claimed {
				return id, nil
			}
			taken = slices.AppendSeq(taken, maps.Values(docs[at].IDs))
		}
		for id = first; slices.Contains(taken, id); {
			id++
		}
		docs[writable].IDs[name] = id
		// The ID is read back, since a clustered CouchDB can accept two writes and keep one.
		_, err = d.do(ctx, http.MethodPut, targets[writable], encode(docs[writable]))
		if status := statusOf(err); (status == http.StatusForbidden || status == http.StatusUnauthorized) && writable == 0 {
			writable++
		} else if err != nil && status != http.StatusConflict {
			break
		}
	}
	return 0, claimError(err)
}

func claimError(err error) error {
	return fmt.Errorf("claim an ID in the document %s, or set --id: %w", idsDocument, err)
}
