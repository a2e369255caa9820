// Package results owns what a benchmark has measured. Its types are the format of `fireworks bench --json`.
package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"
)

// Results are those of one `fireworks bench`.
type Results struct {
	// Plan is full, quick or check, with whatever narrowed it.
	Plan    string    `json:"plan"`
	Began   time.Time `json:"began"`
	Seconds float64   `json:"seconds"`
	// Figures can be compared within a run, and not between runs.
	Runs []*Run `json:"runs"`
}

// Read loads a file from --json.
func Read(path string) (*Results, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r Results
	if err := json.Unmarshal(content, &r); err != nil {
		return nil, fmt.Errorf("%s is not as `fireworks bench --json` wrote it: %w", path, err)
	}
	if len(r.Runs) == 0 || slices.Contains(r.Runs, nil) {
		return nil, fmt.Errorf("%s holds no run of `fireworks bench`", path)
	}
	return &r, nil
}

// A Run is what was measured side by side on one machine.
type Run struct {
	Title   string  `json:"title"`
	Machine Machine `json:"machine"`

	Latency      []Series     `json:"latency,omitempty"`
	Applications []Series     `json:"applications,omitempty"`
	Sequences    []Series     `json:"sequences,omitempty"`
	Bursts       []Series     `json:"bursts,omitempty"`
	Paging       []Paging     `json:"paging,omitempty"`
	Memory       []Memory     `json:"memory,omitempty"`
	Density      []Density    `json:"density,omitempty"`
	Disk         []Disk       `json:"disk,omitempty"`
	Throughput   []Throughput `json:"throughput,omitempty"`
	Scale        []Scale      `json:"scale,omitempty"`

	// Skipped could not run here. Failed should have, or gave a wrong answer.
	Skipped []Remark `json:"skipped,omitempty"`
	Failed  []Remark `json:"failed,omitempty"`
}

// Empty reports whether there is nothing to show.
func (r *Run) Empty() bool {
	return r == nil || len(r.Latency)+len(r.Applications)+len(r.Sequences)+len(r.Bursts)+len(r.Paging)+len(r.Memory)+len(r.Disk)+len(r.Throughput)+len(r.Scale)+len(r.Skipped)+len(r.Failed) == 0
}

// A Machine is where a run took place.
type Machine struct {
	Hardware   string `json:"hardware"`
	Hypervisor string `json:"hypervisor"`
	// Emulation is in words, as for another's cluster it is not known. Emulated is set where it is known to be so.
	Emulation string   `json:"emulation"`
	Emulated  bool     `json:"emulated"`
	Versions  []string `json:"versions"`
}

// OnFirecracker reports whether that was the hypervisor.
func (m Machine) OnFirecracker() bool { return strings.HasPrefix(m.Hypervisor, "Firecracker") }

// A Remark says why something has no figures.
type Remark struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// A Series is the samples of one workload on one system that started in the same way.
type Series struct {
	Workload string   `json:"workload"`
	System   string   `json:"system"`
	Start    string   `json:"start"`
	Samples  []Sample `json:"samples"`
}

// A Sample is one request, in milliseconds. Start-up ends when main is entered, and execution is what the handler timed.
type Sample struct {
	Total     float64 `json:"totalMs"`
	Startup   float64 `json:"startupMs"`
	Execution float64 `json:"executionMs"`
	Other     float64 `json:"otherMs"`
	// WarmedBy is how many real calls the VM's snapshot had served.
	WarmedBy int `json:"warmedBy,omitempty"`
}

// NewSample splits a total. A guest's clock is not ours, so the parts are cut down to fit.
func NewSample(total time.Duration, startupMs, executionMs float64) Sample {
	round := func(ms float64) float64 { return math.Round(ms*1000) / 1000 }
	s := Sample{Total: round(total.Seconds() * 1000)}
	s.Execution = round(min(max(executionMs, 0), s.Total))
	s.Startup = round(min(max(startupMs, 0), s.Total-s.Execution))
	s.Other = round(math.Abs(s.Total - s.Execution - s.Startup))
	return s
}

// Add puts a sample into its series, which it appends if it is new.
func Add(all *[]Series, workload, system, start string, sample Sample) {
	at := slices.IndexFunc(*all, func(s Series) bool { return s.Workload == workload && s.System == system && s.Start == start })
	if at < 0 {
		at, *all = len(*all), append(*all, Series{Workload: workload, System: system, Start: start})
	}
	(*all)[at].Samples = append((*all)[at].Samples, sample)
}

// Percentile returns the sample with that rank by total time. Being a real one, its parts add up.
func (s Series) Percentile(percent int) Sample {
	if len(s.Samples) == 0 {
		return Sample{}
	}
	sorted := slices.SortedFunc(slices.Values(s.Samples), func(a, b Sample) int { return cmp.Compare(a.Total, b.Total) })
	return sorted[max(1, (percent*len(sorted)+99)/100)-1]
}

// Median is that of one part of the samples, or 0 if there are none.
func (s Series) Median(part func(Sample) float64) float64 {
	var values []float64
	for _, sample := range s.Samples {
		values = append(values, part(sample))
	}
	return median(values)
}

// MedianStartup need not be the start-up of the median sample.
func (s Series) MedianStartup() float64 {
	return s.Median(func(sample Sample) float64 { return sample.Startup })
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}

// Paging is what one restore and its answer cost the host's kernel. Of several, it is the one with the median of faults.
type Paging struct {
	Workload string `json:"workload"`
	System   string `json:"system"`
	// Faults are all of the hypervisor's. Some came ahead of the request, in a spare, and the major ones waited for the disk.
	FaultsAhead int     `json:"faultsAhead"`
	Faults      int     `json:"faults"`
	MajorFaults int     `json:"majorFaults"`
	ReadMiB     float64 `json:"readMiB"`
	// Exits is nil where KVM's statistics were not read.
	Exits *Exits `json:"exits,omitempty"`
}

// Exits counts how often a VM left its guest. Pages are the faults that KVM mapped a page for, and MMIO the exits to a device.
type Exits struct {
	All   int `json:"all"`
	Pages int `json:"pages"`
	MMIO  int `json:"mmio"`
}

// Memory is the mean for each VM, when that many have served one request each.
type Memory struct {
	Workload string `json:"workload"`
	System   string `json:"system"`
	VMs      int    `json:"vms"`
	// Actions is how many different ones the VMs run.
	Actions    int     `json:"actions"`
	PSSMiB     float64 `json:"pssMiB"`
	PrivateMiB float64 `json:"privateMiB"`
}

// Density is how many such VMs fit a budget, by the sum of their PSS.
type Density struct {
	Workload  string `json:"workload"`
	System    string `json:"system"`
	BudgetMiB int    `json:"budgetMiB"`
	VMs       int    `json:"vms"`
}

// Disk is what one snapshot takes at rest.
type Disk struct {
	Snapshot string  `json:"snapshot"`
	MiB      float64 `json:"mib"`
	// MergedMiB is its file in the merged cache.
	MergedMiB float64  `json:"mergedMiB,omitempty"`
	Compiled  []string `json:"compiled"`
}

// Throughput is that of clients who each call one action after another, chosen at random from a set.
type Throughput struct {
	System    string  `json:"system"`
	Actions   int     `json:"actions"`
	Reuse     bool    `json:"reuse"`
	Clients   int     `json:"clients"`
	PerSecond float64 `json:"perSecond"`
	// Starts counts the activations by how they started.
	Starts map[string]int `json:"starts"`
}

// Scale is how an invoker fares with that many stored actions and idle VMs.
type Scale struct {
	Stored   int      `json:"stored"`
	Idle     int      `json:"idle"`
	Restores []Sample `json:"restores"`
	// IdleCPU is in milliseconds of processor time for each second with no request.
	IdleCPU []float64 `json:"idleCpuMs"`
}

// MedianRestore is the time to the answer.
func (s Scale) MedianRestore() float64 { return Series{Samples: s.Restores}.Percentile(50).Total }

// MedianIdleCPU is 0 if none was measured.
func (s Scale) MedianIdleCPU() float64 { return median(s.IdleCPU) }
