package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"path"

	"fireworks/cmd/internal/cli"
)

// A progressHandler tells a person who waits for one action what is under way. Other records go on to the log.
type progressHandler struct {
	slog.Handler
	to io.Writer
}

func (h progressHandler) Handle(ctx context.Context, record slog.Record) error {
	values := map[string]string{}
	record.Attrs(func(a slog.Attr) bool { values[a.Key] = a.Value.String(); return true })
	line := record.Message
	switch line {
	case "booting a guest for the base snapshot":
		line = fmt.Sprintf("booting a guest for %s; later runs will skip this", values["kind"])
	case "making a snapshot":
		line += fmt.Sprintf(" of %s: loading and compiling it", path.Base(values["action"]))
	case "made a snapshot":
		if line += " in " + values["took"]; values["declined"] != "" {
			line = "made no snapshot: " + values["declined"]
		}
	case "made no snapshot":
		// The command's own message, or the line with its timing, gives the cause.
		return nil
	default:
		return h.Handler.Handle(ctx, record)
	}
	_, err := fmt.Fprintln(h.to, cli.Cell(line))
	return err
}
