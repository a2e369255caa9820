package openwhisk

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"

	"fireworks/internal/kinds"
	"fireworks/invoker"
)

// A Finding is how one stored action would fare here.
type Finding struct {
	Action, Kind string
	// RunsAs is the kind that would run it, if Problem is nil.
	RunsAs  string
	Problem error
}

// Survey judges every stored action by its document. It runs none, so it cannot know which libraries they need.
func (d *Database) Survey(ctx context.Context, table kinds.Table, maxCPUs int, keys Keys, report func(Finding)) error {
	const pageSize = 200
	for query := (url.Values{"include_docs": {"true"}, "limit": {strconv.Itoa(pageSize)}}); ; {
		var page struct {
			Rows []struct {
				ID  string
				Doc json.RawMessage
			}
		}
		if err := d.get(ctx, path(d.config.Actions)+"/_all_docs?"+query.Encode(), &page); err != nil {
			return err
		}
		for _, row := range page.Rows {
			if doc, err := parseDocument(row.Doc); err != nil {
				report(Finding{Action: row.ID, Problem: err})
			} else if doc.executable() {
				report(doc.judge(table, maxCPUs, keys))
			}
			query.Set("startkey", string(encode(row.ID+"\x00")))
		}
		if len(page.Rows) < pageSize {
			return nil
		}
	}
}

func (doc *document) judge(table kinds.Table, maxCPUs int, keys Keys) Finding {
	kind, err := table.Resolve(doc.Exec.Kind)
	if err != nil {
		return Finding{Action: doc.ID, Kind: doc.Exec.Kind, Problem: errors.New("its kind is not supported")}
	}
	_, _, codeErr := doc.code()
	_, keyErr := doc.Parameters.open(keys)
	return Finding{doc.ID, doc.Exec.Kind, kind.Name, errors.Join(codeErr, keyErr, invoker.CheckAnnotations(doc.Annotations, maxCPUs))}
}
