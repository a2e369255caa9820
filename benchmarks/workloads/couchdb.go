package workloads

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"fireworks/benchmarks/api"
)

// A database is one of CouchDB's that the benchmark may empty.
type database struct{ server, name string }

func (s *Surroundings) database(name string) database {
	return database{s.CouchDB, "fireworks_bench_" + name}
}

func (d database) url() string { return d.server + "/" + d.name }

func (d database) do(ctx context.Context, method, path string, body, reply any) error {
	_, err := api.Exchange(ctx, http.DefaultClient, method, d.url()+path, body, reply)
	return err
}

func (d database) drop(ctx context.Context) error {
	if err := d.do(ctx, "DELETE", "", nil, nil); !errors.Is(err, api.ErrNotFound) {
		return err
	}
	return nil
}

// reset leaves it with those documents only. It keeps the database, because CouchDB now and then refuses to make one that
// it has just deleted.
func (d database) reset(ctx context.Context, docs ...object) error {
	err := d.purge(ctx)
	if errors.Is(err, api.ErrNotFound) {
		err = d.do(ctx, "PUT", "", nil, nil)
	}
	if err != nil || len(docs) == 0 {
		return err
	}
	return d.do(ctx, "POST", "/_bulk_docs", object{"docs": docs}, nil)
}

// purge takes every document out of the feed too, where a deleted one would stay.
func (d database) purge(ctx context.Context) error {
	var feed struct {
		Results []struct {
			ID      string
			Changes []struct{ Rev string }
		}
	}
	if err := d.do(ctx, "GET", "/_changes?style=all_docs", nil, &feed); err != nil || len(feed.Results) == 0 {
		return err
	}
	revisions := map[string][]string{}
	for _, doc := range feed.Results {
		for _, change := range doc.Changes {
			revisions[doc.ID] = append(revisions[doc.ID], change.Rev)
		}
	}
	return d.do(ctx, "POST", "/_purge", revisions, nil)
}

// awaitChange follows the feed until a document is there, and returns that change and the document.
func (d database) awaitChange(ctx context.Context, id string) (change object, doc any, err error) {
	var feed struct{ Results []object }
	path := "/_changes?feed=longpoll&timeout=300000&include_docs=true&filter=_doc_ids&doc_ids=" + url.QueryEscape(`["`+id+`"]`)
	if err := d.do(ctx, "GET", path, nil, &feed); err != nil {
		return nil, nil, err
	} else if len(feed.Results) == 0 {
		return nil, nil, errors.New("the document " + id + " did not come to " + d.name)
	}
	change, doc = feed.Results[0], feed.Results[0]["doc"]
	delete(change, "doc")
	return change, doc, nil
}
