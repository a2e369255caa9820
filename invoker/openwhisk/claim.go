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

// ClaimID returns the ID of the invoker with that name, and gives a new name the lowest that is free from first on. The
// database's revisions keep two invokers from taking the same.
func (d *Database) ClaimID(ctx context.Context, name string, first int) (id int, err error) {
	target := path(d.config.Actions, idsDocument)
	for range 1000 {
		doc := struct {
			Rev string         `json:"_rev,omitempty"`
			IDs map[string]int `json:"ids"`
		}{IDs: map[string]int{}}
		if err = d.get(ctx, target, &doc); err != nil && statusOf(err) != http.StatusNotFound {
			break
		}
		if id, claimed := doc.IDs[name]; claimed {
			return id, nil
		}
		id = first
		for taken := slices.Collect(maps.Values(doc.IDs)); slices.Contains(taken, id); {
			id++
		}
		doc.IDs[name] = id
		// The ID is read back, since a clustered CouchDB can accept two writes and keep one.
		if _, err = d.do(ctx, http.MethodPut, target, encode(doc)); err != nil && statusOf(err) != http.StatusConflict {
			break
		}
	}
	return 0, fmt.Errorf("claim an ID in the document %s, or set --id: %w", idsDocument, err)
}
