package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fireworks/invoker"
)

// ballast is a line of code that makes an action's snapshot too large for a patch, so that its clones map a merged file.
var ballast = map[string]string{python: "\nballast = b'x' * (20 << 20)\n", node: "\nglobalThis.ballast = Buffer.alloc(20 << 20, 1);\n"}

// keepsPages fills 2 MiB as it loads, in which no two lines are alike. It answers with their digest, and with the place at
// which Firecracker gives each VM a new ID.
const keepsPages = `import hashlib, os
kept = bytearray()
for line in range(2048):
    kept += b"%%07d%d" %% line * 128
def main(params):
    memory = os.open("/dev/mem", os.O_RDONLY)
    return {"digest": hashlib.sha256(kept).hexdigest(), "generation": os.pread(memory, 16, 0xDFFF0).hex()}
`

// checkKept calls the action that keepsPages makes of that number.
func checkKept(d deployed, n int, start invoker.Start) (generation string) {
	d.t.Helper()
	want := sha256.New()
	for line := range 2048 {
		fmt.Fprint(want, strings.Repeat(fmt.Sprintf("%07d%d", line, n), 128))
	}
	r := d.invoke(nil)
	got := result[struct{ Digest, Generation string }](d.t, r)
	equal(d.t, "the digest, the start, and whether it waited for a merge", []any{got.Digest, r.Start, r.Merged}, []any{fmt.Sprintf("%x", want.Sum(nil)), start, false})
	return got.Generation
}

func TestSmallActionsShareTheirBaseAndTakeNoMergedFileUntilTheyAreRestoredOften(t *testing.T) {
	s := serve(t, "--grace", "0s")
	deploy := func(n int, reuse bool) deployed {
		return s.deploy(t, fmt.Sprint("small", n), action{
			kind: python, code: fmt.Sprintf(keepsPages, n), annotations: object{"fireworks-jit": false, "fireworks-reuse": reuse},
		}).snapshotted()
	}
	const count = 5
	actions := make([]deployed, count)
	for n := range actions {
		actions[n] = deploy(n, n > 0)
	}
	base := filepath.Join(actions[0].snapshot().Dir, "base")
	checksum := checksumOf(base)
	if first, second := checkKept(actions[0], 0, invoker.Restore), checkKept(actions[0], 0, invoker.Restore); onFirecracker() && first == second {
		t.Errorf("two clones have the VMGenID %s", first)
	}
	for _, start := range []invoker.Start{invoker.Restore, invoker.Hot} {
		for n := 1; n < count; n++ {
			checkKept(actions[n], n, start)
		}
	}
	eventually(t, "only the reused VMs are left", func() bool { return len(guests()) == count-1 })
	checkSharing(t, base, count-1)
	equal(t, "the base's checksum", checksumOf(base), checksum)
	equal(t, "merged files", mergedFiles(), nil)

	eventually(t, "it has a merged file", func() bool {
		checkKept(actions[0], 0, invoker.Restore)
		return len(mergedFiles()) == 1
	})
	checkKept(actions[0], 0, invoker.Restore)

	damaged := deploy(count, true)
	difference := filepath.Join(damaged.snapshot().Dir, "difference")
	flipByte(difference, must(os.Stat(difference)).Size()-100)
	checkKept(damaged, count, invoker.Cold)
}

func TestAPatchReachesRAMAboveTheDevicesAddresses(t *testing.T) {
	onlyWhenMeasuring(t)
	// Such a guest has 4.5 GiB, and its kernel hands out the highest pages first.
	d := serve(t, "--max-action-memory", "3072", "--memory", "4096").deploy(t, "high", action{
		kind: python, code: fmt.Sprintf(keepsPages, 0), annotations: object{"fireworks-jit": false, "fireworks-cpus": 2}, limits: object{"memory": 3072},
	}).snapshotted()
	checkKept(d, 0, invoker.Restore)
	equal(t, "merged files", mergedFiles(), nil)
}
