package openwhisk

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
)

// records stores activations. Each waits in a file of the spool until CouchDB has it, so neither an outage nor the end of
// this process loses it. The files are not flushed, since that would be on the caller's path: a power cut can.
type records struct {
	database *Database
	spool    string
	log      *slog.Logger
	// raised is set if results may be larger than usual.
	raised bool
	// overdue counts those that have waited for an outage's length.
	overdue atomic.Int64
}

// A recordDoc is an activation in CouchDB, and in the spool.
type recordDoc struct {
	whisk.Activation
	EntityType string `json:"entityType"`
	Updated    int64  `json:"updated"`
}

// keep puts the record into the spool, and returns what stores it and reports whether it has.
func (r *records) keep(activation *whisk.Activation) func(context.Context) bool {
	doc := recordDoc{*activation, "activation", time.Now().UnixMilli()}
	text, file := encode(doc), filepath.Join(r.spool, whisk.NewID()+".json")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		r.log.Error("could not spool a record", "activation", doc.ID, "error", err)
	}
	return func(ctx context.Context) bool { return r.store(ctx, doc, text, file) }
}

// recover stores what an earlier process left in the spool.
func (r *records) recover(ctx context.Context, storing *sync.WaitGroup) error {
	if err := os.MkdirAll(r.spool, 0o700); err != nil {
		return err
	}
	files, err := os.ReadDir(r.spool)
	storing.Go(func() {
		for _, entry := range files {
			var doc recordDoc
			file := filepath.Join(r.spool, entry.Name())
			if text, err := os.ReadFile(file); err == nil && json.Unmarshal(text, &doc) == nil {
				r.store(ctx, doc, text, file)
			} else if err == nil {
				// It was cut off, so nobody has been told of its activation's end.
				_ = os.Remove(file)
			}
		}
	})
	return err
}

func (r *records) store(ctx context.Context, doc recordDoc, text []byte, file string) bool {
	late := time.AfterFunc(outage, func() { r.overdue.Add(1) })
	defer func() {
		if !late.Stop() {
			r.overdue.Add(-1)
		}
	}()
	target := path(r.database.config.Activations, doc.Namespace+"/"+doc.ID)
	for replaced := false; ; text = encode(doc) {
		large := r.raised && len(doc.Response.Result) > whisk.MaxPayload
		err := r.put(ctx, target, text, large)
		switch status := statusOf(err); {
		// A conflict is with our own attempt, whose answer was lost.
		case err == nil || status == http.StatusConflict:
			_ = os.Remove(file) // One that stays meets a conflict at the next start.
			return true
		// A large result goes before logs that are smaller. The caller may get this record in place of an ack.
		case large && (status == http.StatusRequestEntityTooLarge && len(doc.Response.Result) > len(text)/2 || !isVerdict(err) && ctx.Err() == nil):
			doc.Response = whisk.Failure(max(doc.Response.Status, whisk.ApplicationError),
				fmt.Sprintf("The result of %d bytes is too large for the cluster's CouchDB.", len(doc.Response.Result)))
		case status == http.StatusRequestEntityTooLarge && len(strings.Join(doc.Logs, "\n")) > leastLogs:
			doc.Logs = shortened(doc.Logs)
		// CouchDB refuses some JSON that runtimes write, such as half a surrogate pair.
		case (status == http.StatusRequestEntityTooLarge || status == http.StatusBadRequest) && !replaced:
			replaced = true
			doc.Response.Result = whisk.Failure(doc.Response.Status, fmt.Sprintf("The result could not be stored: %v.", err)).Result
		default:
			r.log.Error("could not store a record, which stays in the spool until the next start", "activation", doc.ID, "error", err)
			return false
		}
	}
}

// put waits out an outage. It gives up on a large result that fails while the database answers, since a server may refuse
// that by breaking the connection.
func (r *records) put(ctx context.Context, target string, text []byte, large bool) (err error) {
	tries := 0
	retry(ctx, func() bool {
		if large {
			_, _ = r.database.persist(ctx, http.MethodGet, path(r.database.config.Activations), nil) // Any answer will do.
			tries++
		}
		_, err = r.database.do(ctx, http.MethodPut, target, text)
		return isVerdict(err) || tries == 3
	})
	return err
}

// leastLogs is a size at which logs are not why a record is too large.
const leastLogs = 1024

// shortened keeps the first two thirds of the bytes, even if they are all in one line.
func shortened(lines []string) []string {
	text := strings.Join(lines, "\n")
	kept := strings.Split(strings.ToValidUTF8(text[:len(text)*2/3], ""), "\n")
	return append(kept, wire.LogPrefix("stderr")+"Logs were truncated to fit the activation store.")
}
