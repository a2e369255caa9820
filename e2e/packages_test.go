package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fireworks/invoker"
)

var packagePattern = flag.String("packages", "", "check the packages whose `REGISTRY-NAME` matches this pattern, two at a time, instead of the usual few")

const (
	// The Makefile builds the zips of these.
	usualPackages       = "^(npm-chance|npm-hyperid|pypi-pymongo|pypi-shortuuid)$"
	firecrackerPackages = "^pypi-pymongo$"

	clonesPerCase = 5
	// A server is killed after 4*patience, which the whole list takes longer than.
	packagesPerServer = 8
	// shortestValue catches a handler that returns nothing useful, or something that may repeat by chance.
	shortestValue = 16

	packagesPage = "../docs/packages.md"
	tableStart   = "<!-- The table starts here. `make test-packages` writes it. -->\n"
	tableEnd     = "<!-- The table ends here. -->\n"
)

// needsLine is a handler's first line. Its first package is the one under test.
var needsLine = regexp.MustCompile(`^(?://|#) Needs: (\S+)(?:@|==)(\S+) [^(\n]*\((.+)\)\n`)

var warmupFailure = regexp.MustCompile(`(?i)warm-up (\d+ of \d+ )?failed`)

// A library is a package from npm or PyPI, which has a handler in testdata/packages.
type library struct {
	id, kind                          string
	registry, name, version, category string
	plain, warmed                     libraryOutcome
}

// A libraryOutcome is what the clones of one action showed.
type libraryOutcome struct {
	ran, failed bool
	declined    string
	// values names what each call returned.
	values []string
}

func (o libraryOutcome) kept() bool { return o.ran && !o.failed && o.declined == "" }

func (o libraryOutcome) String() string {
	switch {
	case o.failed:
		return "**failed**"
	case o.kept():
		return "yes"
	}
	return "no"
}

func libraries(t *testing.T) (all []*library) {
	for _, registry := range []struct{ name, suffix, kind string }{{"npm", ".js", node}, {"PyPI", ".py", python}} {
		folder := strings.ToLower(registry.name)
		for _, path := range must(filepath.Glob("testdata/packages/" + folder + "/*" + registry.suffix)) {
			needs := needsLine.FindStringSubmatch(string(must(os.ReadFile(path))))
			if needs == nil {
				t.Fatalf("%s must start with a comment such as \"Needs: pg@8.23.1 (database)\"", path)
			}
			all = append(all, &library{
				id: folder + "-" + strings.TrimSuffix(filepath.Base(path), registry.suffix), kind: registry.kind,
				registry: registry.name, name: needs[1], version: needs[2], category: needs[3],
			})
		}
	}
	return all
}

func TestPackagesRepeatNoValueInClones(t *testing.T) {
	pattern, atOnce := *packagePattern, 2
	if pattern == "" {
		// Other tests have the second core.
		pattern, atOnce = usualPackages, 1
		if onFirecracker() {
			pattern = firecrackerPackages
		}
	}
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		t.Fatal(err)
	}
	all := libraries(t)
	chosen := slices.DeleteFunc(slices.Clone(all), func(l *library) bool { return !wanted.MatchString(l.id) })
	if len(chosen) == 0 {
		t.Fatalf("no package matches %s", pattern)
	}
	for batch := range slices.Chunk(chosen, packagesPerServer) {
		t.Run("from-"+batch[0].id, func(t *testing.T) { checkLibraries(t, batch, atOnce) })
	}
	if slices.ContainsFunc(all, func(l *library) bool { return !l.plain.ran || !l.warmed.ran }) {
		return
	}
	kept := 0
	for _, l := range all {
		if l.plain.kept() && l.warmed.kept() {
			kept++
		}
	}
	summary := fmt.Sprintf("%d of %d packages keep their snapshot both with and without a warm-up.", kept, len(all))
	t.Log(summary)
	if kept*10 < len(all)*9 {
		t.Error("that is less than 90%")
	}
	writePackagesPage(t, summary+"\n\n"+packagesTable(all))
}

func checkLibraries(t *testing.T, batch []*library, atOnce int) {
	s := serve(t, "--grace", "0s")
	var running sync.WaitGroup
	turns := make(chan struct{}, atOnce)
	for _, l := range batch {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			t.Run(l.id+"-plain", func(t *testing.T) { l.check(t, s, false, &l.plain) })
			t.Run(l.id+"-warmed", func(t *testing.T) { l.check(t, s, true, &l.warmed) })
		})
	}
	running.Wait()
}

// check fills in the outcome even if the test ends early.
func (l *library) check(t *testing.T, s *server, warmup bool, outcome *libraryOutcome) {
	defer func() { outcome.ran, outcome.failed = true, t.Failed() }()
	archive, err := os.ReadFile("../.tools/zips/packages-" + l.id + ".zip")
	if err != nil {
		t.Fatalf("%v: scripts/action-zips.sh builds it", err)
	}
	annotations := maps.Clone(fresh)
	if warmup {
		annotations["fireworks-warmup"] = object{}
	}
	began := time.Now()
	d := s.deploy(t, filepath.Base(t.Name()), action{kind: l.kind, code: archive, annotations: annotations, limits: object{"memory": 512}})
	outcome.declined = d.snapshot().Declined
	t.Logf("%s: after %.0f s, %s", d.name, time.Since(began).Seconds(), cmp.Or(outcome.declined, "it has its snapshot"))

	seen := map[string]string{}
	for call := 1; call <= clonesPerCase; call++ {
		r := d.invoke(nil)
		for _, line := range r.Logs {
			if _, note, found := strings.Cut(line, ": fireworks: "); found {
				t.Logf("%s: fireworks: %s", d.name, note)
			}
		}
		if warmupFailure.MatchString(r.log()) {
			t.Errorf("%s was not warmed up:\n%.3000s", d.name, r.log())
		}
		values := result[map[string]string](t, r)
		if outcome.declined == "" && r.Start != invoker.Restore {
			t.Errorf("%s has a snapshot, but the start of call %d was %s. %s", d.name, call, r.Start, r.Reason)
		}
		outcome.values = slices.Sorted(maps.Keys(values))
		for _, name := range outcome.values {
			value, source := values[name], fmt.Sprintf("%s of call %d", name, call)
			if len(value) < shortestValue {
				t.Errorf("%s: %s is %q, which is too short to compare", d.name, source, value)
			} else if earlier, repeated := seen[value]; repeated {
				t.Errorf("%s: %s is %s, as was %s", d.name, source, value, earlier)
			}
			seen[value] = source
		}
	}
}

func packagesTable(all []*library) string {
	rows := []string{
		"| package | version | category | snapshot kept | kept after a warm-up | values compared | reason, if not kept |",
		"|---|---|---|---|---|---|---|",
	}
	for _, l := range all {
		reasons := slices.Compact([]string{l.plain.declined, l.warmed.declined})
		reason := strings.Join(strings.Fields(strings.Join(reasons, " ")), " ")
		values := "none"
		if len(l.plain.values) > 0 {
			values = "`" + strings.Join(l.plain.values, "`, `") + "`"
		}
		rows = append(rows, fmt.Sprintf("| `%s` (%s) | %s | %s | %s | %s | %s | %s |",
			l.name, l.registry, l.version, l.category, l.plain, l.warmed, values, strings.ReplaceAll(reason, "|", `\|`)))
	}
	return strings.Join(rows, "\n") + "\n"
}

func writePackagesPage(t *testing.T, table string) {
	before, rest, _ := strings.Cut(string(must(os.ReadFile(packagesPage))), tableStart)
	_, after, found := strings.Cut(rest, tableEnd)
	if !found {
		t.Fatalf("%s lacks the comments that mark the place for this table:\n%s", packagesPage, table)
	}
	if err := os.WriteFile(packagesPage, []byte(before+tableStart+"\n"+table+"\n"+tableEnd+after), 0o644); err != nil {
		t.Fatalf("write this table: %v\n%s", err, table)
	}
}
