package systems

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"fireworks/benchmarks/workloads"
)

var (
	//go:embed bare.js
	bareNode string
	//go:embed bare.py
	barePython string
)

// bareCommand starts the guest image's interpreter with none of our launcher, and so is as fast as a baseline can be.
func bareCommand(w workloads.Workload) []string {
	if w.Kind == workloads.Node {
		// A clone's clocks have moved on, so V8's timer for shrinking an idle heap would be due in each. The launcher turns it off too.
		return []string{"/opt/runtime/bin/node", "--no-memory-reducer", "--eval", bareNode}
	}
	return []string{"/opt/runtime/bin/python", "-c", barePython}
}

// A bareRuntime is our end of the talk with one.
type bareRuntime struct {
	to   io.Writer
	from *bufio.Reader
}

type bareReply struct {
	RanNs  time.Duration
	Result json.RawMessage
}

func (r bareRuntime) exchange(request any) (reply bareReply, err error) {
	if err := json.NewEncoder(r.to).Encode(request); err != nil {
		return reply, err
	}
	line, err := r.from.ReadBytes('\n')
	if err != nil {
		return reply, fmt.Errorf("the runtime did not answer: %w", err)
	}
	return reply, json.Unmarshal(line, &reply)
}

func (r bareRuntime) load(w workloads.Workload, port int) error {
	_, err := r.exchange(map[string]any{"files": w.Files, "port": port})
	return err
}

// answers times the first request from began. As in the invoker's records, the way back counts as start-up.
func (r bareRuntime) answers(w workloads.Workload, began time.Time, repeats int, firstStart, laterStart string) ([]Answer, error) {
	return repeat(repeats, func(first bool) (Answer, error) {
		start := firstStart
		if !first {
			start, began = laterStart, time.Now()
		}
		reply, err := r.exchange(w.Params)
		total := time.Since(began)
		return Answer{Start: start, Total: total, StartupMs: (total - reply.RanNs).Seconds() * 1000, Result: reply.Result}, err
	})
}
