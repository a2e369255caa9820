package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"fireworks/benchmarks/results"
)

const stored = "../../docs/performance"

func read(t *testing.T, path string) *results.Results {
	r, err := results.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// said is the cautions and the findings, with plain spaces.
func said(r *results.Results) string {
	all := cautions(r)
	for _, f := range findings(r) {
		all = append(append(all, f.Claim), f.Details...)
	}
	return strings.ReplaceAll(strings.Join(all, " "), "\u00a0", " ")
}

// times has the samples of "workload system start".
type times map[string][]float64

func runOf(all times) *results.Run {
	run := &results.Run{}
	for key, samples := range all {
		names := strings.Fields(key)
		for _, ms := range samples {
			results.Add(&run.Latency, names[0], names[1], names[2], results.Sample{Total: ms})
		}
	}
	return run
}

func TestFindingsFollowTheFigures(t *testing.T) {
	for _, c := range []struct {
		name       string
		runs       []*results.Run
		has, lacks []string
	}{
		{"a win", []*results.Run{runOf(times{"a fireworks restore": {100}, "a boot boot": {3000}})},
			[]string{"A restored VM answers 30 times sooner than a VM that has to boot.", "100 ms against 3,000 ms", "On no workload is fireworks clearly slower than a VM that has to boot."},
			[]string{"can be slower", "emulation", "failed"}},
		{"a loss", []*results.Run{runOf(times{"a fireworks restore": {300}, "a boot boot": {100}})},
			[]string{"A restored VM takes 3.0 times as long as a VM that has to boot.", "fireworks can be slower than a VM that has to boot."}, []string{"sooner"}},
		{"both", []*results.Run{runOf(times{
			"a fireworks restore": {100}, "a boot boot": {200}, "b fireworks restore": {400}, "b boot boot": {100}, "c fireworks restore": {101}, "c boot boot": {100},
		})}, []string{"On 1 of 3 workloads, a restored VM answers 2.0 times sooner than a VM that has to boot, and on 1 it answers later.",
			"Its worst case is b, with 400 ms against 100 ms. On 1 more it is slower, but not clearly."}, nil},
		{"noise", []*results.Run{runOf(times{"a fireworks restore": {50, 100, 200, 300}, "a code-loaded restore": {60, 150, 210, 310}})},
			[]string{"no clear difference between an optimised snapshot and"}, []string{"sooner", "slower"}},
		{"single calls", []*results.Run{runOf(times{"a fireworks restore": {100}, "a code-loaded restore": {150}, "b fireworks restore": {150}, "b code-loaded restore": {100}})},
			[]string{"no clear difference"}, []string{"sooner", "as long"}},
		{"the same gain in three calls", []*results.Run{runOf(times{"a fireworks restore": {99, 100, 101}, "a code-loaded restore": {149, 150, 151}})},
			[]string{"An optimised snapshot answers 1.5 times sooner"}, nil},
		{"two runs that share no pair", []*results.Run{runOf(times{"a fireworks restore": {100}}), runOf(times{"a runc cold": {900}})},
			[]string{"A restored VM answers in 100 ms"}, []string{"runc", "slower"}},
		{"a loss in a later run", []*results.Run{{}, runOf(times{"a fireworks hot": {30}, "a runc warm": {3}})},
			[]string{"A reused VM takes 10 times as long as a running runc container (run 2)."}, nil},
		{"another OpenWhisk", []*results.Run{runOf(times{"a api cold": {900}, "b api cold": {1500}, "a api warm": {9}})},
			[]string{"A cold start through the API answers in 900 ms to 1,500 ms, on 2 workloads.", "A warm start through the API answers in 9.00 ms"}, []string{"fireworks", "VM"}},
		{"memory that ran out for booted VMs", []*results.Run{{Memory: []results.Memory{
			{Workload: "a", System: "boot", VMs: 10, Actions: 1, PSSMiB: 250}, {Workload: "a", System: "fireworks", VMs: 10, Actions: 1, PSSMiB: 40},
			{Workload: "a", System: "fireworks", VMs: 50, Actions: 1, PSSMiB: 30}, {Workload: "b", System: "fireworks", VMs: 50, Actions: 1, PSSMiB: 20},
		}}}, []string{"With 50 VMs of one action, a restored VM takes 30.0 MiB of memory and a booted one 250 MiB, with 10 booted VMs."}, []string{"different"}},
		{"one emulated run, and a failure", []*results.Run{{Failed: []results.Remark{{}}}, {Machine: results.Machine{Emulated: true}}},
			[]string{"Everything in run 2 ran under emulation", "1 measurement failed"}, []string{"Everything here"}},
	} {
		text := said(&results.Results{Runs: c.runs})
		for _, part := range c.has {
			if !strings.Contains(text, part) {
				t.Errorf("%s lacks %q: %s", c.name, part, text)
			}
		}
		for _, part := range c.lacks {
			if strings.Contains(text, part) {
				t.Errorf("%s has %q: %s", c.name, part, text)
			}
		}
	}
}

func TestAFullRunOpensWithFourFindingsAndAChartAndEndsThemWithItsLosses(t *testing.T) {
	r := read(t, stored+"/run.json")
	page, err := HTML(r)
	opening, _, _ := strings.Cut(string(page), "<h2>")
	found := findings(r)
	if err != nil || len(found) != 4 || !strings.Contains(found[3].Claim, "slower") || strings.Count(opening, "<li>") != 4 ||
		strings.Count(opening, "<svg") != 1 || !strings.Contains(opening, "ran under emulation") {
		t.Errorf("the page opens with %s, %v", opening, err)
	}
}

// narrowed returns results as --measures and --systems would leave them: each list of figures alone, and each system's latency alone.
func narrowed(whole *results.Run) map[string]*results.Run {
	runs, lists := map[string]*results.Run{}, reflect.ValueOf(*whole)
	for field, list := range lists.Fields() {
		if list.Kind() == reflect.Slice && list.Len() > 0 && list.Type() != reflect.TypeFor[[]results.Remark]() {
			runs[field.Name] = &results.Run{}
			reflect.ValueOf(runs[field.Name]).Elem().FieldByIndex(field.Index).Set(list)
		}
	}
	_, series := groups(whole.Latency, bySystem)
	for system, latency := range series {
		runs[system] = &results.Run{Latency: latency}
	}
	return runs
}

func TestPartialAndReleasedResultsOpenWithAChartAndNoBrokenFigure(t *testing.T) {
	released := read(t, "../results/testdata/format1.json")
	runs := narrowed(read(t, stored+"/run.json").Runs[0])
	runs["format 1"] = released.Runs[0]
	runs["no time"] = runOf(times{"a fireworks restore": {0}, "a boot boot": {0}})
	broken := regexp.MustCompile(`NaN|Inf\b|%!|width="-`)
	for name, run := range runs {
		page, err := HTML(&results.Results{Runs: []*results.Run{run}})
		opening, _, _ := strings.Cut(string(page), "<h2>")
		if err != nil || broken.MatchString(opening) || !strings.Contains(opening, "<svg") || strings.Contains(opening, "<li>") == strings.Contains(opening, "no summary") {
			t.Errorf("%s opens with %s, %v", name, opening, err)
		}
	}
	if text := said(released); !strings.Contains(text, "314 calls are answered each second") {
		t.Errorf("the released format gives %s", text)
	}
}

func TestTheStoredChartsAreThoseOfTheStoredRun(t *testing.T) {
	r := read(t, stored+"/run.json")
	page, err := HTML(r)
	if err != nil {
		t.Fatal(err)
	}
	rendered := map[string]string{"report.html": string(page)}
	for _, chart := range Charts(r) {
		if rendered[chart.FileName] = chart.SVG; xml.Unmarshal([]byte(chart.SVG), new(struct{})) != nil {
			t.Errorf("%s is no XML", chart.FileName)
		}
	}
	// The README needs the first, so it is checked even if it is missing.
	others, _ := filepath.Glob(stored + "/*")
	for _, path := range append([]string{stored + "/first-answer.svg"}, others...) {
		if content, err := os.ReadFile(path); filepath.Ext(path) != ".json" && (err != nil || string(content) != rendered[filepath.Base(path)]) {
			t.Errorf("%s is not what `fireworks bench --from run.json` renders: see docs/benchmark.md (%v)", path, err)
		}
	}
}
