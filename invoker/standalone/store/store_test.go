package store

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"fireworks/internal/whisk"
)

var ample = Retention{Age: time.Hour, Bytes: 1 << 30}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, retention Retention) *Store {
	s, err := Open(dir, retention, slog.Default())
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func record(namespace string, number int, start time.Time, result string) *whisk.Activation {
	return &whisk.Activation{
		ID: fmt.Sprintf("%032x", number), Namespace: namespace, Name: fmt.Sprint(number), Start: start.UnixMilli(),
		Response: whisk.Response{Result: json.RawMessage(`"` + result + `"`)},
	}
}

func listed(t *testing.T, s *Store, namespace string) string {
	var names []string
	ids, err := s.ActivationIDs(Filter{Namespace: namespace, Upto: math.MaxInt64}, 100)
	check(t, err)
	for _, id := range ids {
		a, err := s.Activation(namespace, id)
		check(t, err)
		names = append(names, a.Name)
	}
	return strings.Join(names, " ")
}

const victimVariable = "FIREWORKS_TEST_VICTIM"

// write acknowledges each round on standard output, until it is killed. Odd activations never end.
func write(t *testing.T, dir string) {
	s := open(t, dir, ample)
	for i := range 100_000 {
		check(t, s.Promise(record("n", i, time.Now(), "promised")))
		if i%2 == 0 {
			check(t, s.Record(record("n", i, time.Now(), "ended")))
		}
		if i%10 == 0 {
			check(t, s.Update(func(tx Tx) error { return tx.Put(Actions, fmt.Sprint("n/", i), i) }))
			go func() { _ = s.flush() }() // The kill should find records at every point of their way.
		}
		fmt.Println(i)
	}
}

func TestWhatWasAcknowledgedSurvivesAKill(t *testing.T) {
	if dir := os.Getenv(victimVariable); dir != "" {
		write(t, dir)
	}
	for _, rounds := range []int{3, 58, 200} {
		dir := t.TempDir()
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		victim.Env = append(os.Environ(), victimVariable+"="+dir)
		output, err := victim.StdoutPipe()
		check(t, err, victim.Start())
		acknowledged := 0
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if acknowledged++; acknowledged == rounds {
				check(t, victim.Process.Kill())
			}
		}
		if err := victim.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
			t.Fatalf("the writer ended with %v", err)
		}

		s := open(t, dir, ample)
		for i := range acknowledged {
			a, err := s.Activation("n", fmt.Sprintf("%032x", i))
			check(t, err, s.View(func(tx Tx) error { return tx.Get(Actions, fmt.Sprint("n/", i/10*10), new(int)) }))
			if want := []string{`"ended"`, `"promised"`}[i%2]; string(a.Response.Result) != want {
				t.Errorf("activation %d of %d has %s", i, acknowledged, a.Response.Result)
			}
		}
		if left, _ := os.ReadDir(s.spool); len(left) > 0 {
			t.Errorf("the spool still has %v", left)
		}
	}
}

func TestAHalfWrittenRecordGivesWayToThePromisedOne(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, ample)
	a := record("n", 1, time.Now(), "promised")
	check(t, s.Promise(a), os.WriteFile(s.path(a.ID, ended), []byte(`{"activ`), 0o600), os.WriteFile(s.path(whisk.NewID(), promised), nil, 0o600))
	if _, err := s.Activation("n", a.ID); !errors.Is(err, ErrNotFound) {
		t.Errorf("while it runs: %v", err)
	}
	check(t, s.Close())
	if got := listed(t, open(t, dir, ample), "n"); got != "1" {
		t.Errorf("records are %q", got)
	}
}

func TestRecordingDoesNotWaitForTheDatabase(t *testing.T) {
	s := open(t, t.TempDir(), ample)
	a := record("n", 1, time.Now(), "")
	check(t, s.Update(func(Tx) error {
		done := make(chan error, 1)
		go func() {
			err := errors.Join(s.Promise(a), s.Record(a))
			_, readErr := s.Activation("n", a.ID)
			done <- errors.Join(err, readErr)
		}()
		select {
		case err := <-done:
			return err
		case <-time.After(30 * time.Second):
			return errors.New("it waited for another commit")
		}
	}))
}

func TestRecordsExpireByAgeAndByTheirNamespacesSize(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	s := open(t, dir, ample)
	for i := range 5 {
		check(t, s.Record(record("quiet", i, now.Add(time.Duration(i-5)*10*time.Minute), "")),
			s.Record(record("loud", 10+i, now.Add(time.Duration(i)*time.Millisecond), strings.Repeat("x", 10_000))))
	}
	check(t, s.Close())
	s = open(t, dir, Retention{Age: 35 * time.Minute, Bytes: 25_000})
	// Closing waits for the round of expiry that a start brings.
	check(t, s.Close())
	s = open(t, dir, ample)
	if quiet, loud := listed(t, s, "quiet"), listed(t, s, "loud"); quiet != "4 3 2" || loud != "14 13" {
		t.Errorf("kept %q and %q", quiet, loud)
	}
	if _, err := s.Activation("loud", fmt.Sprintf("%032x", 10)); !errors.Is(err, ErrNotFound) {
		t.Errorf("an expired record gave %v", err)
	}
}

func TestADatabaseOfAnotherFormatIsNotTouched(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, ample)
	check(t, s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucketMeta).Put([]byte("format"), []byte("99")) }))
	path := s.db.Path()
	check(t, s.Close())
	before, _ := os.ReadFile(path)
	if _, err := Open(dir, ample, slog.Default()); err == nil || !strings.Contains(err.Error(), `format "99"`) {
		t.Errorf("got %v", err)
	}
	if after, err := os.ReadFile(path); err != nil || string(after) != string(before) {
		t.Errorf("the file changed: %v", err)
	}
}

// BenchmarkRecord is what storing adds to a reply.
func BenchmarkRecord(b *testing.B) {
	for _, size := range []int{1 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			s := open(b, b.TempDir(), ample)
			result := strings.Repeat("x", size)
			for i := 0; b.Loop(); i++ {
				check(b, s.Promise(record("n", i, time.Now(), "")), s.Record(record("n", i, time.Now(), result)))
			}
		})
	}
}

// Each small record lands in a leaf of large ones, which its commit copies.
func TestACommitOfSmallRecordsAmongLargeOnesIsBounded(t *testing.T) {
	s := open(t, t.TempDir(), ample)
	s.stop()
	s.keeping.Wait()
	const records = 100
	for i := range records {
		check(t, s.Record(record("n", 2*i, time.Now(), strings.Repeat("x", 1<<20))))
	}
	check(t, s.flush())
	for i := range records {
		check(t, s.Record(record("n", 2*i+1, time.Now(), "")))
	}
	before := s.db.Stats()
	count, err := s.commit(s.spooled)
	check(t, err)
	after := s.db.Stats()
	if copied := after.TxStats.GetPageAlloc() - before.TxStats.GetPageAlloc(); count == 0 || copied > commitBytes {
		t.Errorf("a commit of %d records took %d MiB", count, copied>>20)
	}
}
