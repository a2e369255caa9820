// Package workloads owns what the benchmark runs, and what the right answers are: our own actions, and the public suites
// from a user's checkout. Expected answers are worked out here, in Go, apart from the code under test.
package workloads

import (
	"archive/zip"
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
)

//go:embed *.js alexa nodejs wages python/*.py
var sources embed.FS

// The tasks that other packages single out.
const (
	Noop    = "noop"
	Factors = "factors"
	// LazyImports is Imports with its packages loaded inside main, and Library spends its time in packages.
	Imports, LazyImports, Library = "imports", "lazy-imports", "library"
	// Suite is the task of all that come from a public suite.
	Suite = "suite"
)

// The kinds that workloads run as, so that every system has the same two runtimes.
const (
	Node   = "nodejs:20"
	Python = "python:3.11"
)

type object = map[string]any

// Files are an action's, by their paths.
type Files map[string][]byte

// Code is the one file as it is, or else a zip.
func (f Files) Code() whisk.Code {
	names := slices.Sorted(maps.Keys(f))
	if len(names) == 1 {
		return whisk.NewCode(f[names[0]], path.Ext(names[0]) == ".jar")
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range names {
		must(must(w.Create(name)).Write(f[name]))
	}
	must(0, w.Close())
	return whisk.NewCode(archive.Bytes(), true)
}

// must is for embedded files, and for writing constants to memory.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A Workload is one action with its input.
type Workload struct {
	Name, Task, Kind, Main string
	Files                  Files
	Params                 json.RawMessage
	// Warmup is for a runtime from whose calls nothing is learnt.
	Warmup json.RawMessage
	// Judge refuses a wrong result. Of a right one it returns the milliseconds that the handler timed, if any.
	Judge func(result []byte) (float64, error)
}

// A language is how workloads' files are named in it.
type language struct{ name, kind, extension, entryFile string }

var languages = []language{{"nodejs", Node, ".js", "index.js"}, {"python", Python, ".py", "__main__.py"}}

const (
	// 2^40 - 1 takes a million trial divisions.
	toFactor           = 1<<40 - 1
	matrixSize         = 100
	fileCount, fileLen = 100, 10 << 10
)

// Ours returns each task in each language.
func Ours() []Workload {
	token := fmt.Sprintf("%079d", toFactor)
	tasks := []struct {
		name           string
		params, answer any
	}{
		{Noop, object{}, nil},
		{Factors, object{"n": toFactor}, divisors(toFactor)},
		{"matrix", object{"n": matrixSize}, matrixChecksum(matrixSize)},
		{"disk", object{"files": fileCount, "size": fileLen}, fileCount * fileLen},
		{"network", object{"token": token}, object{"statusCode": 200, "headers": object{"Content-Type": "text/plain"}, "body": token}},
	}
	var all []Workload
	add := func(l language, task string, params, answer any) {
		all = append(all, Workload{
			Name: l.name + "-" + task, Task: task, Kind: l.kind, Params: must(json.Marshal(params)), Judge: expect(answer),
			Files: Files{l.entryFile: must(sources.ReadFile(l.name + "/" + task + l.extension))},
		})
	}
	for _, task := range tasks {
		for _, l := range languages {
			add(l, task.name, task.params, task.answer)
		}
	}
	const host = "example.test"
	for _, task := range []string{Imports, LazyImports} {
		add(languages[0], task, object{"host": host}, []string{"function", "function", uuid.NewSHA1(uuid.NameSpaceDNS, []byte(host)).String()})
		add(languages[1], task, object{"page": "<p>19 <b>April</b> 2021</p>"}, "https://"+host+"/?day=2021-04-19")
	}
	form, page, totals := monthlyOrders()
	add(languages[0], Library, object{"form": form}, totals)
	add(languages[1], Library, object{"page": page}, totals)
	return all
}

// monthlyOrders returns the same orders as a form and as a page, and their cents by month.
func monthlyOrders() (form, page string, totals map[string]int) {
	fields, rows, totals := url.Values{}, "", map[string]int{}
	for i := range 20 {
		day, cents := time.Date(2021, 4, 1+9*i, 0, 0, 0, 0, time.UTC), 100+37*i
		written := day.Format("2 January 2006")
		fields.Set(fmt.Sprintf("orders[%d][day]", i), written)
		fields.Set(fmt.Sprintf("orders[%d][cents]", i), fmt.Sprint(cents))
		rows += fmt.Sprintf("<tr><td>%s</td><td><b>%d</b></td></tr>", written, cents)
		totals[day.Format("2006-01")] += cents
	}
	return fields.Encode(), `<table id="orders">` + rows + "</table>", totals
}

// PythonNoop is the cheapest of ours.
func PythonNoop() Workload {
	all := Ours()
	return all[slices.IndexFunc(all, func(w Workload) bool { return w.Task == Noop && w.Kind == Python })]
}

// expect judges results of the form {"answer": ..., "ms": ...}. With no answer, the result must be empty.
func expect(answer any) func([]byte) (float64, error) {
	want := object{}
	if answer != nil {
		want["answer"] = answer
	}
	return func(result []byte) (float64, error) {
		var got object
		if err := json.Unmarshal(result, &got); err != nil {
			return 0, fmt.Errorf("wrong answer %.200q: %w", result, err)
		}
		ms, _ := got["ms"].(float64)
		delete(got, "ms")
		return ms, same(got, want)
	}
}

// same compares a decoded JSON value with any other.
func same(got, want any) error {
	var plain any
	text := must(json.Marshal(want))
	if must(0, json.Unmarshal(text, &plain)); !reflect.DeepEqual(got, plain) {
		return fmt.Errorf("wrong answer: got %.300s, want %.300s", must(json.Marshal(got)), text)
	}
	return nil
}

// divisors multiplies out the prime factors, which is not how the actions do it.
func divisors(n int) []int {
	all := []int{1}
	for p := 2; n > 1; p++ {
		if p*p > n {
			p = n
		}
		for known, power := len(all), p; n%p == 0; n, power = n/p, power*p {
			for _, d := range all[:known] {
				all = append(all, d*power)
			}
		}
	}
	slices.Sort(all)
	return all
}

func matrixChecksum(n int) (total int) {
	for i := range n {
		for j := range n {
			for k := range n {
				total += (i*7 + k*k) % 101 * ((k*13 + j*j) % 101) * (i*n + j + 1)
			}
		}
	}
	return total
}

// KindOf looks up Node or Python, which are in the table of kinds.
func KindOf(name string) kinds.Kind {
	kind, err := kinds.Own(name)
	if err != nil {
		panic(err)
	}
	return kind
}
