package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"fireworks/invoker"
)

// ballast is a line of code that makes an action's snapshot too large for a patch, so that its clones map a merged file.
var ballast = map[string]string{python: "\nballast = b'x' * (20 << 20)\n", node: "\nglobalThis.ballast = Buffer.alloc(20 << 20, 1);\n"}

func TestSmallActionsShareTheirBaseAndTakeNoMergedFileUntilTheyAreRestoredOften(t *testing.T) {
	s := serve(t, "--grace", "0s")
	deploy := func(n int, annotations object) deployed {
		code := fmt.Sprintf("mine = [%d] * 1000\ndef main(p): return [sum(mine)]", n)
		return s.deploy(t, fmt.Sprint("small", n), action{kind: python, code: code, annotations: annotations}).snapshotted()
	}
	const count = 5
	var base string
	var checksum uint32
	for n := range count {
		d := deploy(n, nil)
		if n == 0 {
			base = filepath.Join(d.snapshot().Dir, "base")
			checksum = checksumOf(base)
		}
		equal(t, "the start", d.answers(nil, []int{1000 * n}).Start, invoker.Restore)
	}
	checkSharing(t, base, count)
	equal(t, "the base's checksum", checksumOf(base), checksum)
	equal(t, "merged files", mergedFiles(), nil)

	often := deploy(count, fresh)
	eventually(t, "it has a merged file", func() bool {
		return !often.answers(nil, []int{1000 * count}).Merged && len(mergedFiles()) == 1
	})
	equal(t, "the start after that", often.answers(nil, []int{1000 * count}).Start, invoker.Restore)

	damaged := deploy(count+1, nil)
	must(0, os.Truncate(filepath.Join(damaged.snapshot().Dir, "difference"), 1000))
	equal(t, "the start from a difference that was cut short", damaged.answers(nil, []int{1000 * (count + 1)}).Start, invoker.Cold)
}
