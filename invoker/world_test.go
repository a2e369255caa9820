package invoker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"fireworks/internal/files"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
	passer "fireworks/param-passer"
	"fireworks/runtimes"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

const (
	smallVM       = 192 << 20
	baseBytes     = 256 << 10
	loadTime      = time.Second
	compilingTime = 30 * time.Second
)

// A world is the real invoker, pool, snapshotter and store on models of VMs, in a time of its own.
type world struct {
	*Invoker
	t   *testing.T
	dir string
	// config and store may be changed before restart.
	config Config
	store  snapshotter.Config

	mu sync.Mutex
	// fault is asked before each step of a model's, and may fail it.
	fault func(step string) error
	// unsafe is what hypercalls say.
	unsafe, unsafeAfterCalls string
	// behave may change how long an activation takes and how it ends.
	behave func(m *model, lasts time.Duration) (time.Duration, rpc.Reply)
	// actions has the present revision of each.
	actions map[string]*whisk.Action
	guests  map[*model]bool
	// runs counts by activation, and events has the boots, the loads for a snapshot, and the VMs that yield.
	runs      map[string]int
	events    []string
	lastID    int
	log       bytes.Buffer
	deploying sync.WaitGroup
}

// inWorld has memory for that many VMs of 128 MB.
func inWorld(t *testing.T, room int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, dir: t.TempDir(), fault: func(string) error { return nil }, actions: map[string]*whisk.Action{}, guests: map[*model]bool{}, runs: map[string]int{}}
		log := slog.New(slog.NewTextHandler(w, nil))
		newVM := func(context.Context, microvm.Guest) (snapshotter.VM, error) { return w.newModel(), nil }
		w.store = snapshotter.Config{Host: snapshotter.Host{NewVM: newVM, Dir: t.TempDir()}, Images: w, DataDir: w.dir, DiskBytes: 1 << 30, Builders: 1, Log: log}
		w.config = Config{Passer: passer.Direct{}, Log: log, Pool: PoolConfig{
			MemoryBytes: int64(room) * smallVM, Grace: time.Second, IdleTimeout: time.Minute, QueueTimeout: 10 * time.Minute, QueueLength: 1000, Spares: 2, Standby: 2,
		}}
		w.check(os.WriteFile(filepath.Join(w.dir, "root"), nil, 0o600))
		w.open()
		test(w)
		if w.close(); len(w.guests) > 0 {
			t.Errorf("%d sandboxes were never closed", len(w.guests))
		}
	})
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Error(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("%s: %v, and not %v", what, got, want)
	}
}

func (w *world) open() {
	var err error
	w.config.Snapshots, err = snapshotter.New(w.store)
	w.check(err)
	w.Invoker = newInvoker(w.config, func(context.Context, microvm.Purpose) (guestSandbox, error) { return w.newModel(), nil })
}

func (w *world) close() {
	w.check(errors.Join(w.Close(), w.config.Snapshots.Close()))
	w.deploying.Wait()
}

func (w *world) restart() {
	w.close()
	w.open()
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) Write(text []byte) (n int, err error) {
	w.locked(func() { n, err = w.log.Write(text) })
	return n, err
}

func (w *world) count(event string) (count int) {
	synctest.Wait()
	w.locked(func() { count = strings.Count("\n"+strings.Join(w.events, "\n"), "\n"+event) })
	return count
}

func (w *world) Get(context.Context, kinds.Kind) (runtimes.Image, error) {
	return runtimes.Image{Kernel: "kernel", Root: filepath.Join(w.dir, "root")}, nil
}

func (w *world) GetVerified(ctx context.Context, kind kinds.Kind) (runtimes.Image, error) {
	return w.Get(ctx, kind)
}

// read does what a front end does. It returns a request without an action for one that is not there.
func (w *world) read(name string) Request {
	r := Request{Epoch: w.Epoch(), APIKey: "key", Received: time.Now()}
	w.locked(func() { w.lastID++; r.Action, r.ActivationID = w.actions[name], fmt.Sprint(w.lastID) })
	r.Namespace, _, _ = strings.Cut(name, "/")
	return r
}

// put stores "namespace/action", or deletes it if there is no code. A model answers with its code, and compiles if that says "hot".
func (w *world) put(name, code string, change ...func(*whisk.Action)) {
	var action *whisk.Action
	if path, short, _ := strings.Cut(name, "/"); code != "" {
		action = &whisk.Action{Path: path, Name: short, Kind: "nodejs:20", Code: whisk.NewCode([]byte(code), false), Limits: whisk.DefaultLimits}
		action.Limits.MemoryMB = 128
		for _, apply := range change {
			apply(action)
		}
	}
	w.locked(func() { w.actions[name] = action })
	w.check(w.Forget(name, action))
}

func withoutReuse(action *whisk.Action) {
	action.Annotations = action.Annotations.With("fireworks-reuse", false)
}

// deploy also begins the snapshot.
func (w *world) deploy(name, code string, change ...func(*whisk.Action)) {
	w.put(name, code, change...)
	invoker, request := w.Invoker, w.read(name)
	w.deploying.Go(func() { _ = invoker.Prepare(w.t.Context(), request) }) // Tests look at the store.
}

type answer struct {
	Report
	whisk.Response
}

func (w *world) send(ctx context.Context, r Request, lasts time.Duration) answer {
	r.Params = fmt.Appendf(nil, `{"lasts":%d}`, lasts)
	activation := w.Invoke(ctx, r)
	report, err := ReportOf(activation)
	w.check(err)
	return answer{report, activation.Response}
}

// call wants the answer of the code that is deployed as it begins.
func (w *world) call(name string, lasts time.Duration) answer {
	r := w.read(name)
	got := w.send(w.t.Context(), r, lasts)
	w.equal("the answer of "+name, string(got.Result), resultOf(string(r.Action.Code.Bytes), r.ActivationID))
	return got
}

func resultOf(code, id string) string { return fmt.Sprintf(`{"code":%q,"id":%q}`, code, id) }

// stored returns the code in each of the action's snapshots, or "declined".
func (w *world) stored(name string) (codes []string) {
	synctest.Wait()
	for _, entry := range snapshotter.List(w.dir) {
		if code, err := os.ReadFile(filepath.Join(entry.Dir, microvm.StateFile)); entry.Action == name && err == nil {
			codes = append(codes, string(code))
		} else if entry.Action == name {
			codes = append(codes, "declined")
		}
	}
	return codes
}

// A model is a VM. The world's lock guards it.
type model struct {
	w       *world
	id      string
	exited  chan struct{}
	calling atomic.Bool
	idle    atomic.Bool

	guest            microvm.Guest
	bounds           sandbox.Bounds
	code             string
	frozen, compiled bool
	running          int
	// training is set until it is saved. served counts its activations and those of the VM that it is a clone of, and warmed is set in such a clone.
	training, warmed, learns bool
	served                   int
	learned                  []string
}

func (w *world) newModel() *model {
	m := &model{w: w, exited: make(chan struct{})}
	w.locked(func() { w.lastID++; m.id, w.guests[m] = fmt.Sprint("vm", w.lastID), true })
	return m
}

// kill is called under the lock.
func (m *model) kill() {
	select {
	case <-m.exited:
	default:
		close(m.exited)
	}
}

// step takes that long, and then runs do under the lock.
func (m *model) step(ctx context.Context, name string, takes time.Duration, do func()) (err error) {
	if m.w.locked(func() { err = m.w.fault(name) }); err != nil {
		return err
	}
	select {
	case <-time.After(takes):
		m.w.locked(do)
		return nil
	case <-m.exited:
		return sandbox.ErrLost
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *model) Start(ctx context.Context, guest microvm.Guest, bounds sandbox.Bounds) error {
	var state []byte
	if restore, ok := guest.Source().(microvm.Restore); ok {
		state, _ = os.ReadFile(filepath.Join(restore.Snapshot, microvm.StateFile))
	}
	return m.step(ctx, "start", 10*time.Millisecond, func() {
		m.guest, m.bounds, m.code = guest, bounds, string(state)
		if code, served, warmed := strings.Cut(m.code, " after "); warmed {
			m.code, m.warmed = code, true
			m.served, _ = strconv.Atoi(served)
		}
		if code, names, learned := strings.Cut(m.code, " with "); learned {
			m.code, m.learned = code, strings.Fields(names)
		}
		m.learns = m.code != "" && !m.warmed
		if m.code, m.compiled = strings.CutSuffix(m.code, " compiled"); microvm.Boots(guest) {
			m.w.events = append(m.w.events, "boot")
		}
	})
}

func (m *model) Call(ctx context.Context, request rpc.Request, _ time.Duration) (reply rpc.Reply, err error) {
	// The model sees what an agent would.
	frame := request.Message()
	if frame.Type == wire.Run {
		return m.run(ctx, frame.Body)
	}
	if frame.Type == wire.Save {
		err = m.step(ctx, "save", loadTime, func() {
			if reply = (rpc.Hypercall{Unsafe: m.w.unsafeAfterCalls}); !m.training || m.frozen || m.running > 0 {
				m.w.t.Errorf("%+v was saved", m)
			}
			m.training = false
		})
		return reply, err
	}
	code, err := io.ReadAll(io.NewSectionReader(frame.Code, 0, frame.Code.Size()))
	m.w.check(err)
	takes := loadTime + time.Duration(len(frame.Profile))*compilingTime
	err = m.step(ctx, "load", takes, func() {
		m.code, m.compiled, reply = string(code), len(frame.Profile) > len(frame.Verdicts), rpc.Loaded{}
		if m.learned, m.training = frame.Learned, frame.Traffic; frame.Traffic {
			m.w.events = append(m.w.events, "trainee")
			m.bounds.EntitledBytes -= snapshotter.BuilderBytes
		} else if m.code == "broken" {
			m.w.events, reply = append(m.w.events, "failed load"), rpc.Failed{Error: "Error: broken"}
		} else if slices.Contains(frame.Learned, "fatal") {
			reply = rpc.Faulted(wire.FaultExited)
		} else if frame.Snapshot {
			m.w.events = append(m.w.events, "snapshot of "+m.code)
			reply = rpc.Hypercall{Unsafe: m.w.unsafe, Candidates: strings.Count(m.code, "hot")}
		}
	})
	return reply, err
}

func (m *model) run(ctx context.Context, body []byte) (reply rpc.Reply, err error) {
	var payload struct {
		Env   map[string]string
		Value struct{ Lasts time.Duration }
	}
	m.w.check(json.Unmarshal(body, &payload))
	id := payload.Env["__OW_ACTIVATION_ID"]
	if err := m.step(ctx, "send", 0, func() { m.begin(id, payload.Env["__OW_ACTION_NAME"][1:]) }); err != nil {
		return nil, err
	}
	defer m.w.locked(func() { m.running-- })
	lasts := payload.Value.Lasts
	m.w.locked(func() {
		if m.served++; m.w.behave != nil {
			lasts, reply = m.w.behave(m, lasts)
		}
	})
	if reply != nil {
		m.w.locked(func() { m.w.runs[id]-- })
		return reply, nil
	}
	err = m.step(ctx, "run", lasts, func() {
		result := rpc.Result{Value: []byte(resultOf(m.code, id)), Trace: rpc.Trace{SinceMain: lasts}}
		if _, name, imports := strings.Cut(m.code, "imports "); imports && m.learns && !slices.Contains(m.learned, name) {
			m.learned, result.Learned = append(m.learned, name), []string{name}
		}
		if strings.Contains(m.code, "hot") && !m.compiled {
			result.Profile = []wire.ProfileEntry{{Function: "f"}}
		} else if m.compiled && strings.Contains(m.code, "futile") {
			result.Verdicts = []wire.Verdict{{ProfileEntry: wire.ProfileEntry{Function: "f"}, Reason: "overflow"}}
		}
		reply = result
	})
	return reply, err
}

func (m *model) begin(id, action string) {
	m.running++
	m.w.runs[id]++
	var used int64
	for other := range m.w.guests {
		if other.running > 0 {
			used += other.bounds.EntitledBytes
		}
	}
	if limit := 1 + strings.Count(m.code, "concurrent"); m.w.runs[id] > 1 || m.frozen || m.idle.Load() || !m.w.guests[m] || m.running > limit || used > m.w.config.Pool.MemoryBytes {
		m.w.t.Errorf("%s of %s runs for time number %d in %+v, with %d MiB in use", id, action, m.w.runs[id], m, used>>20)
	}
}

func (m *model) Snapshot(ctx context.Context, capture microvm.Capture) error {
	m.w.equal("the guest that is saved", capture, m.guest)
	return m.step(ctx, "snapshot", 10*time.Millisecond, func() {
		memory, state := bytes.Repeat([]byte{1}, baseBytes), m.code
		if copy(memory, m.code); m.compiled {
			state += " compiled"
		}
		if len(m.learned) > 0 {
			state += " with " + strings.Join(m.learned, " ")
		}
		if m.kill(); m.served > 0 {
			state += fmt.Sprint(" after ", m.served)
		}
		m.w.check(errors.Join(os.WriteFile(filepath.Join(capture.Into, microvm.StateFile), []byte(state), 0o600),
			os.WriteFile(filepath.Join(capture.Into, microvm.MemoryFile), memory, 0o600)))
	})
}

func (m *model) power(ctx context.Context, frozen bool) error {
	return m.step(ctx, "power", 50*time.Millisecond, func() {
		if m.frozen == frozen || m.running > 0 {
			m.w.t.Errorf("%+v was made frozen=%v", m, frozen)
		}
		m.frozen = frozen
	})
}

func (m *model) SetYielding(yielding bool) {
	if yielding {
		m.w.locked(func() { m.w.events = append(m.w.events, "yield") })
	}
}

func (m *model) SetIdle(idle bool) { m.idle.Store(idle) }

func (m *model) Close() error {
	m.w.locked(func() {
		if m.kill(); !m.w.guests[m] || m.running > 0 {
			m.w.t.Errorf("%+v was closed twice, or under an activation", m)
		}
		delete(m.w.guests, m)
	})
	return nil
}

func (m *model) Freeze(ctx context.Context) error { return m.power(ctx, true) }
func (m *model) Thaw(ctx context.Context) error   { return m.power(ctx, false) }
func (m *model) Probe(ctx context.Context) error {
	return m.step(ctx, "probe", 10*time.Millisecond, func() {})
}
func (m *model) CallsAPI() bool                   { return m.calling.Load() }
func (m *model) ID() string                       { return m.id }
func (m *model) Slot() *netsetup.Slot             { return nil }
func (m *model) Exited() <-chan struct{}          { return m.exited }
func (m *model) Explain(err error) error          { return err }
func (m *model) PrivateBytes() int64              { return 16 << 20 }
func (m *model) Entitle(int64)                    {}
func (m *model) Touched() ([]files.Extent, error) { return nil, nil }
