package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
	"fireworks/internal/files"
	"fireworks/rig"
	"fireworks/runtimes"
)

func benchTest(t *testing.T) {
	if rig.Nested() {
		t.Skip("the benchmark starts Kafka, CouchDB and an emulated host of its own, which are too slow inside this one")
	}
	checkForLeaks(t)
}

// benchCheck returns what gave right answers, as "workload system start" lines.
func benchCheck(t *testing.T, flags ...string) (*results.Run, string) {
	path := filepath.Join(t.TempDir(), "results.json")
	c := succeeds(t, append([]string{"bench", "--check", "--json", path}, flags...)...)
	contains(t, "standard output", c.stdout.String(), "Right answers", "Hypervisor: ")
	run, answered := must(results.Read(path)).Runs[0], ""
	for _, s := range append(append(run.Latency, run.Applications...), run.Bursts...) {
		answered += fmt.Sprintln(s.Workload, s.System, s.Start)
	}
	return run, answered
}

func TestBenchGetsRightAnswersFromEveryWorkloadAndSystem(t *testing.T) {
	benchTest(t)
	run, answered := benchCheck(t, "--tools", "../.tools")
	for _, w := range workloads.Ours() {
		contains(t, "the answers", answered, w.Name+" runtime-snapshot cold\n")
	}
	contains(t, "the answers", answered, workloads.JavaOrders+" runtime-snapshot cold\n")
	for _, how := range []string{
		"boot boot", "os-snapshot cold", "code-loaded restore", "fireworks restore", "fireworks standby", "fireworks hot", "unmerged restore", "kafka restore",
		"published restore", "plain restore", "plain hot", "api cold", "api restore", "api hot",
	} {
		contains(t, "the answers", answered, "nodejs-noop "+how+"\n")
	}
	contains(t, "the answers and what was skipped", answered+fmt.Sprint(run.Skipped), "evicted", "runc", "gvisor",
		"alexa: fact", "alexa: add reminder", "alexa: read reminder", "alexa: smart home", "wages: insert", "wages: analysis", "burst of 2")
	equal(t, "rows of memory, density, throughput and scale", []int{len(run.Memory), len(run.Density), len(run.Throughput), len(run.Scale)}, []int{3, 2, 2, 1})
	if len(run.Paging) == 0 || run.Paging[0].Faults == 0 {
		t.Errorf("paging: %+v", run.Paging)
	}
	contains(t, "the disk", fmt.Sprint(run.Disk), "nodejs-noop", "base of nodejs:20")
	equal(t, "emulated", run.Machine.Emulated, !onFirecracker())
}

// Warming by traffic resets them hundreds of times, with hardly a pause.
func TestBenchResetsTheApplicationsDatabasesAgainAndAgain(t *testing.T) {
	const reminders = "fireworks_bench_reminders/"
	benchTest(t)
	couchDB()
	address := must(url.Parse(rig.CouchDBURL))
	address.User = url.UserPassword(rig.User, rig.Password)
	alexa := workloads.Applications(&workloads.Surroundings{CouchDB: address.String()})[0]
	defer func() { check(t, alexa.DropDatabases()) }()
	for pass := 0; pass < 300 && !t.Failed(); pass++ {
		check(t, alexa.Reset(t.Context()))
		var feed struct{ Results []struct{ Doc object } }
		check(t, rig.Couch("GET", reminders+"_changes?include_docs=true", nil, &feed))
		if len(feed.Results) != 1 {
			t.Fatalf("the feed of pass %d has %v", pass, feed.Results)
		}
		camp := feed.Results[0].Doc
		equal(t, "the items", camp["items"], []string{"a tent"})
		camp["items"] = []string{"a tent", "a stove"}
		check(t, rig.Couch("POST", reminders+"_bulk_docs", object{"docs": []object{camp, {"_id": "beach"}}}, nil))
	}
}

func TestBenchDrivesAnOpenWhiskThroughItsAPIAndLeavesItAsItWas(t *testing.T) {
	benchTest(t)
	s := serve(t)
	s.deploy(t, "bench-python-noop-new", action{kind: python, code: "def main(params):\n    return {'mine': True}\n"})
	flags := []string{"--apihost", s.url, "--auth", s.key, "--settle", "1s", "--workloads", "python-noop,alexa", "--measures", "latency,applications"}
	_, before := s.call("GET", "actions", nil)
	refused := newCommand(t, append([]string{"bench", "--check"}, flags...)...)
	refused.refuses(t, "not all of the benchmark worked")
	contains(t, "standard output", refused.stdout.String(), "bench-python-noop-new exists already")
	_, after := s.call("GET", "actions", nil)
	equal(t, "the actions", string(after), string(before))

	s.call("DELETE", "actions/bench-python-noop-new", nil)
	run, answered := benchCheck(t, flags...)
	contains(t, "the answers", answered, "python-noop api cold", "python-noop api hot")
	equal(t, "skipped", run.Skipped, []results.Remark{{What: "applications", Why: "they need --couchdb-url and --callback"}})
	newCommand(t, "bench", "--apihost", s.url, "--auth", "wrong:key").refuses(t, "--auth", "401")
	remote := []string{"bench", "--apihost", s.url, "--auth", s.key}
	newCommand(t, append(remote, "--measures", "memory")...).refuses(t, "nothing to measure")
	for _, address := range []string{"admin:s3cret@127.0.0.1:1", "http://admin:s3cret/x@127.0.0.1:1"} {
		c := newCommand(t, append(remote, "--couchdb-url", address)...)
		c.refuses(t, "--couchdb-url")
		equal(t, "shows the password", strings.Contains(c.stderr.String(), "s3cret"), false)
	}
}

func TestBenchRefusesBadFlagsAtOnceAndLeavesNothingAfterCtrlC(t *testing.T) {
	benchTest(t)
	newCommand(t, "bench", "--systems", "docker").refuses(t, `--systems has no "docker"`, "gvisor")
	newCommand(t, "bench", "--html", "/no/such/folder/report.html").refuses(t, "--html", "/no/such/folder")
	c := newCommand(t, "bench", "--systems", "boot")
	equal(t, "starting", c.Start(), nil)
	eventually(t, "a guest", func() bool { return len(guests()) > 0 })
	equal(t, "signalling", c.Process.Signal(os.Interrupt), nil)
	_ = c.Wait()
	equal(t, "the status", c.ProcessState.ExitCode(), 130)
	equal(t, "messages", strings.Count(c.stderr.String(), "fireworks: "), 1)
}

func TestBenchPassesOnHelpAndVariables(t *testing.T) {
	for _, args := range [][]string{{"bench", "--help"}, {"help", "bench"}} {
		contains(t, "the help", succeeds(t, args...).stdout.String(), "fireworks bench [flags]", "--workloads")
	}
	c := newCommand(t, "bench")
	c.Env = append(c.Environ(), "FIREWORKS_ROUNDS=many")
	c.refuses(t, "FIREWORKS_ROUNDS")
}

func TestBenchNamesItsProgramWhenThatIsMissing(t *testing.T) {
	alone := filepath.Join(t.TempDir(), "fireworks")
	equal(t, "copying", files.LinkOrCopy(program, alone), nil)
	c := newCommand(t, "bench", "--check")
	c.Path = alone
	c.refuses(t, alone+"-bench is missing")
}

// The command runs these only beside VMs on KVM, so here they are run directly.
func TestBenchContainersAnswerColdAndWarm(t *testing.T) {
	benchTest(t)
	dir := t.TempDir()
	t.Cleanup(func() {
		for _, image := range must(filepath.Glob(dir + "/*.erofs")) {
			_ = syscall.Unmount(strings.TrimSuffix(image, ".erofs"), 0) // The check for leaks counts mounts.
		}
	})
	engines, _ := (&systems.Containers{Images: &runtimes.Cache{Dir: cacheDir(), Progress: io.Discard}, Dir: dir}).Systems(t.Context())
	for _, engine := range engines {
		t.Run(engine.Name, func(t *testing.T) {
			for _, w := range workloads.Ours() {
				trial, err := engine.Prepare(t.Context(), w)
				if _, unavailable := errors.AsType[systems.Unavailable](err); unavailable {
					t.Skip(err)
				}
				answers, end, err := must(trial, err)(t.Context(), 1)
				equal(t, w.Name+"'s error", fmt.Sprint(errors.Join(err, end())), "<nil>")
				equal(t, "the starts", answers[0].Start+" "+answers[1].Start, "cold warm")
				must(w.Judge(answers[0].Result))
				must(w.Judge(answers[1].Result))
			}
		})
	}
}
