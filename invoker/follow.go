package invoker

import (
	"bytes"
	"context"
	"slices"
	"strings"
)

// maxBehind is how many bytes of lines may wait for a follower. It misses those that come meanwhile.
const maxBehind = 4 << 20

// A Line is one line of an activation's log, or else the number of lines that a follower has missed at that point.
type Line struct {
	Action     string `json:"action"`
	Namespace  string `json:"namespace"`
	Activation string `json:"activationId"`
	Time       string `json:"time"`
	Stream     string `json:"stream"`
	Text       string `json:"text"`
	Missed     int    `json:"missed,omitempty"`
}

// A Follower gets the lines of activations as they are written. No activation ever waits for one.
type Follower struct {
	table *underWay
	// actions has full names. With none it follows all.
	actions []string
	// arrived has a token while batches may not be empty. The table's lock guards those and their bytes.
	arrived chan struct{}
	batches []batch
	bytes   int
}

type batch struct {
	of   *ongoing
	text []byte
	// missed counts the lines that came after it, and found no room.
	missed int
}

// Follow starts with the activations that are running. The caller closes the result.
func (i *Invoker) Follow(actions []string) *Follower {
	f := &Follower{table: &i.underWay, actions: actions, arrived: make(chan struct{}, 1)}
	f.table.change(func() {
		f.table.followers = append(f.table.followers, f)
		for c := range f.table.calls {
			c.offerTo(f)
		}
	})
	return f
}

// Close leaves the activations that it has followed to send their lines to nobody.
func (f *Follower) Close() {
	f.table.change(func() {
		f.table.followers = slices.DeleteFunc(f.table.followers, func(other *Follower) bool { return other == f })
	})
}

func (f *Follower) wants(c *ongoing) bool {
	return len(f.actions) == 0 || slices.Contains(f.actions, c.action)
}

func (c *ongoing) offerTo(f *Follower) {
	if !c.followed && f.wants(c) {
		c.followed = true
		close(c.wanted)
	}
}

// wrote hands lines to the followers, and keeps text.
func (c *ongoing) wrote(text []byte) {
	// A guest can send frames with next to nothing in them.
	const batchBytes = 256
	count := bytes.Count(text, []byte("\n"))
	c.table.change(func() {
		for _, f := range c.table.followers {
			if !f.wants(c) {
				continue
			} else if f.bytes >= maxBehind {
				f.batches[len(f.batches)-1].missed += count
				continue
			}
			f.batches, f.bytes = append(f.batches, batch{of: c, text: text}), f.bytes+batchBytes+cap(text)
			select {
			case f.arrived <- struct{}{}:
			default:
			}
		}
	})
}

// Next waits for lines, and gives all that have come to show. It stops at show's first error.
func (f *Follower) Next(ctx context.Context, show func(Line) error) error {
	select {
	case <-f.arrived:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var batches []batch
	f.table.change(func() { batches, f.batches, f.bytes = f.batches, nil, 0 })
	for _, b := range batches {
		for _, text := range splitLogs(b.text) {
			if err := show(b.of.line(text)); err != nil {
				return err
			}
		}
		if b.missed > 0 {
			if err := show(Line{Missed: b.missed}); err != nil {
				return err
			}
		}
	}
	return nil
}

// line takes apart one in OpenWhisk's form.
func (c *ongoing) line(text string) Line {
	line := Line{Action: c.action, Namespace: c.namespace, Activation: c.id, Text: text}
	if prefix, rest, found := strings.Cut(text, ": "); found {
		if fields := strings.Fields(prefix); len(fields) == 2 {
			line.Time, line.Stream, line.Text = fields[0], fields[1], rest
		}
	}
	return line
}
