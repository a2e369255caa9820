package report

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"fireworks/benchmarks/results"
)

const odd = "<script>\x1b[2J|\n"

func example(emulated bool) *results.Results {
	run := &results.Run{
		Title: "t", Machine: results.Machine{Hardware: "2 × Chip & Co", Hypervisor: "QEMU 7", Emulated: emulated, Versions: []string{"Linux 6"}},
		Memory: []results.Memory{{Workload: "<script>", System: "boot", VMs: 1}},
		Failed: []results.Remark{{What: "w", Why: odd}},
	}
	for _, ms := range []float64{30, 10, 20} {
		results.Add(&run.Latency, "python-noop", "fireworks", "hot", results.Sample{Total: ms / 100})
		results.Add(&run.Latency, "python-noop", "fireworks", "restore", results.Sample{Total: ms, Startup: ms - 3, Execution: 1, Other: 2})
		results.Add(&run.Latency, "python-noop", "boot", "boot", results.Sample{Total: ms * 1000})
	}
	return &results.Results{Plan: "full", Runs: []*results.Run{run}}
}

func outputs(t *testing.T, r *results.Results) map[string]string {
	page, err := HTML(r)
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{"text": Text(r), "page": string(page)}
	for _, chart := range Charts(r) {
		all[chart.FileName] = chart.SVG
	}
	if len(all) != 4 {
		t.Fatalf("got %d outputs", len(all))
	}
	return all
}

func TestEachKindOfStartHasItsRowInTheOrderOfTheFactorAnalysis(t *testing.T) {
	text := strings.Join(strings.Fields(Text(example(false))), " ")
	for _, want := range []string{
		"| boot | boot | 20000 | | fireworks | restore | 20.0 | | fireworks | hot | 0.20 |",
		"| fireworks | restore | 3 | 10.0 | 20.0 | 30.0 | 30.0 | 30.0 | 17.0 | 1.00 | 2.00 |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
	if checked := Checked(example(false)); strings.Contains(checked, "20.0") || !strings.Contains(checked, "restore") {
		t.Errorf("the check shows times, or no answers: %s", checked)
	}
}

func TestEveryOutputNamesItsMachineAndSaysIfItWasEmulated(t *testing.T) {
	for _, emulated := range []bool{true, false} {
		for name, content := range outputs(t, example(emulated)) {
			if strings.Contains(strings.ToLower(content), "emulated") != emulated || !strings.Contains(content, "QEMU 7") || !strings.Contains(content, "2 × Chip") {
				t.Errorf("with emulated %v, %s is:\n%s", emulated, name, content)
			}
		}
	}
}

func TestWordsStayTextAndThePageLoadsNothing(t *testing.T) {
	for name, content := range outputs(t, example(true)) {
		unwanted := []string{"<script", "src=", "href=", "url(", "NaN", "Inf"}
		if name == "text" {
			unwanted = []string{"\x1b", "J|"}
		} else if name != "page" {
			if err := xml.Unmarshal([]byte(content), new(struct{})); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, part := range unwanted {
			if strings.Contains(content, part) {
				t.Errorf("%s holds %q", name, part)
			}
		}
	}
}

func TestOddWordsInEveryFieldStayText(t *testing.T) {
	const word = "../<b>[x](y)\\|\x1b\x00\x9b\u202e\uffff\n#"
	r := example(false)
	r.Plan = word
	run := r.Runs[0]
	run.Title, run.Machine = word, results.Machine{Hardware: word, Hypervisor: word, Emulation: word, Versions: []string{word}}
	run.Disk, run.Skipped = []results.Disk{{Snapshot: word, Compiled: []string{word}}}, []results.Remark{{What: word, Why: word}}
	results.Add(&run.Latency, word, word, word, results.Sample{Total: 1})

	for _, text := range []string{Text(r), Checked(r)} {
		if rest := strings.ReplaceAll(text, `../\<b>\[x](y)\\\|  `+"\uFFFD   #", ""); rest == text || strings.Contains(rest, "b>") {
			t.Errorf("the text is %q", text)
		}
	}
	if page, err := HTML(r); err != nil || strings.Contains(string(page), "<b>") {
		t.Errorf("the page is %s, %v", page, err)
	}
	for _, chart := range Charts(r) {
		if err := xml.Unmarshal([]byte(chart.SVG), new(struct{})); err != nil || strings.Contains(chart.SVG, "<b>") || strings.ContainsAny(chart.FileName, "/\\\n") {
			t.Errorf("%q: %v", chart.FileName, err)
		}
	}
}

func TestATargetIsShownWhereItWasMeasuredAndStarredWhereItIsMissed(t *testing.T) {
	r := example(false)
	results.Add(&r.Runs[0].Latency, "python-noop", "plain", "restore", results.Sample{Total: 10})
	results.Add(&r.Runs[0].Latency, "python-noop", "plain", "hot", results.Sample{Total: 0.05})
	got := fmt.Sprint(targets(r.Runs[0]).Rows)
	if want := "[[boot ÷ restore 30 or more  1000] [plain ÷ restore 1 or more  0.50 *] [hot ÷ plain's hot 3 or less  4.00 *] " +
		"[restore's p99 ÷ its median 2 or less  1.50]]"; got != want {
		t.Errorf("got %s", got)
	}
}
