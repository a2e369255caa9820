package snapshotter

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

func always(*Spec) bool { return true }

func publish(t *testing.T, s *store, action string, generation int64) {
	_, namespace, _ := strings.Cut(action, "@")
	dir, _ := os.MkdirTemp(s.scratch, "")
	_ = os.WriteFile(filepath.Join(dir, "memory"), bytes.Repeat([]byte{1}, 1<<20), 0o600)
	if err := s.publish(action, dir, Info{Action: action, Namespace: namespace, Generation: generation}, []byte("logs")); err != nil {
		t.Fatal(err)
	}
}

func remaining(t *testing.T, s *store, budget int64, want ...string) {
	t.Helper()
	if err := s.sweep(budget); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, entry := range readIndex(s.dir).entries() {
		got = append(got, filepath.Base(filepath.Dir(entry.Dir))+filepath.Base(entry.Dir))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the store holds %v, not %v", got, want)
	}
}

func TestTheSweepSparesWhatIsLeased(t *testing.T) {
	s := openStore(t.TempDir(), t.TempDir(), 0)
	publish(t, s, "a", 1)
	old := s.newest("a")
	publish(t, s, "a", 2)
	publish(t, s, "b", 3)
	publish(t, s, "c", 4)
	remaining(t, s, 1<<30, "a1", "a2", "b3", "c4")
	old.Release()
	remaining(t, s, 1<<30, "a2", "b3", "c4")

	s.newest("a").Release()
	remaining(t, s, 3<<19, "a2")
	leased := s.newest("a")
	if first, second := leased.TakeLogs(), leased.TakeLogs(); string(first) != "logs" || second != nil {
		t.Errorf("the logs came as %q, then %q", first, second)
	}
	if err := s.retire(leased.Dir); err != nil || s.newest("a") != nil {
		t.Errorf("a retired snapshot is still leased out: %v", err)
	}
	remaining(t, s, 0, "a2")
	leased.Release()
	remaining(t, s, 1<<30)
}

func TestAProfileCausesABoundedNumberOfSnapshots(t *testing.T) {
	p, spec := &profiles{dir: t.TempDir(), scratch: t.TempDir()}, &Spec{Action: "a", JIT: true}
	extend := func(signature string) bool {
		grew, err := p.extend(spec, rpc.Trace{Profile: []wire.ProfileEntry{{Function: "f", Signature: signature}}}, always)
		if err != nil {
			t.Fatal(err)
		}
		return grew
	}
	if extend(strings.Repeat("x", maxSignatureBytes+1)) {
		t.Error("an oversized entry was stored")
	}
	remakes := 0
	for i := range 20 {
		if extend(fmt.Sprint("a", i)) && extend(fmt.Sprint("b", i)) && !extend(fmt.Sprint("a", i)) {
			remakes++
			_, _ = p.forCompiling(spec)
		}
	}
	if entries := len(p.read(spec).Entries); remakes != maxRemakes || entries != 2*maxRemakes {
		t.Errorf("%d remakes for %d entries", remakes, entries)
	}
	if err := p.forget("a", spec.Code.Digest); err != nil || len(p.read(spec).Entries) == 0 {
		t.Errorf("an update with the same code lost the profile: %v", err)
	}
	if err := p.forget("a", "other"); err != nil || len(p.read(spec).Entries) > 0 {
		t.Errorf("an update with other code kept the profile: %v", err)
	}
}

func TestLearnedNamesAreBoundedInSizeAndInRemakesOfTheirOwn(t *testing.T) {
	var p profile
	long := make([]string, 200)
	for n := range long {
		long[n] = fmt.Sprintf("%0*d", maxNameBytes, n)
	}
	if p.add(rpc.Trace{Learned: []string{long[0] + "x"}}) || !p.add(rpc.Trace{Learned: long}) || !slices.Equal(p.Names.Entries, long[:128]) {
		t.Errorf("%d long names were kept", len(p.Names.Entries))
	}
	p = profile{}
	for n := range 20 {
		p.add(rpc.Trace{Learned: []string{"first", fmt.Sprint(n), "first"}})
		p.Names.markCompiled()
	}
	if !slices.Equal(p.Names.Entries, []string{"first", "0", "1", "2"}) || p.prepare(&Spec{}).Learn {
		t.Errorf("the names are %q, and clones report more: %v", p.Names.Entries, p.prepare(&Spec{}).Learn)
	}
	if !p.add(rpc.Trace{Profile: []wire.ProfileEntry{{Function: "f"}}}) {
		t.Error("names have used up the remakes for hot functions")
	}
}

func TestABaseOutlivesTheSnapshotsThatDifferFromIt(t *testing.T) {
	s := openStore(t.TempDir(), t.TempDir(), 0)
	publish(t, s, "base", 1)
	dir, _ := os.MkdirTemp(s.scratch, "")
	check(t, s.publish("a", dir, Info{Action: "a", Generation: 2, Base: 1}, nil))
	leased := s.newest("a")
	remaining(t, s, 0, "a2", "base1")
	leased.Release()
	check(t, s.sweep(0))
	remaining(t, s, 0)
}

func TestAReplacedBaseCountsAgainstTheBudgetUntilItGoesWithItsLastDependent(t *testing.T) {
	s := openStore(t.TempDir(), t.TempDir(), 0)
	publish(t, s, "base", 1)
	dir, _ := os.MkdirTemp(s.scratch, "")
	check(t, s.publish("a", dir, Info{Action: "a", Generation: 2, Base: 1}, nil))
	publish(t, s, "base", 3)
	remaining(t, s, noBudget, "a2", "base1", "base3")
	remaining(t, s, 3<<19, "base3")
}

func TestANewSnapshotMakesRoomForItself(t *testing.T) {
	s := openStore(t.TempDir(), t.TempDir(), 5<<20)
	publish(t, s, "a", 1)
	publish(t, s, "b", 2)
	dir, _ := os.MkdirTemp(s.scratch, "")
	check(t, os.WriteFile(filepath.Join(dir, "memory"), bytes.Repeat([]byte{1}, 1<<20), 0o600))
	check(t, s.add("c", dir, &draft{info: Info{Generation: 3}}))
	remaining(t, s, noBudget, "b2", "c3")
}

func TestVariantsAreBoundedForEachCallerAndOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := &variants{recent: map[family][]string{}}
		allowed := func(namespace string) (count int) {
			for n := range 3 * maxVariants {
				if v.allow(&Spec{Action: "a", Namespace: namespace}, fmt.Sprint(time.Now(), n)) {
					count++
				}
			}
			time.Sleep(time.Second)
			return count
		}
		counts := []int{allowed("one"), allowed("one"), allowed("other")}
		time.Sleep(variantWindow)
		v.mu.Lock()
		counts = append(counts, len(v.recent))
		v.mu.Unlock()
		if counts = append(counts, allowed("one")); !slices.Equal(counts, []int{maxVariants, 0, maxVariants, 0, maxVariants}) {
			t.Error(counts)
		}
	})
}

func TestAMemorysSumSeesContentPlaceAndSizeButNotHoles(t *testing.T) {
	sum := func(size, at int64, content []byte) uint32 {
		file, err := os.Create(filepath.Join(t.TempDir(), "memory"))
		check(t, err)
		_, err = file.WriteAt(content, at)
		check(t, errors.Join(err, file.Truncate(size), file.Close()))
		sum, err := (&memorySums{}).of(file.Name())
		check(t, err)
		return sum
	}
	const size, at = 1 << 20, 64 << 10
	sparse := sum(size, at, []byte{1})
	if dense := sum(size, 0, append(make([]byte, at), 1)); dense != sparse {
		t.Error("holes count")
	}
	if slices.Contains([]uint32{sum(size, at, []byte{2}), sum(size, 2*at, []byte{1}), sum(size/2, at, []byte{1})}, sparse) {
		t.Error("damage does not")
	}
}

func TestLargeVariantsGiveWayToEachOtherAndNotToOtherActions(t *testing.T) {
	s := openStore(t.TempDir(), t.TempDir(), 0)
	publish(t, s, "other", 1)
	for _, key := range []string{"v", "w", "x"} {
		dir, _ := os.MkdirTemp(s.scratch, "")
		check(t, s.publish(key, dir, Info{Action: "a", Generation: 2}, make([]byte, 1<<20)))
	}
	s.limitBytes = 4 * 5 << 19
	check(t, s.retireVariants(family{action: "a"}))
	remaining(t, s, noBudget, "other1", "w2", "x2")
}

func TestAFullStoreTakesFromTheNamespaceThatHasTheMostButFirstWhatIsAbandoned(t *testing.T) {
	s := openStore(t.TempDir(), t.TempDir(), 0)
	for n, key := range []string{"gone", "a@quiet", "a@flood", "b@flood", "c@flood", "d@flood"} {
		publish(t, s, key, int64(n+1))
	}
	check(t, os.Chtimes(filepath.Join(s.path("gone", 1), infoFile), time.Time{}, time.Now().Add(-abandonedAfter-time.Minute)))
	remaining(t, openStore(s.dir, s.scratch, 0), 7<<19, "a@quiet2", "c@flood5", "d@flood6")
}

func TestTheIndexReadsNoKnownSnapshotAndForgettingFindsThoseOfOtherProcesses(t *testing.T) {
	s := openStore(t.TempDir(), t.TempDir(), 1<<30)
	other := openStore(s.dir, t.TempDir(), 1<<30)
	publish(t, s, "a", 1)
	publish(t, s, "b", 2)
	// Whoever reads this again takes it for retired.
	check(t, os.WriteFile(filepath.Join(s.path("b", 2), infoFile), nil, 0o600))
	publish(t, s, "c", 3)
	remaining(t, s, noBudget, "a1", "b2", "c3")

	publish(t, other, "a", 4)
	publish(t, other, "d", 5)
	check(t, s.forget(func(e Entry) bool { return e.Action == "a" || e.Action == "d" }))
	remaining(t, s, noBudget, "b2", "c3")
}
