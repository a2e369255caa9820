package pool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const small, idleBytes = 192 << 20, 16 << 20

// A model is a machine that fails the test if it is used out of order.
type model struct {
	t                      *testing.T
	frozen, ended, calling atomic.Bool
	exited                 chan struct{}
}

func (m *model) power(frozen bool) error {
	time.Sleep(10 * time.Millisecond)
	if m.ended.Load() || m.frozen.Swap(frozen) == frozen {
		m.t.Errorf("a machine was made frozen=%v twice, or after its end", frozen)
	}
	return nil
}

func (m *model) Freeze(context.Context) error { return m.power(true) }
func (m *model) Thaw(context.Context) error   { return m.power(false) }
func (m *model) PrivateBytes() int64          { return idleBytes }
func (m *model) Entitle(int64)                {}
func (m *model) CallsAPI() bool               { return m.calling.Load() }
func (m *model) Exited() <-chan struct{}      { return m.exited }

func (m *model) TearDown() {
	if m.ended.Swap(true) {
		m.t.Error("a machine was torn down twice")
	}
}

type testPool struct {
	*Pool[*model]
	t *testing.T
}

// withPool has room for that many small claims. All must have been given back by the end.
func withPool(t *testing.T, room int, test func(testPool)) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{MemoryBytes: int64(room) * small, Grace: time.Second, IdleTimeout: time.Hour, QueueTimeout: time.Minute, QueueLength: 100, Standby: 4}
		p := New(config, Host[*model]{func() *model { return &model{t: t, exited: make(chan struct{})} }, 1000, func() bool { return false }})
		test(testPool{p, t})
		if p.Empty(); p.used != 0 || len(p.vms)+len(p.leaving)+len(p.byKey)+len(p.standbys)+len(p.queue)+len(p.shares.byCaller)+len(p.beyondShare) > 0 {
			t.Errorf("left over: %+v", p)
		}
	})
}

// claim takes "namespace/action".
func claim(action string, size int) Claim {
	namespace, _, _ := strings.Cut(action, "/")
	return Claim{Namespace: namespace, Action: action, Key: action, Bytes: int64(size) * small, Concurrency: 1, Reuse: true}
}

func (p testPool) begin(c Claim) (*Lease[*model], error) {
	l, err := p.Reserve(p.t.Context(), c)
	if err != nil {
		return nil, err
	} else if l.Source == NewVM {
		l.Started(Origin{})
	}
	if err := l.Run(p.t.Context()); err != nil || l.Machine.frozen.Load() || l.Machine.ended.Load() {
		p.t.Errorf("a lease's machine does not run: %v", err)
	}
	return l, nil
}

func (p testPool) hold(c Claim) *Lease[*model] {
	l, err := p.begin(c)
	if err != nil {
		p.t.Fatal(err)
	}
	return l
}

// call returns how long it waited.
func (p testPool) call(c Claim, lasts time.Duration) time.Duration {
	asked := time.Now()
	l, err := p.begin(c)
	waited := time.Since(asked)
	if err != nil {
		p.t.Errorf("%s: %v", c.Action, err)
		return waited
	}
	time.Sleep(lasts)
	l.Release(true)
	return waited
}

// flood has that many callers loop, out of step, until the result is called.
func (p testPool) flood(callers int, lasts time.Duration, c func(caller int) Claim) (stop func()) {
	var stopped atomic.Bool
	var all sync.WaitGroup
	for n := range callers {
		all.Go(func() {
			time.Sleep(lasts * time.Duration(n) / time.Duration(callers))
			for round := 0; round < 1000 && !stopped.Load(); round++ {
				p.call(c(n), lasts)
			}
		})
	}
	time.Sleep(3 * lasts)
	return func() { stopped.Store(true); all.Wait() }
}

func (p testPool) expect(want map[State]int) {
	p.t.Helper()
	if synctest.Wait(); !maps.Equal(p.Census().VMs, want) {
		p.t.Errorf("the VMs are %v, not %v", p.Census().VMs, want)
	}
}

func TestAVMGoesThroughItsStatesAndCountsForWhatItUses(t *testing.T) {
	withPool(t, 1, func(p testPool) {
		l, _ := p.Reserve(p.t.Context(), claim("n/a", 1))
		p.expect(map[State]int{Starting: 1})
		l.Started(Origin{})
		p.expect(map[State]int{Busy: 1})
		l.Release(true)
		for _, step := range []struct {
			state State
			lasts time.Duration
		}{{Idle, time.Second}, {Freezing, 10 * time.Millisecond}, {Frozen, time.Hour}} {
			if p.expect(map[State]int{step.state: 1}); p.Census().UsedBytes != idleBytes {
				t.Errorf("a VM that is %s counts for %d bytes", step.state, p.Census().UsedBytes)
			}
			time.Sleep(step.lasts)
		}
		p.expect(map[State]int{})
	})
}

func TestAWrongTransitionIsRefused(t *testing.T) {
	defer func() {
		if said := fmt.Sprint(recover()); said != "a VM of n/a cannot go from frozen to idle" {
			t.Error(said)
		}
	}()
	new(Pool[*model]).move(&vm[*model]{claim: claim("n/a", 1), state: Frozen}, Idle)
}

func TestLoopingCallersDoNotStarveALargeAction(t *testing.T) {
	for _, large := range []string{"n/large", "other/large"} {
		for _, lasts := range []time.Duration{3 * time.Second, 40 * time.Second} {
			withPool(t, 3, func(p testPool) {
				defer p.flood(2, lasts, func(int) Claim { return claim("n/small", 1) })()
				time.Sleep(lasts / 4)
				if waited := p.call(claim(large, 3), 0); waited > lasts {
					t.Errorf("beside calls of %v, %s waited for %v", lasts, large, waited)
				}
			})
		}
	}
}

func TestBesideAFloodOfManyActionsACallWaitsOnlyForThoseThatRun(t *testing.T) {
	withPool(t, 4, func(p testPool) {
		defer p.flood(40, 2*time.Second, func(n int) Claim { return claim(fmt.Sprint("flood/", n), 1) })()
		for size := 1; size <= 4; size++ {
			if waited := p.call(claim("quiet/a", size), time.Second); waited > 2*time.Second {
				t.Errorf("a call of size %d waited for %v", size, waited)
			}
			time.Sleep(700 * time.Millisecond)
		}
	})
}

func TestCallsThatPassAWaiterLeaveItTheMemoryOfThoseThatItFoundRunning(t *testing.T) {
	for size, wantPassed := range map[int]int{4: 2, 5: 1, 6: 0} {
		withPool(t, 6, func(p testPool) {
			running := p.hold(claim("flood/long", 3))
			time.Sleep(10 * time.Second)
			large := p.ask(claim("quiet/large", size))
			time.Sleep(time.Second)
			var flood sync.WaitGroup
			defer flood.Wait()
			for range 3 {
				flood.Go(func() { p.call(claim("flood/more", 1), 40*time.Second) })
			}
			time.Sleep(9 * time.Second)
			p.expect(map[State]int{Busy: 1 + wantPassed})
			if running.Release(true); large() != 10*time.Second {
				t.Errorf("a call of size %d was not served when the running one ended", size)
			}
		})
	}
}

func TestTwoFloodsGetHalfOfTheMemoryEachHoweverLongTheirCallsAre(t *testing.T) {
	withPool(t, 8, func(p testPool) {
		defer p.flood(30, 5*time.Second, func(n int) Claim { return claim(fmt.Sprint("slow/", n), 1) })()
		defer p.flood(8, time.Second, func(int) Claim { return claim("quick/a", 1) })()
		time.Sleep(10*time.Second + time.Millisecond)
		synctest.Wait()
		p.change(func() {
			if got := p.shares.byNamespace; got["slow"] != 4*small || got["quick"] != 4*small {
				t.Errorf("the shares are %v", got)
			}
		})
	})
}

// ask makes a call in the background. The result returns how long it waited.
func (p testPool) ask(c Claim) (waited func() time.Duration) {
	done := make(chan time.Duration, 1)
	go func() { done <- p.call(c, 0) }()
	synctest.Wait()
	return func() time.Duration { return <-done }
}

func TestCallsThatFitPassWaitersThatLongCallsKeepOut(t *testing.T) {
	withPool(t, 6, func(p testPool) {
		defer p.hold(claim("n/long", 4)).Release(true)
		var large sync.WaitGroup
		defer large.Wait()
		for round := range 12 {
			large.Go(func() {
				if _, err := p.Reserve(p.t.Context(), claim("other/large", 3)); !errors.As(err, new(Refusal)) {
					t.Errorf("a call that cannot fit got %v", err)
				}
			})
			synctest.Wait()
			if waited := p.call(claim("third/hot", 1), 0); waited > 6*time.Second || round > 0 && waited > time.Second {
				t.Errorf("call %d waited for %v", round, waited)
			}
			time.Sleep(20 * time.Second)
		}
	})
}

func TestLoopingCallersDoNotStarveALargeActionBehindOneThatIsShutOut(t *testing.T) {
	withPool(t, 4, func(p testPool) {
		long := p.hold(claim("n/long", 1))
		time.Sleep(time.Minute)
		huge := p.ask(claim("other/huge", 4))
		time.Sleep(10 * time.Second)
		stop := p.flood(2, time.Second, func(int) Claim { return claim("flood/small", 1) })
		if waited := p.call(claim("third/large", 3), 0); waited > time.Second {
			t.Errorf("it waited for %v", waited)
		}
		stop()
		long.Release(true)
		huge()
	})
}

func TestBesideAFloodOfItsOwnNamespaceACallGetsTheNextFreeMemory(t *testing.T) {
	withPool(t, 4, func(p testPool) {
		defer p.flood(40, 2*time.Second, func(int) Claim { return claim("n/flood", 1) })()
		// The flood's calls end 50 ms apart, from each even second on.
		time.Sleep(20*time.Second - time.Millisecond)
		if waited := p.call(claim("n/quiet", 1), 0); waited > 20*time.Millisecond {
			t.Errorf("it waited for %v", waited)
		}
	})
}

func TestTheEndOfOneLongCallIsNoReasonToWaitForAnother(t *testing.T) {
	withPool(t, 3, func(p testPool) {
		first := p.hold(claim("n/long", 1))
		time.Sleep(4 * time.Minute)
		second := p.hold(claim("n/long", 1))
		time.Sleep(61 * time.Second)
		large := p.ask(claim("other/large", 3))
		first.Release(true)
		if waited := p.call(claim("third/small", 1), 0); waited != 0 {
			t.Errorf("it waited for %v", waited)
		}
		second.Release(true)
		large()
	})
}

func TestACalleePassesAWaiterThatNeedsItsCallersMemory(t *testing.T) {
	for _, test := range []struct {
		name, callee     string
		starting, unseen bool
		within           time.Duration
	}{
		{name: "in the same namespace", callee: "n/callee"},
		{name: "in another namespace", callee: "third/callee"},
		{name: "of a caller that is starting", callee: "n/callee", starting: true, within: 6 * time.Second},
		{name: "by another address", callee: "n/callee", unseen: true, within: 6 * time.Second},
	} {
		t.Run(test.name, func(t *testing.T) {
			// A callee that is not recognised can have only the memory that the waiter can spare.
			room, callerSize := 3, 1
			if test.within > 0 {
				room, callerSize = 7, 3
			}
			withPool(t, room, func(p testPool) {
				caller, _ := p.Reserve(t.Context(), claim("n/caller", callerSize))
				if !test.starting {
					caller.Started(Origin{})
				}
				time.Sleep(time.Millisecond)
				large := p.ask(claim("other/large", room-callerSize+1))
				caller.Machine.calling.Store(!test.unseen)
				waited := p.call(claim(test.callee, 1), time.Second)
				if waited > test.within {
					t.Errorf("the callee waited for %v", waited)
				}
				if caller.Release(true); large() != waited+time.Second {
					t.Error("the large call was not served when the caller ended")
				}
			})
		})
	}
}

func TestLoopingCallersOfTheAPIDoNotStarveALargeAction(t *testing.T) {
	withPool(t, 3, func(p testPool) {
		plain := p.newMachine
		p.newMachine = func() *model { m := plain(); m.calling.Store(true); return m }
		defer p.flood(2, 3*time.Second, func(int) Claim { return claim("n/small", 1) })()
		if waited := p.call(claim("other/large", 3), 0); waited > 6*time.Second {
			t.Errorf("it waited for %v", waited)
		}
	})
}

func TestALongCallDoesNotStarveAWaiterOfItsNamespaceOrAction(t *testing.T) {
	for _, test := range []struct {
		long    Claim
		looping string
	}{{claim("x/long", 1), "y/small"}, {claim("x/large", 3), "x/small"}} {
		withPool(t, 3+int(test.long.Bytes/small), func(p testPool) {
			defer p.hold(test.long).Release(true)
			defer p.flood(2, time.Second, func(int) Claim { return claim(test.looping, 1) })()
			for range 3 {
				if waited := p.call(claim("x/large", 3), time.Second); waited > 7*time.Second {
					t.Errorf("beside %s, it waited for %v", test.looping, waited)
				}
			}
		})
	}
}

func TestAFloodOfLongCallsGetsOnlyOneCallBeyondItsShare(t *testing.T) {
	withPool(t, 8, func(p testPool) {
		defer p.flood(8, time.Second, func(int) Claim { return claim("quick/a", 1) })()
		var slow sync.WaitGroup
		var served atomic.Int32
		for range 8 {
			slow.Go(func() {
				if l, err := p.begin(claim("slow/a", 1)); err == nil {
					served.Add(1)
					time.Sleep(70 * time.Second)
					l.Release(true)
				}
			})
		}
		if slow.Wait(); served.Load() != 5 {
			t.Errorf("%d long calls ran at once", served.Load())
		}
	})
}

func TestAFloodsWaiterDoesNotKeepItsPlaceAgainstASingleCall(t *testing.T) {
	withPool(t, 1, func(p testPool) {
		defer p.flood(2, 15*time.Second, func(int) Claim { return claim("flood/a", 1) })()
		time.Sleep(7 * time.Second)
		if waited := p.call(claim("quiet/a", 1), 0); waited > 8*time.Second {
			t.Errorf("it waited for %v", waited)
		}
	})
}

func TestAFullQueueRefusesTheLargestBurstAndTheRestTimeOut(t *testing.T) {
	withPool(t, 1, func(p testPool) {
		p.config.QueueLength = 5
		defer p.hold(claim("n/running", 1)).Release(true)
		refused := make(chan string, 8)
		for n, action := range []string{"x/a", "x/a", "y/b", "y/c", "y/c", "y/d", "z/e", "z/e"} {
			go func() {
				_, err := p.Reserve(p.t.Context(), claim(action, 1))
				refused <- fmt.Sprint(n, " ", err)
			}()
			synctest.Wait()
		}
		for _, n := range "457" {
			if got := <-refused; got != string(n)+" the invoker is overloaded, and its --queue-length of 5 is used up" {
				t.Errorf("not %c, but %s", n, got)
			}
		}
		for range 5 {
			if got := <-refused; !strings.HasSuffix(got, "none of its --memory came free within 1m0s") {
				t.Error(got)
			}
		}
	})
}

func TestStandbysAreBoundedAndGiveWayFirst(t *testing.T) {
	withPool(t, 2, func(p testPool) {
		add := func(action string, reuse bool) {
			c := claim(action, 1)
			c.Reuse = reuse
			p.AddStandby(c, idleBytes, func(context.Context, *model) (Origin, error) { return Origin{}, nil })
			p.Settle()
		}
		expect := func(want string) {
			t.Helper()
			got := ""
			for _, v := range p.standbys {
				got += v.claim.Action
			}
			if got != want {
				t.Errorf("the standbys are %q, not %q", got, want)
			}
		}
		p.call(claim("hot", 1), 0)
		for range 3 {
			add("a", false)
			add("b", true)
		}
		expect("aba")
		add("c", false)
		add("d", false)
		expect("bacd")

		once := claim("c", 1)
		once.Reuse = false
		l := p.hold(once)
		if l.Source != StandbyVM || !l.vm.retired {
			t.Errorf("a caller that reuses nothing got %+v", l)
		}
		defer l.Release(true)
		p.config.MemoryBytes += 2 * idleBytes
		defer p.hold(claim("e", 1)).Release(true)
		if add("f", false); len(p.byKey["hot"]) != 1 {
			t.Error("a hot VM went before the standbys")
		}
		expect("d")
	})
}

func TestIdleVMsMakeWayWhenSlotsRunOutBeforeMemory(t *testing.T) {
	withPool(t, 100, func(p testPool) {
		p.slots = 3
		for n := range 5 {
			p.call(claim(fmt.Sprint(n), 1), time.Second)
		}
		p.change(func() {
			if kept := slices.Sorted(maps.Keys(p.byKey)); fmt.Sprint(kept) != "[2 3 4]" {
				t.Errorf("the VMs of %v are kept", kept)
			}
		})
	})
}

func TestThoseWhoJoinAVMThatFailsToStartAreEvicted(t *testing.T) {
	withPool(t, 1, func(p testPool) {
		c := claim("n/a", 1)
		c.Concurrency = 2
		first, _ := p.Reserve(p.t.Context(), c)
		second, _ := p.Reserve(p.t.Context(), c)
		first.Release(false)
		if err := second.Run(p.t.Context()); second.Source != HotVM || !errors.Is(err, ErrEvicted) {
			t.Errorf("the second got %v, and %v", second.Source, err)
		}
		second.Release(false)
	})
}

func TestANewSnapshotRetiresOlderVMsEvenWhileTheyStart(t *testing.T) {
	withPool(t, 3, func(p testPool) {
		var leases []*Lease[*model]
		for range 3 {
			l, _ := p.Reserve(p.t.Context(), claim("n/a", 1))
			leases = append(leases, l)
		}
		leases[0].Started(Origin{Snapshot: "old", Generation: 1})
		p.Supersede("n/a", 2)
		leases[1].Started(Origin{Snapshot: "old", Generation: 1})
		leases[2].Started(Origin{Snapshot: "new", Generation: 2})
		for _, l := range leases {
			l.Release(true)
		}
		time.Sleep(time.Minute)
		if p.expect(map[State]int{Frozen: 1}); leases[2].Machine.ended.Load() {
			t.Error("the clone of the new snapshot has ended")
		}
	})
}

func TestNoWaiterStarvesInRandomCrowds(t *testing.T) {
	for seed := range uint64(60) {
		withPool(t, 6, func(p testPool) {
			random := rand.New(rand.NewPCG(seed, 0))
			// Some namespaces have a call that outlasts the crowd, and some have calls of several seconds.
			namespaces, long := 1+random.IntN(4), random.IntN(3)
			for range long {
				defer p.hold(claim(fmt.Sprint(random.IntN(namespaces), "/long"), 1)).Release(true)
			}
			var stops []func()
			for namespace := range namespaces {
				if random.IntN(4) == 0 {
					stops = append(stops, p.flood(1, time.Duration(5+random.IntN(3))*time.Second, func(int) Claim { return claim(fmt.Sprint(namespace, "/slow"), 1) }))
				}
				sizes := []int{1 + random.IntN(2), 1 + random.IntN(6-long)}
				stops = append(stops, p.flood(1+random.IntN(6), time.Duration(100+random.IntN(900))*time.Millisecond, func(n int) Claim {
					return claim(fmt.Sprint(namespace, "/", n%2), sizes[n%2])
				}))
			}
			// A waiter that starves is refused meanwhile.
			time.Sleep(p.config.QueueTimeout + time.Second)
			var all sync.WaitGroup
			for _, stop := range stops {
				all.Go(stop)
			}
			all.Wait()
		})
	}
}

func TestOnlyVMsThatKeepAMergedFileEndToFreeTheDisk(t *testing.T) {
	withPool(t, 3, func(p testPool) {
		var machines []*model
		for n, origin := range []Origin{{"small", 1, false}, {"small", 1, true}, {"large", 1, true}} {
			p.change(func() { p.overDisk = func() bool { return origin.Snapshot == "large" } })
			l, _ := p.Reserve(t.Context(), claim(fmt.Sprint("n/", n), 1))
			l.Started(origin)
			l.Release(true)
			time.Sleep(time.Minute)
			machines = append(machines, l.Machine)
		}
		if p.expect(map[State]int{Frozen: 2}); !machines[1].ended.Load() {
			t.Error("the VM with the oldest merged file is still there")
		}
	})
}
