package report

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/workloads"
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
	if len(all) != 5 {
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
			if strings.Contains(strings.ReplaceAll(content, `href="#`, ""), part) {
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
	if want := "[[time of a boot ÷ of a restore 30 or more  1000] [time of a bare snapshot (plain) ÷ of a restore 1 or more  0.50 *] " +
		"[time of a hot call ÷ of one in a bare VM (plain) 3 or less  4.00 *] [a restore's 99th percentile ÷ its median 2 or less  1.50]]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestFirstCallsAreJudgedOnNewVMsOnly(t *testing.T) {
	run := &results.Run{}
	results.Add(&run.Latency, "python-imports", "fireworks", "restore", results.Sample{Total: 100})
	results.Add(&run.Latency, "python-lazy-imports", "fireworks", "restore", results.Sample{Total: 120})
	results.Add(&run.Latency, "python-lazy-imports", "fireworks", "hot", results.Sample{Total: 1})
	for start, ms := range map[string]float64{"restore+standby": 130, "restore": 500, "merge+standby": 110, "hot": 1, "hot+restore": 2} {
		results.Add(&run.Sequences, workloads.FiveSteps, "api", start, results.Sample{Total: 2000, Startup: ms})
	}
	results.Add(&run.Sequences, workloads.FiveSteps, "no-standby", "restore", results.Sample{Startup: 450})
	results.Add(&run.Sequences, workloads.OneStep, "api", "restore", results.Sample{Startup: 100})
	results.Add(&run.Sequences, workloads.OneStep, "no-standby", "restore", results.Sample{Startup: 90})
	if got, want := fmt.Sprint(firstCallTargets(run).Rows), "[[imports inside main ÷ at the top, to the answer 1.1 or less  1.20 *] "+
		"[start-up of a sequence's five steps ÷ of one restore 1.5 or less 1.30 ] [the same with --standby 0, for comparison 1.5 or less 5.00 * ]]"; got != want {
		t.Errorf("got %s", got)
	}
	if tables := medians(run.Latency); len(tables) != 1 || fmt.Sprint(tables[0].Header) != "[system start imports lazy-imports]" {
		t.Errorf("the medians are %v", tables)
	}
}

func TestAnApplicationsWaysStandSideBySide(t *testing.T) {
	run := &results.Run{}
	results.Add(&run.Applications, "a", "api", "restore+standby", results.Sample{Total: 500})
	results.Add(&run.Applications, "a", "api", "hot", results.Sample{Total: 100})
	if rows := firstRequests(run).Rows; rows != nil {
		t.Errorf("one way gave %v", rows)
	}
	results.Add(&run.Applications, "a", "traffic", "restore+unwarmed", results.Sample{Total: 1})
	results.Add(&run.Applications, "a", "traffic", "restore", results.Sample{Total: 300, WarmedBy: 64})
	results.Add(&run.Applications, "b", "unaided", "restore", results.Sample{Total: 900})
	text := strings.Join(strings.Fields(Text(&results.Results{Runs: []*results.Run{run}})), " ")
	for _, want := range []string{"| a | | 500 | 300 | 100 | | b | 900 | | | |", "| a, traffic of 64 calls | restore | 1 |", "| a | hot | 1 |"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestFaultsAndJavasFirstCallAreTargetsOnlyOnFirecracker(t *testing.T) {
	run := &results.Run{Paging: []results.Paging{
		{Workload: "nodejs-noop", System: "evicted", Faults: 7},
		{Workload: "nodejs-noop", System: "fireworks", Faults: 1200, Exits: &results.Exits{All: 3000, Pages: 2000, MMIO: 40}},
	}}
	results.Add(&run.Latency, "java-orders", "traffic", "restore", results.Sample{Total: 110, Startup: 100})
	results.Add(&run.Latency, "java-orders", "traffic", "hot", results.Sample{Total: 5, Startup: 1})
	for hypervisor, onFirecracker := range map[string]bool{"QEMU 7": false, "Firecracker v1.16.1": true} {
		run.Machine.Hypervisor = hypervisor
		text := strings.Join(strings.Fields(Text(&results.Results{Runs: []*results.Run{run}})), " ")
		for want, shown := range map[string]bool{
			"| 1000 or less | 1200 * |": onFirecracker, "| 3 or less | 2.50 |": onFirecracker,
			"| 7 | 0 | 0 | 0 | | | |": true, "| 3000 | 2000 | 40 |": true,
		} {
			if strings.Contains(text, want) != shown {
				t.Errorf("on %s, %q should be shown: %v, in %s", hypervisor, want, shown, text)
			}
		}
	}
}
