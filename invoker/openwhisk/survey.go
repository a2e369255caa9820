package openwhisk

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"fireworks/internal/kinds"
	"fireworks/invoker"
)

// A Finding is how one stored action would fare here.
type Finding struct {
	Action, Kind string
	// RunsAs is the kind that would run it, if Problem is nil.
	RunsAs  kinds.Kind
	Problem error
}

// Survey judges every stored action by its document. It runs none and pulls no image, so it cannot know which libraries
// they need, or whether an image is there.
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
				report(d.judge(ctx, doc, table, maxCPUs, keys))
			}
			query.Set("startkey", string(encode(row.ID+"\x00")))
		}
		if len(page.Rows) < pageSize {
			return nil
		}
	}
}

// checkCode says why an action's code could not be had. It asks S3, whose settings nothing else has shown to be right.
func (d *Database) checkCode(ctx context.Context, doc *document) error {
	_, name, err := doc.code()
	if !strings.HasPrefix(name, inS3) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	body, err := d.openAttachment(ctx, doc, name)
	if err != nil {
		return err
	}
	return body.Close()
}

func (d *Database) judge(ctx context.Context, doc *document, table kinds.Table, maxCPUs int, keys Keys) Finding {
	kind, err := table.ResolveAction(doc.Exec.Kind, doc.Exec.Image)
	if _, unknown := errors.AsType[*kinds.UnsupportedError](err); unknown {
		err = errors.New("its kind is not supported: name an image for it with --kind-image")
	}
	if err != nil {
		return Finding{Action: doc.ID, Kind: doc.Exec.Kind, Problem: err}
	}
	_, keyErr := doc.Parameters.open(keys)
	kind, annotationsErr := invoker.CheckAnnotations(kind, doc.Annotations, maxCPUs)
	return Finding{doc.ID, doc.Exec.Kind, kind, errors.Join(d.checkCode(ctx, doc), keyErr, annotationsErr)}
}
