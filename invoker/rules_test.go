package invoker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/pool"
	"fireworks/sandbox"
)

func TestACallThatWaitsWhileItsActionChangesLeavesNothingOfTheOldOne(t *testing.T) {
	for successor, want := range map[string]string{"": "[]", "new secret": "[new secret]"} {
		inWorld(t, 1, func(w *world) {
			w.deploy("n/other", "other")
			w.deploy("n/a", "hot old secret")
			var calls sync.WaitGroup
			for _, name := range []string{"n/other", "n/a"} {
				calls.Go(func() { w.call(name, 20*time.Second) })
				time.Sleep(5 * time.Second)
			}
			w.equal("waiting", w.pool.Census().Waiting, 1)
			if w.put("n/a", ""); successor != "" {
				w.deploy("n/a", successor)
			}
			calls.Wait()
			time.Sleep(10 * time.Second)
			profiles, _ := os.ReadDir(filepath.Join(w.dir, "profiles"))
			w.equal("snapshots, profiles and VMs", []any{w.stored("n/a"), profiles, w.pool.Census().VMs}, "["+want+" [] map[]]")
		})
	}
}

func TestADeclinedSnapshotIsTriedAgainLessAndLessOftenAndAfterARestart(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.unsafe = "a DNS lookup is under way"
		w.deploy("n/a", "a", withoutReuse)
		for range 60 {
			time.Sleep(9 * time.Second)
			w.equal("the reason", w.call("n/a", 0).Reason, w.unsafe)
		}
		w.equal("tries in ten minutes", w.count("snapshot of a"), 4)
		w.unsafe = ""
		w.restart()
		w.call("n/a", 0)
		time.Sleep(time.Minute)
		w.equal("the start and the store", []any{w.call("n/a", 0).Start, w.stored("n/a")}, "[restore [a]]")
	})
}

func TestADeclinedRemakeLeavesTheGoodSnapshotAndIsTriedAgain(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.deploy("n/a", "hot", withoutReuse)
		time.Sleep(time.Minute)
		for _, round := range []struct{ unsafe, want string }{{"a child process", "[hot]"}, {"", "[hot compiled]"}} {
			w.locked(func() { w.unsafe = round.unsafe })
			w.equal("the start", w.call("n/a", 0).Start, Restore)
			time.Sleep(10 * time.Minute)
			w.equal("the store", w.stored("n/a"), round.want)
		}
	})
}

func TestADiskThatIsTooSmallBootsOneBaseSaysSoAndCostsNoReuse(t *testing.T) {
	inWorld(t, 4, func(w *world) {
		w.store.DiskBytes = baseBytes
		w.restart()
		for _, name := range []string{"n/a", "n/b", "n/c"} {
			w.deploy(name, "hot")
			first := w.call(name, 0)
			time.Sleep(30 * time.Second)
			w.equal("the starts", []Start{first.Start, w.call(name, 0).Start}, "[cold hot]")
			time.Sleep(10 * time.Minute)
			w.equal("the reason", w.call(name, 0).Reason, "half of --snapshot-disk has no room for its snapshot beside 0 MiB of base snapshots")
		}
		w.equal("boots", w.count("boot"), 1)
		w.locked(func() {
			w.equal("warnings", strings.Count(w.log.String(), "do not fit into half of --snapshot-disk"), 1)
		})

		w.store.DiskBytes = 1 << 30
		w.restart()
		w.check(w.Prepare(w.t.Context(), w.read("n/a")))
		w.equal("the start with a larger disk", w.call("n/a", 0).Start, Restore)
	})
}

func TestAFloodOfCreatesHoldsUpNeitherAnotherNamespaceNorACalledAction(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		for n := range 200 {
			w.deploy(fmt.Sprint("flood/", n), "flood")
		}
		time.Sleep(5 * time.Second)
		w.deploy("quiet/a", "quiet")
		time.Sleep(3 * loadTime)
		w.equal("the other namespace's snapshots", w.stored("quiet/a"), "[quiet]")
		w.call("flood/199", 0)
		time.Sleep(3 * loadTime)
		w.equal("the called action's", w.stored("flood/199"), "[flood]")
	})
}

func TestAJITRemakeHoldsUpNoFirstSnapshotAndThenReplacesTheVMs(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.deploy("n/slow", "hot")
		time.Sleep(5 * time.Second)
		w.call("n/slow", 0)
		time.Sleep(time.Second)
		w.deploy("n/new", "new")
		time.Sleep(2 * loadTime)
		w.equal("the snapshots", []any{w.stored("n/new"), w.stored("n/slow")}, "[[new] [hot]]")
		time.Sleep(compilingTime)
		w.equal("the next start and the store", []any{w.call("n/slow", 0).Start, w.stored("n/slow")}, "[restore [hot compiled]]")
	})
}

func TestAfterAnUpdateUnderTrafficOnlyTheLaterVMsYield(t *testing.T) {
	inWorld(t, 4, func(w *world) {
		w.deploy("n/a", "old")
		var calls sync.WaitGroup
		calls.Go(func() { w.call("n/a", 50*time.Second) })
		time.Sleep(10 * time.Second)
		w.deploy("n/a", "new")
		for yielding := range 2 {
			calls.Go(func() { w.call("n/a", time.Second) })
			w.equal("VMs that yield", w.count("yield"), yielding)
		}
		calls.Wait()
	})
}

// failOnce fails the next step of that name.
func (w *world) failOnce(name string, err error) {
	w.locked(func() {
		w.fault = func(step string) (once error) {
			if step == name {
				once, err = err, nil
			}
			return once
		}
	})
}

func TestAStoppedHypervisorIsNeverBlamedOnTheActionOrItsSnapshot(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.deploy("n/a", "a")
		time.Sleep(time.Minute)
		w.failOnce("start", sandbox.ErrStopped)
		w.equal("the start after a stopped spare", w.call("n/a", 0).Start, Restore)
		w.failOnce("send", errors.Join(sandbox.ErrNotSent, sandbox.ErrStopped))
		w.equal("the start after a stopped hot VM", w.call("n/a", 0).Start, Restore)
		w.failOnce("run", sandbox.ErrStopped)
		got := w.send(w.t.Context(), w.read("n/a"), 0)
		if got.Status != whisk.InternalError || !strings.Contains(string(got.Result), "stopped its VM") {
			t.Errorf("an activation that was stopped got %s: %s", got.Status, got.Result)
		}
		w.equal("snapshots made", w.count("snapshot of"), 1)
	})
}

func TestAMergedFileThatIsChangedIsMergedAgainAndItsClonesAreNotUsed(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.deploy("n/a", "a")
		time.Sleep(time.Minute)
		cut := func() {
			merged, _ := filepath.Glob(filepath.Join(w.store.Host.Dir, "memory-*"))
			w.equal("merged files", len(merged), 1)
			w.check(os.Truncate(merged[0], 100))
		}
		for range 2 {
			cut()
			got := w.call("n/a", 0)
			w.equal("the start, and whether it merged", []any{got.Start, got.Merged}, "[restore true]")
			time.Sleep(10 * time.Second)
			w.equal("VMs", w.pool.Census().VMs, map[pool.State]int{pool.Frozen: 1})
		}
		var call sync.WaitGroup
		call.Go(func() {
			w.equal("the status of a clone that dies of it", w.send(w.t.Context(), w.read("n/a"), time.Minute).Status, whisk.InternalError)
		})
		time.Sleep(time.Second)
		cut()
		w.locked(func() {
			for m := range w.guests {
				m.kill()
			}
		})
		call.Wait()
	})
}

func TestLearnedNamesReachTheNextSnapshotAndLeaveHotVMsAlone(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.deploy("n/a", "imports json")
		time.Sleep(time.Minute)
		first := w.call("n/a", 0)
		time.Sleep(10 * time.Second)
		w.equal("the next call's VM", w.call("n/a", 0).VM, first.VM)
		time.Sleep(10 * time.Minute)
		w.equal("the start and the store", []any{w.call("n/a", 0).Start, w.stored("n/a")}, "[restore [imports json with json]]")
		time.Sleep(time.Minute)
		w.equal("snapshots made", w.count("snapshot of"), 2)
	})
}

func TestLearnedNamesCostNoStandby(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.deploy("n/a", "imports json", withoutReuse)
		for _, start := range []Start{Restore, Standby, Standby} {
			time.Sleep(10 * time.Second)
			w.equal("the start", w.call("n/a", 0).Start, start)
		}
		w.equal("the store", w.stored("n/a"), "[imports json with json]")
	})
}

func TestLearnedNamesThatTheActionDoesNotSurviveAreLeftOutOnce(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.deploy("n/a", "imports fatal", withoutReuse)
		for range 5 {
			time.Sleep(10 * time.Minute)
			w.equal("the start", w.call("n/a", 0).Start, Restore)
		}
		w.equal("the snapshots made, and the store", []any{w.count("snapshot of"), w.stored("n/a")}, "[2 [imports fatal]]")
	})
}

func TestUnderAControllerACallWaitsAsLongAsThatDoesAndLoadIsNoSystemError(t *testing.T) {
	for _, c := range []struct {
		likeController bool
		served         int
	}{{true, 6}, {false, 1}} {
		inWorld(t, 1, func(w *world) {
			w.config.HasController, w.config.QueuesLikeController, w.config.Pool.QueueTimeout = true, c.likeController, 10*time.Second
			w.restart()
			w.deploy("n/a", "a")
			w.deploy("n/huge", "huge", func(action *whisk.Action) { action.Limits.MemoryMB = 512 })
			time.Sleep(time.Minute)
			var calls sync.WaitGroup
			statuses, placed := map[whisk.Status]int{}, 0
			for _, name := range append(slices.Repeat([]string{"n/a"}, 8), "n/huge") {
				r := w.read(name)
				r.Placed = func() { w.locked(func() { placed++ }) }
				calls.Go(func() {
					status := w.send(w.t.Context(), r, 35*time.Second).Status
					w.locked(func() { statuses[status]++ })
				})
			}
			calls.Wait()
			w.equal("the statuses", statuses, map[whisk.Status]int{whisk.Success: c.served, whisk.DeveloperError: 9 - c.served})
			w.equal("the calls that were placed", placed, c.served)
		})
	}
}
