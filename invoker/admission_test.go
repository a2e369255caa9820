package invoker

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fireworks/internal/whisk"
	"fireworks/snapshotter"
)

func jobOf(action string, limitMB int, reuse bool) *job {
	return &job{key: action, reuse: reuse, spec: &snapshotter.Spec{Action: action, Limits: whisk.Limits{MemoryMB: limitMB, Concurrency: 1}}}
}

// poolFor has room for that many activations with a limit of 128 MB.
func poolFor(activations, standby int) *pool {
	return newPool(PoolConfig{MemoryBytes: int64(activations) * (192 << 20), QueueTimeout: time.Minute, QueueLength: 6, Standby: standby}, slog.Default())
}

func TestABurstDoesNotKeepOtherActionsFromMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolFor(3, 0)
		var order string
		var running []place
		arrive := func(j *job) {
			go func() {
				found, err := p.acquire(t.Context(), j)
				if err != nil {
					t.Error(err)
				}
				p.mu.Lock()
				defer p.mu.Unlock()
				order, running = order+j.key, append(running, found)
			}()
			synctest.Wait()
		}
		for range 8 {
			arrive(jobOf("b", 128, true))
		}
		arrive(jobOf("L", 320, true))
		for len(running) > 0 {
			first := running[0]
			running = running[1:]
			p.release(first.vm, false)
			synctest.Wait()
		}
		// The large one needs two of the burst's places, and gets the first two that come free.
		if p.close(); order != "bbbLbbbbb" || p.used != 0 || len(p.busy) != 0 {
			t.Errorf("admitted %s, and %d bytes and %v are left", order, p.used, p.busy)
		}
	})
}

func TestACalleeThatFitsPassesAWaiterThatDoesNot(t *testing.T) {
	calleePasses(t, "another")
	calleePasses(t, "caller")
}

func calleePasses(t *testing.T, callee string) {
	synctest.Test(t, func(t *testing.T) {
		p := poolFor(2, 0)
		_, _ = p.acquire(t.Context(), jobOf("caller", 128, true))
		other, _ := p.acquire(t.Context(), jobOf("other", 128, true))
		outcomes := make(chan string, 2)
		for _, j := range []*job{jobOf("large", 320, true), jobOf(callee, 128, true)} {
			go func() { _, err := p.acquire(t.Context(), j); outcomes <- fmt.Sprint(j.key, " ", err) }()
			synctest.Wait()
		}
		p.release(other.vm, false)
		if first, second := <-outcomes, <-outcomes; first != callee+" <nil>" || !strings.HasPrefix(second, "large the invoker is overloaded, and none of its --memory came free") || len(p.queue) > 0 {
			t.Errorf("%s, and then %s", first, second)
		}
	})
}

func TestStandbysAreBoundedAndGiveWayFirst(t *testing.T) {
	p := poolFor(3, 4)
	add := func(action string, reuse bool) {
		if v := p.placeStandby(jobOf(action, 128, reuse)); v != nil {
			v.active, v.resting, v.idleSince = 0, true, time.Now()
		}
	}
	expect := func(want string) {
		t.Helper()
		got := ""
		for _, v := range p.standbys {
			got += v.action
		}
		if got != want {
			t.Errorf("the standbys are %q, not %q", got, want)
		}
	}
	idle := newVM(jobOf("idle", 128, true))
	p.vms[idle.key] = []*vm{idle}
	p.setCharge(idle, vmOverhead)
	for range 3 {
		add("a", false)
		add("b", true)
	}
	expect("aba")
	add("c", false)
	add("d", false)
	expect("bacd")

	if found, _ := p.acquire(t.Context(), jobOf("c", 128, false)); found.start != Standby || !found.retired {
		t.Errorf("a caller that reuses nothing got %+v", found)
	}
	_, _ = p.acquire(t.Context(), jobOf("e", 128, false))
	expect("ad")
	if add("f", false); len(p.vms["idle"]) != 1 {
		t.Error("a hot VM went before the standbys")
	}
	expect("ad")
}

func TestAFullQueueRefusesTheActionWithTheMostWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolFor(1, 0)
		_, _ = p.acquire(t.Context(), jobOf("running", 128, true))
		refused := make(chan string, 9)
		for n, action := range "aabbbbcbd" {
			go func() {
				if _, err := p.acquire(t.Context(), jobOf(string(action), 128, true)); strings.Contains(fmt.Sprint(err), "--queue-length of 6") {
					refused <- fmt.Sprint(string(action), n, " ")
				}
			}()
			synctest.Wait()
		}
		if got := <-refused + <-refused + <-refused; got != "b5 b7 b4 " || len(p.queue) != 6 {
			t.Errorf("refused %s, and %d wait", got, len(p.queue))
		}
	})
}

func TestIdleVMsMakeWayWhenSlotsRunOutBeforeMemory(t *testing.T) {
	p := poolFor(100_000, 0)
	p.config.Grace = time.Hour
	defer p.close()
	for n := range 3000 {
		found, err := p.acquire(t.Context(), jobOf(fmt.Sprint(n), 128, true))
		if err != nil {
			t.Fatal(err)
		}
		p.release(found.vm, true)
	}
	if kept := len(p.all()); kept != 1792 || len(p.vms["0"]) > 0 || len(p.vms["2999"]) == 0 {
		t.Errorf("%d VMs are kept", kept)
	}
}
