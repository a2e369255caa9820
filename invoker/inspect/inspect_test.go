package inspect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/snapshotter"
)

// shelf has the components of each sequence, and nil for other actions. The state of such an action is its last name.
type shelf map[string][]string

func (s shelf) LookUp(_ context.Context, fullName, caller string) (Stored, error) {
	components, exists := s[fullName]
	if !exists {
		return Stored{}, ErrNoSuchAction
	}
	action := &whisk.Action{Path: path.Dir(fullName), Name: path.Base(fullName)}
	return Stored{Request: invoker.Request{Action: action, Namespace: caller}, Components: components}, nil
}

// byName is an invoker that has run nothing.
type byName struct{ *invoker.Invoker }

func (byName) Explain(_ context.Context, r invoker.Request, wait bool) (invoker.Explanation, error) {
	e := blank(r.Action.FullName(), r.Namespace)
	if e.State = snapshotter.State(r.Action.Name); wait && e.State == snapshotter.Queued {
		e.State = snapshotter.Ready
	}
	return e, nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scratchIn(t *testing.T, dataDir, name string) string {
	dir := filepath.Join(dataDir, scratchParent, name)
	check(t, os.MkdirAll(dir, 0o700))
	return dir
}

// serving has a data folder whose path is too long for a socket's address, and that other processes have used.
func serving(t *testing.T, actions shelf) (c Client, stop func() error) {
	dataDir := filepath.Join(t.TempDir(), strings.Repeat("long ", 40))
	scratchIn(t, dataDir, "of run")
	killed, err := through(scratchIn(t, dataDir, "killed"), func(path string) (net.Listener, error) { return net.Listen("unix", path) })
	check(t, err)
	killed.(*net.UnixListener).SetUnlinkOnClose(false)
	check(t, killed.Close())
	if _, err := Connect(t.Context(), dataDir); !errors.Is(err, ErrNoServer) {
		t.Fatalf("without a server: %v", err)
	}
	stop, err = Serve(scratchIn(t, dataDir, "live"), byName{&invoker.Invoker{}}, actions, slog.Default())
	check(t, err)
	t.Cleanup(func() { _ = stop() })
	clients, err := Connect(t.Context(), dataDir)
	if err != nil || len(clients) != 1 {
		t.Fatalf("%d clients: %v", len(clients), err)
	}
	return clients[0], stop
}

func TestANameMeansWhatItDoesToWskOrElseWhatPsPrints(t *testing.T) {
	c, _ := serving(t, shelf{"guest/a": nil, "guest/p/a": nil, "p/a": nil, "ada/a": nil, "ada/p/a": nil})
	for name, want := range map[Name]string{
		{"a", ""}: "guest/a for guest", {"guest/a", ""}: "guest/a for guest", {"/_/a", "ada"}: "ada/a for ada", {"a", "ada"}: "ada/a for ada",
		{"p/a", ""}: "guest/p/a for guest", {"/p/a", ""}: "p/a for p", {"ada/p/a", ""}: "ada/p/a for ada", {"/ada/p/a", "guest"}: "ada/p/a for guest",
		{"b", ""}: "there is no action /guest/b:", {"/a", ""}: "a name is", {"", ""}: "a name is", {"a//b", ""}: "a name is", {"a/b/c/d", ""}: "a name is",
	} {
		e, err := c.Explain(t.Context(), name, false)
		got := e.Action + " for " + e.Namespace
		if errors.Is(err, ErrNoSuchAction) {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %q and %v, want %q", name, got, err, want)
		}
	}
}

func TestASequenceHasTheStateOfTheStepThatNeedsAttentionMost(t *testing.T) {
	c, _ := serving(t, shelf{
		"guest/ready": nil, "guest/queued": nil, "guest/declined": nil, "guest/loop": {"/guest/loop"},
		"guest/inner": {"/guest/queued", "/guest/ready"}, "guest/outer": {"/guest/inner", "/guest/declined"}, "guest/gap": {"/guest/inner", "/guest/gone"},
	})
	var got []any
	for _, name := range []string{"inner", "outer", "gap"} {
		for _, wait := range []bool{false, true} {
			e, err := c.Explain(t.Context(), Name{Action: name}, wait)
			check(t, err)
			got = append(got, e.State, len(e.Steps))
		}
	}
	if want := "[queued 2 ready 2 queued 3 declined 3 failed 3 failed 3]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, err := c.Explain(t.Context(), Name{Action: "loop"}, false); err == nil || !strings.Contains(err.Error(), "holds itself") {
		t.Errorf("a loop gave %v", err)
	}
}

func TestOnlyItsOwnerReachesTheSocketAndAFollowerLearnsThatTheServerHasStopped(t *testing.T) {
	c, stop := serving(t, nil)
	if socket, err := os.Stat(filepath.Join(c.dir, socketName)); err != nil || socket.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v: %v", socket, err)
	}
	next, err := c.Follow(t.Context(), Name{})
	check(t, errors.Join(err, stop()))
	if _, err := next(); !errors.Is(err, ErrStopped) {
		t.Errorf("the follower got %v", err)
	}
}
