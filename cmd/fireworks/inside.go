package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/invoker/inspect"
)

// serveInside lets ps, explain and logs see inside a server, until stop is called. The server works without them.
func serveInside(p *platform.Platform, catalog inspect.Catalog, log *slog.Logger) (stop func()) {
	closeSocket, err := inspect.Serve(p.InvokerConfig().Sandboxes.Dir, p.Invoker, catalog, log)
	if err != nil {
		log.Warn("ps, explain and logs will not find this server, since its data folder takes no socket", "error", err)
		return func() {}
	}
	return func() { _ = closeSocket() } // The teardown removes its folder, and reports what is left.
}

// A lookout has the flags of the commands that look inside a server.
type lookout struct {
	dataDir string
	asJSON  bool
}

func (l *lookout) addFlags(flags *pflag.FlagSet) {
	platform.AddDataDirFlag(flags, &l.dataDir)
	flags.BoolVar(&l.asJSON, "json", false, "print JSON")
}

func addNamespaceFlag(flags *pflag.FlagSet, name *inspect.Name) {
	flags.StringVar(&name.Namespace, "namespace", "", "the namespace that calls the action, and that of a name without one (default: the action's, or guest)")
}

func (l *lookout) connect(ctx context.Context) ([]inspect.Client, error) {
	clients, err := inspect.Connect(ctx, l.dataDir)
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("only root may look inside a server: run this with sudo")
	}
	return clients, err
}

// printJSON writes one line. It escapes the control characters that JSON allows, since a terminal obeys those too.
func printJSON(value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	var safe strings.Builder
	for _, r := range text.String() {
		if r >= 0x7f && r < 0xa0 {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(os.Stdout, safe.String())
	return err
}

// printTable aligns the rows under a heading whose columns are parted by tabs. A cell may hold a user's text.
func printTable(w io.Writer, heading string, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, heading)
	for _, row := range rows {
		for at, cell := range row {
			row[at] = cli.Cell(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func age(since time.Time) string { return max(0, time.Since(since)).Round(time.Second).String() }

func mib(bytes int64) string { return fmt.Sprintf("%d MiB", bytes>>20) }

// unlessLeft is for a command that goes on until its user ends it, with Ctrl-C or by closing the pipe.
func unlessLeft(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
