package measure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
	"fireworks/internal/whisk"
)

func TestWorkloadsAreChosenByWholePartsOfTheirNames(t *testing.T) {
	all := append(workloads.Ours(), workloads.Workload{Name: "faasdom-python-matrix", Task: workloads.Suite})
	for choice, want := range map[string]string{
		"":              "nodejs-noop python-noop nodejs-factors python-factors faasdom-python-matrix",
		"disk":          "nodejs-disk python-disk",
		"python-matrix": "python-matrix faasdom-python-matrix",
		"faasdom":       "faasdom-python-matrix",
		"node":          "",
	} {
		plan := Quick
		plan.Workloads = strings.Fields(choice)
		var names []string
		for _, w := range plan.Choose(all) {
			names = append(names, w.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q chose %q", choice, got)
		}
		if err := plan.Validate(all, nil); (err != nil) != (want == "") {
			t.Errorf("%q gave %v", choice, err)
		}
	}
}

func TestSystemsTakeTurnsAndAWrongAnswerIsNeverTimed(t *testing.T) {
	var turns string
	answering := func(name, result string, slow bool) systems.System {
		return systems.System{Name: name, Slow: slow, Prepare: func(context.Context, workloads.Workload) (systems.Trial, error) {
			return func(context.Context, int) ([]systems.Answer, func() error, error) {
				turns += name
				return []systems.Answer{{Start: "cold", Total: time.Second, Result: []byte(result)}}, func() error { turns += "."; return nil }, nil
			}, nil
		}}
	}
	b := &Bench{
		Plan: Plan{Measures: []string{Latency}, Systems: []string{"a", "b", "s", "w", "m"}, NoopRounds: 4, SlowRounds: 2},
		Run:  &results.Run{}, Workloads: workloads.Ours()[:1], Progress: io.Discard,
		Systems: []systems.System{
			answering("a", "{}", false), answering("b", "{}", false), answering("s", "{}", true), answering("w", `{"answer":1}`, false),
			answering("unchosen", "{}", false), systems.Missing("m", errors.New("not installed")),
		},
	}
	if err := b.Measure(t.Context()); err != nil {
		t.Fatal(err)
	}
	// Each instance ends before the next starts, and the slow system is in every other round.
	for _, want := range []string{"absw", "ab", "abs", "ab"} {
		round := strings.Split(turns[:min(len(turns), 2*len(want))], ".")
		if slices.Sort(round); strings.Join(round, "") != want {
			t.Fatalf("the turns go on with %s, want a round of %s", turns, want)
		}
		turns = turns[2*len(want):]
	}
	if len(b.Run.Latency) != 3 || len(b.Run.Failed) != 1 || b.Run.Failed[0].What != "nodejs-noop on w" {
		t.Errorf("timed %v, and failed %v", b.Run.Latency, b.Run.Failed)
	}
	if !slices.Equal(b.Run.Skipped, []results.Remark{{What: "m", Why: "not installed"}}) {
		t.Errorf("skipped %v", b.Run.Skipped)
	}
}

func TestBatchesStopAtEachCountAndCrossTheBudgetWithOneVM(t *testing.T) {
	for _, c := range []struct {
		first, each float64
		fit, last   int
	}{{200, 200, 10, 50}, {100, 10, 195, 196}} {
		var stops []int
		used := func(vms int) float64 { return c.first + float64(vms-1)*c.each }
		for have, more := 0, 1; more > 0 && len(stops) < 100; more = nextBatch(have, used(have), Full.VMCounts, 2048) {
			have += more
			stops = append(stops, have)
		}
		for _, want := range []int{1, 10, 50, c.fit, c.fit + 1} {
			if !slices.Contains(stops, want) || stops[len(stops)-1] != c.last {
				t.Fatalf("the stops are %v: want %d among them, and %d last", stops, want, c.last)
			}
		}
	}
}

func TestNestedAndParallelActivationsAreCountedOnce(t *testing.T) {
	record := func(start string, asked, entered, end float64) api.Record {
		return api.Record{Start: entered, End: end, Annotations: whisk.KeyValues{}.With("fireworks", map[string]any{"start": start, "startMs": entered - asked})}
	}
	// A caller, and two actions that it calls at once.
	start, got := split(110*time.Millisecond, []api.Record{record("restore", 30, 60, 70), record("hot", 0, 10, 100), record("restore", 20, 50, 80)})
	if want := (results.Sample{Total: 110, Startup: 50, Execution: 50, Other: 10}); got != want || start != "hot+restore" {
		t.Errorf("got %s %v, want %v", start, got, want)
	}
}

func TestAStockRecordIsColdIfItHasAnInitTime(t *testing.T) {
	cold := api.Record{Start: 100, End: 160, Annotations: whisk.KeyValues{}.With("waitTime", 300).With("initTime", 40)}
	start, got := split(400*time.Millisecond, []api.Record{cold})
	if want := (results.Sample{Total: 400, Startup: 340, Execution: 20, Other: 40}); got != want || start != "cold" {
		t.Errorf("got %s %v, want %v", start, got, want)
	}
}

func TestWhatIsSlowToPrepareIsInAShortPlanOnlyByName(t *testing.T) {
	named := Check
	named.Systems, named.Measures = []string{systems.Traffic}, []string{Sequence, Applications}
	for name, c := range map[string]struct {
		plan Plan
		want bool
	}{"full": {Full, true}, "quick": {Quick, false}, "check": {Check, false}, "named": {named, true}} {
		if c.plan.HasSystem(systems.Traffic) != c.want || c.plan.HasMeasure(Sequence) != c.want || !c.plan.WantsApplications() {
			t.Errorf("%s has the wrong parts: %+v", name, c.plan)
		}
	}
}

func TestExitsAreThoseOfTheOneNewVM(t *testing.T) {
	kvm := kvmStatistics(t.TempDir())
	if err := os.CopyFS(string(kvm), fstest.MapFS{
		"exits": {Data: []byte("99\n")}, "7-3/exits": {Data: []byte("90\n")},
		"8-3/exits": {Data: []byte("9\n")}, "8-3/pf_fixed": {Data: []byte("5\n")}, "8-3/mmio_exits": {Data: []byte("2\n")},
	}); err != nil {
		t.Fatal(err)
	}
	if got, err := kvm.exitsOfNew([]string{"7-3"}); err != nil || *got != (results.Exits{All: 9, Pages: 5, MMIO: 2}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, others := range [][]string{nil, {"7-3", "8-3"}, {"8-3"}} {
		if got, err := kvm.exitsOfNew(others); err == nil {
			t.Errorf("beside %v it read %v", others, got)
		}
	}
}

// The platform is a fake that records what is asked of it.
func TestEachWayOfAnApplicationIsTimedInNewVMsAfterItsOwnPreparation(t *testing.T) {
	var events []string
	note := func(event string) func() error { return func() error { events = append(events, event); return nil } }
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			var action struct{ Annotations whisk.KeyValues }
			_ = json.NewDecoder(r.Body).Decode(&action)
			events = append(events, "put:"+string(action.Annotations.Get("fireworks-jit"))+string(action.Annotations.Get("fireworks-warmup")))
		}
		_, _ = io.WriteString(w, "[]")
	}))
	defer web.Close()
	b := &Bench{Plan: Plan{Measures: []string{Applications}, ApplicationRounds: 2}, Run: &results.Run{}, Progress: io.Discard}
	b.Applications = []workloads.Application{{
		Name: "app", Actions: []api.Action{{Name: "a"}}, Reset: func(context.Context) error { return nil },
		Steps: []workloads.Step{{Name: "s", Run: func(context.Context, *api.Client) error { return note("call")() }}},
	}}
	b.OpenAPI = func(setup systems.Setup) (*systems.OpenWhisk, func() error, error) {
		client, err := api.New(web.URL, "a:b", false)
		return &systems.OpenWhisk{
			Client: client, EndVMs: note("end"), Ready: func(context.Context, ...string) error { return note("ready")() },
			Warm: func(context.Context, func() error, ...string) error { return note("warm")() },
		}, note(fmt.Sprint("no-standby:", setup.NoStandby)), err
	}
	if err := b.Measure(t.Context()); err != nil || b.Run.Failed != nil {
		t.Fatal(err, b.Run.Failed)
	}
	if got, want := strings.Join(events, " "), "put:false ready call ready end call ready end call no-standby:true "+
		"put: ready call ready end call ready end call ready end call ready call ready call ready call ready no-standby:false "+
		`put:"traffic" ready call ready warm end call warm end call no-standby:false`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	var timed []string
	for _, s := range b.Run.Applications {
		timed = append(timed, fmt.Sprint(s.System, s.Start, ":", len(s.Samples)))
	}
	if got := strings.Join(timed, " "); got != "unaided:2 api:4 traffic+unwarmed:2" {
		t.Errorf("it timed %s", got)
	}
}
