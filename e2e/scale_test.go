package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"fireworks/invoker"
	"fireworks/snapshotter"
)

// copySnapshot stores it again for that many other actions. Each copy has its own folder and description, and links the other files.
func copySnapshot(original snapshotter.Entry, count int) {
	names := must(os.ReadDir(original.Dir))
	for n := range count {
		info := original.Info
		info.Action, info.Namespace = fmt.Sprintf("tenant%d/copy%d", n%100, n), fmt.Sprint("tenant", n%100)
		dir := filepath.Join(dataDir, "snapshots", fmt.Sprintf("%032x", n), filepath.Base(original.Dir))
		must(0, os.MkdirAll(dir, 0o700))
		for _, name := range names {
			if path := filepath.Join(dir, name.Name()); name.Name() == "info.json" {
				must(0, os.WriteFile(path, must(json.Marshal(info)), 0o600))
			} else {
				must(0, os.Link(filepath.Join(original.Dir, name.Name()), path))
			}
		}
	}
}

func middleOf(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func TestFootprintOfManyStoredSnapshots(t *testing.T) {
	onlyWhenMeasuring(t)
	checkForLeaks(t)
	const manyStored, starts, restores = 20_000, 5, 41
	// The budget counts each link as a file.
	flags := []string{"--grace", "0s", "--snapshot-disk", fmt.Sprint(10240 + 16*manyStored)}
	var actions [2]deployed
	var startSeconds, restoreMs [2][]float64
	for n, stored := range []int{10, manyStored} {
		useDataDir(t, t.TempDir())
		s := startServer(t, flags...)
		original := s.deploy(t, "real", action{kind: python, code: "def main(p): return p", annotations: fresh}).snapshotted().snapshot()
		s.stop()
		copySnapshot(original, stored-1)
		for range starts {
			s.stop()
			began := time.Now()
			s = startServer(t, flags...)
			startSeconds[n] = append(startSeconds[n], time.Since(began).Seconds())
		}
		s.awaitMetric(t, fmt.Sprint(`fireworks_snapshots{type="action"} `, stored))
		actions[n] = deployed{s, t, "real"}
	}
	// The two servers take turns, so that a busy moment of the machine's slows both.
	for round := range restores {
		for n, d := range actions {
			d.awaitMetric(t, "fireworks_pool_spares 1")
			r := d.answers(object{"round": round}, object{"round": round})
			equal(t, "the start", r.Start, invoker.Restore)
			restoreMs[n] = append(restoreMs[n], r.StartMs)
		}
	}
	few, many := middleOf(startSeconds[0]), middleOf(startSeconds[1])
	t.Logf("the server's start: %.2f s with 10 snapshots, and %.2f s with %d", few, many, manyStored)
	few, many = middleOf(restoreMs[0]), middleOf(restoreMs[1])
	t.Logf("a restore: %.0f ms with 10 snapshots, and %.0f ms with %d, which is %.2f times", few, many, manyStored, many/few)
}
