package invoker

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/sandbox"
)

var schedules = flag.Uint64("schedules", 20, "how many random schedules to run")

// The models check each step: no activation runs twice, in a frozen VM or beyond the memory. Every other schedule has faults.
func TestRandomSchedulesOfCallsChangesAndFaults(t *testing.T) {
	for seed := range *schedules {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, 4, func(w *world) {
				s := &schedule{world: w, random: rand.New(rand.NewPCG(seed, 0)), faulty: seed%2 == 1}
				s.play(rand.New(rand.NewPCG(seed, 1)))
				s.checkAtRest()
			})
		})
	}
}

var scheduled = []string{"x/a", "x/b", "y/a", "y/b"}

type schedule struct {
	*world
	random *rand.Rand
	faulty bool
	calls  sync.WaitGroup
}

func (s *schedule) play(faults *rand.Rand) {
	s.locked(func() {
		s.fault = func(step string) error {
			if !s.faulty || faults.IntN(20) > 0 {
				return nil
			}
			return map[string]error{"start": sandbox.ErrNotRestored, "send": errors.Join(sandbox.ErrNotSent, sandbox.ErrStopped), "power": sandbox.ErrSilent, "load": sandbox.ErrLost, "snapshot": sandbox.ErrLost, "save": sandbox.ErrLost}[step]
		}
	})
	for revision := range 200 {
		name := scheduled[s.random.IntN(len(scheduled))]
		switch choice := s.random.IntN(100); {
		case choice < 12 || revision < 4:
			s.update(name, revision)
		case choice < 15:
			s.put(name, "")
		case choice < 20 && s.faulty:
			s.killOne()
		case choice < 23:
			s.locked(func() { s.unsafe = []string{"", "", "a child process"}[s.random.IntN(3)] })
		default:
			s.begin(name)
		}
		if revision%50 == 49 {
			// Trainees are saved in a pause.
			time.Sleep(30 * time.Second)
		}
		// The steps cluster around the grace period, freezes and loads.
		time.Sleep(time.Duration(s.random.ExpFloat64()*30) * 25 * time.Millisecond)
	}
	s.calls.Wait()
}

func (s *schedule) update(name string, revision int) {
	code := fmt.Sprint([]string{"plain", "hot", "concurrent"}[s.random.IntN(3)], revision)
	memory, reuse := []int{128, 128, 320, 512}[s.random.IntN(4)], s.random.IntN(3) > 0
	s.deploy(name, code, func(action *whisk.Action) {
		action.Limits.MemoryMB, action.Limits.Concurrency = memory, 1+strings.Count(code, "concurrent")
		if action.Annotations = action.Annotations.With("fireworks-reuse", reuse); reuse && revision%2 == 0 {
			withTraffic(action)
		}
	})
}

func (s *schedule) killOne() {
	s.locked(func() {
		if all := slices.SortedFunc(maps.Keys(s.guests), func(a, b *model) int { return strings.Compare(a.id, b.id) }); len(all) > 0 {
			all[s.random.IntN(len(all))].kill()
		}
	})
}

func (s *schedule) begin(name string) {
	r := s.read(name)
	if r.Action == nil {
		return
	}
	delay, lasts, patience := time.Duration(s.random.IntN(3))*time.Second, time.Duration(s.random.IntN(40))*50*time.Millisecond, time.Hour
	r.Cause = []string{"", "one", "other"}[s.random.IntN(3)]
	if s.faulty && s.random.IntN(10) == 0 {
		patience = time.Duration(s.random.IntN(2000)) * time.Millisecond
	}
	s.calls.Go(func() {
		time.Sleep(delay)
		ctx, cancel := context.WithTimeout(s.t.Context(), patience)
		defer cancel()
		if got := s.send(ctx, r, lasts); got.Status == whisk.Success || !s.faulty {
			s.equal("the answer", string(got.Result), resultOf(string(r.Action.Code.Bytes), r.ActivationID))
		}
	})
}

// checkAtRest wants nothing of earlier revisions, and every action on its snapshot once the faults are over.
func (s *schedule) checkAtRest() {
	s.locked(func() { s.fault, s.unsafe = func(string) error { return nil }, "" })
	time.Sleep(2 * time.Hour)
	s.equal("the pool", s.pool.Census(), "{map[] 0 0}")
	for _, name := range scheduled {
		action := s.read(name).Action
		for _, code := range s.stored(name) {
			if code, _, _ = strings.Cut(code, " after "); action == nil || code != "declined" && strings.TrimSuffix(code, " compiled") != string(action.Code.Bytes) {
				s.t.Errorf("%s has a snapshot of %s", name, code)
			}
		}
		if action != nil {
			s.call(name, 0)
			time.Sleep(10 * time.Minute)
			s.equal("the start of "+name, s.call(name, 0).Start, Restore)
			time.Sleep(10 * time.Minute)
		}
	}
}
