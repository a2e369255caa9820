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
	// overdue counts those that have waited for an outage's length.
	overdue atomic.Int64
}

// A recordDoc is an activation in CouchDB, and in the spool.
type recordDoc struct {
	whisk.Activation
	EntityType string `json:"entityType"`
	Updated    int64  `json:"updated"`
}

// keep puts the record into the spool, and returns what stores it.
func (r *records) keep(activation *whisk.Activation) func(context.Context) {
	doc := recordDoc{*activation, "activation", time.Now().UnixMilli()}
	text, file := encode(doc), filepath.Join(r.spool, whisk.NewID()+".json")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		r.log.Error("could not spool a record", "activation", doc.ID, "error", err)
	}
	return func(ctx context.Context) { r.store(ctx, doc, text, file) }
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

func (r *records) store(ctx context.Context, doc recordDoc, text []byte, file string) {
	late := time.AfterFunc(outage, func() { r.overdue.Add(1) })
	defer func() {
		if !late.Stop() {
			r.overdue.Add(-1)
		}
	}()
	target := path(r.database.config.Activations, doc.Namespace+"/"+doc.ID)
	for replaced := false; ; text = encode(doc) {
		_, err := r.database.persist(ctx, http.MethodPut, target, text)
		switch status := statusOf(err); {
		// A conflict is with our own attempt, whose answer was lost.
		case err == nil || status == http.StatusConflict:
			_ = os.Remove(file) // One that stays meets a conflict at the next start.
			return
		case status == http.StatusRequestEntityTooLarge && len(strings.Join(doc.Logs, "\n")) > leastLogs:
			doc.Logs = shortened(doc.Logs)
		// CouchDB refuses some JSON that runtimes write, such as half a surrogate pair.
		case (status == http.StatusRequestEntityTooLarge || status == http.StatusBadRequest) && !replaced:
			replaced = true
			doc.Response.Result = whisk.Failure(doc.Response.Status, fmt.Sprintf("The result could not be stored: %v.", err)).Result
		default:
			r.log.Error("could not store a record, which stays in the spool until the next start", "activation", doc.ID, "error", err)
			return
		}
	}
}

// leastLogs is a size at which logs are not why a record is too large.
const leastLogs = 1024

// shortened keeps the first two thirds of the bytes, even if they are all in one line.
func shortened(lines []string) []string {
	text := strings.Join(lines, "\n")
	kept := strings.Split(strings.ToValidUTF8(text[:len(text)*2/3], ""), "\n")
	return append(kept, wire.LogPrefix("stderr")+"Logs were truncated to fit the activation store.")
}
