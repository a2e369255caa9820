package e2e

import (
	"testing"

	"fireworks/internal/kinds"
	"fireworks/invoker"
)

const onPyPy = `import os, random, secrets, ssl, subprocess, sys, uuid
from concurrent.futures import ThreadPoolExecutor
import requests
draw = lambda: [str(random.random()), os.urandom(8).hex(), uuid.uuid4().hex, secrets.token_hex(), ssl.RAND_bytes(8).hex()]
pool, calls, hooks = ThreadPoolExecutor(1), 0, []
pool.submit(draw).result()
def beforeSnapshot(): hooks.append("before")
def afterRestore(): hooks.append("after")
class Square:
    def __init__(self, side): self.side = side
    def area(self): return self.side ** 2
def main(params):
    global calls
    calls += 1
    answer = {"calls": calls, "area": sum(Square(side).area() for side in range(params["n"]))}
    if params.get("inspect"):
        # git is Debian 12's, on the C library that came with PyPy.
        answer.update(hooks=hooks, drawn=pool.submit(draw).result(), version="%d.%d.%d" % sys.pypy_version_info[:3],
                      git=subprocess.check_output(["git", "--version"], text=True)[:3], nursery=os.environ["PYPY_GC_NURSERY"])
    return answer`

func TestPyPyAnswersFromWarmedClonesThatShareNoDraws(t *testing.T) {
	s := serve(t, "--grace", "0s", "--idle-timeout", "5s")
	drawn := map[string]bool{}
	// inClone returns how many calls the snapshot has seen.
	inClone := func(d deployed) (record, int) {
		r := d.invoke(object{"n": 1000, "inspect": true})
		got := result[struct {
			Calls, Area           int
			Hooks, Drawn          []string
			Version, Git, Nursery string
		}](t, r)
		equal(t, "the answer", []any{got.Area, got.Hooks, got.Version, got.Git, got.Nursery},
			[]any{332833500, []string{"before", "after"}, kinds.PyPy.Version, "git", "4MB"})
		equal(t, "the kind, and whether it started cold", []any{r.Kind, r.Start == invoker.Cold}, []any{kinds.PyPy.Name, false})
		for _, value := range got.Drawn {
			drawn[value] = true
		}
		return r, got.Calls - 1
	}

	d := s.deploy(t, "pypy-inputs", action{kind: python, code: onPyPy, annotations: object{
		"fireworks-interpreter": "pypy", "fireworks-warmup": object{"n": 100}, "fireworks-reuse": false,
	}}).snapshotted()
	for range 2 {
		_, warmUps := inClone(d)
		equal(t, "the warm-up was repeated", warmUps > 1, true)
	}

	d = s.deploy(t, "pypy-traffic", action{kind: python, code: onPyPy, annotations: object{
		"fireworks-interpreter": "pypy", "fireworks-warmup": "traffic",
	}}).snapshotted()
	d.inTrainee(object{"n": 1000})
	warmed := d.snapshot(isWarmed)
	equal(t, "why it is not warmed", warmed.Declined, "")
	for range 2 {
		eventually(t, "all VMs have ended", func() bool { return len(guests()) == 0 })
		r, calls := inClone(d)
		equal(t, "the calls before the snapshot", []int{r.WarmedBy, calls}, []int{warmed.Traffic.Calls, warmed.Traffic.Calls})
	}
	equal(t, "different draws", len(drawn), 20)
}
