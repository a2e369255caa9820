package report

import (
	"cmp"
	"fmt"
	"slices"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
)

// A way is one system with one kind of start. Its noun is for sentences, and its label for the opening chart.
type way struct{ system, start, noun, label string }

var (
	booted      = way{systems.Boot, "boot", "a VM that has to boot", "Boot a VM and load the action"}
	newRunc     = way{systems.Runc, "cold", "a new runc container", "Start a runc container"}
	newGVisor   = way{systems.GVisor, "cold", "a new gVisor container", "Start a gVisor container"}
	bareRestore = way{systems.Plain, "restore", "a bare hypervisor snapshot", "Restore a bare snapshot, with no platform around it"}
	warmRunc    = way{systems.Runc, "warm", "a running runc container", ""}
	warmGVisor  = way{systems.GVisor, "warm", "a running gVisor container", ""}
	bareHot     = way{systems.Plain, "hot", "a bare running VM", ""}
	uncompiled  = way{systems.CodeLoaded, "restore", "a snapshot that has only loaded the code", ""}

	cold     = way{systems.RuntimeSnapshot, "cold", "a cold start", "fireworks, before the action has a snapshot"}
	restored = way{systems.Fireworks, "restore", "a restored VM", "fireworks, restoring the action's snapshot"}
	compiled = way{systems.Fireworks, "restore", "an optimised snapshot", ""}
	standby  = way{systems.Fireworks, "standby", "a VM that was restored ahead of the call", "fireworks, in a VM restored ahead of the call"}
	hot      = way{systems.Fireworks, "hot", "a reused VM", "fireworks, in a VM that has answered before"}

	// These may be another OpenWhisk's, so they do not name the product.
	throughAPI = []way{
		{systems.API, "cold", "a cold start through the API", "Through the API, on a cold start"},
		{systems.API, "restore", "a restore through the API", "Through the API, on a restore"},
		{systems.API, "warm", "a warm start through the API", "Through the API, on a warm start"},
		{systems.API, "hot", "a hot start through the API", "Through the API, on a hot start"},
	}
)

// in returns its series, without those that have no time to divide by.
func (w way) in(run *results.Run) []results.Series {
	return slices.DeleteFunc(slices.Clone(run.Latency), func(s results.Series) bool {
		return s.System != w.system || s.Start != w.start || s.Percentile(50).Total <= 0
	})
}

// A pair is one workload, run in our way and in another.
type pair struct{ ours, theirs results.Series }

// gain is above 1 where ours is faster.
func (p pair) gain() float64 { return p.theirs.Percentile(50).Total / p.ours.Percentile(50).Total }

func (p pair) String() string {
	return fmt.Sprintf("%s, with %s against %s", p.ours.Workload, milliseconds(p.ours.Percentile(50).Total), milliseconds(p.theirs.Percentile(50).Total))
}

const differenceRule = "A difference is clear if the medians are more than 10% apart and the middle halves of the samples do not overlap. " +
	"With fewer than three calls, one median must be at least twice the other."

// isFaster applies differenceRule, so that noise does not become a finding.
func isFaster(a, b results.Series) bool {
	if min(len(a.Samples), len(b.Samples)) < 3 && b.Percentile(50).Total < 2*a.Percentile(50).Total {
		return false
	}
	return b.Percentile(50).Total > 1.1*a.Percentile(50).Total && b.Percentile(25).Total > a.Percentile(75).Total
}

// A comparison is of two ways within one run. Its lists go from our worst workload to our best.
type comparison struct {
	ours, theirs   way
	all, won, lost []pair
	// where names the run, unless it is the first.
	where string
}

// compare returns one comparison for each of the others that some run has measured beside ours.
func compare(r *results.Results, ours way, others ...way) (comparisons []comparison) {
	for _, theirs := range others {
		for n, run := range r.Runs {
			c := comparison{ours: ours, theirs: theirs, where: whereFrom(r, n)}
			for _, s := range ours.in(run) {
				if other := find(theirs.in(run), s.Workload, theirs.system, theirs.start); other.Samples != nil {
					c.all = append(c.all, pair{s, other})
				}
			}
			slices.SortStableFunc(c.all, func(a, b pair) int { return cmp.Compare(a.gain(), b.gain()) })
			for _, p := range c.all {
				if isFaster(p.ours, p.theirs) {
					c.won = append(c.won, p)
				} else if isFaster(p.theirs, p.ours) {
					c.lost = append(c.lost, p)
				}
			}
			if c.all != nil {
				comparisons = append(comparisons, c)
			}
		}
	}
	return comparisons
}

// whereFrom marks figures from a later run, which cannot be set against the first run's.
func whereFrom(r *results.Results, run int) string {
	if run == 0 {
		return ""
	}
	return fmt.Sprintf(" (run\u00a0%d)", run+1)
}

// claim says how ours has fared on all the workloads.
func (c comparison) claim() string {
	switch {
	case c.won == nil && c.lost == nil:
		return fmt.Sprintf("there is no clear difference between %s and %s", c.ours.noun, c.theirs.noun)
	case c.won == nil:
		return c.loss()
	}
	claim := fmt.Sprintf("%s%s answers %s times sooner than %s", c.share(c.won), c.ours.noun,
		between(c.won[0].gain(), c.won[len(c.won)-1].gain(), factor), c.theirs.noun)
	if c.lost != nil {
		claim += fmt.Sprint(", and on ", len(c.lost), " it answers later")
	}
	return claim
}

// loss is the claim about the workloads that ours has lost. There must be some.
func (c comparison) loss() string {
	return fmt.Sprintf("%s%s takes %s times as long as %s", c.share(c.lost), c.ours.noun,
		between(1/c.lost[len(c.lost)-1].gain(), 1/c.lost[0].gain(), factor), c.theirs.noun)
}

// share begins a claim that does not hold for every workload.
func (c comparison) share(some []pair) string {
	if len(some) == len(c.all) {
		return ""
	}
	return fmt.Sprintf("on %d of %d workloads, ", len(some), len(c.all))
}

// unclearLosses counts the workloads whose median is against us, but not by differenceRule.
func (c comparison) unclearLosses() int {
	return len(slices.DeleteFunc(slices.Clone(c.all), func(p pair) bool { return p.gain() >= 1 })) - len(c.lost)
}

// evidence gives the times at both ends of the range.
func (c comparison) evidence() string {
	if len(c.all) == 1 {
		return fmt.Sprintf("The only workload is %s.", c.all[0])
	}
	return fmt.Sprintf("Its best case is %s. Its worst is %s.", c.all[len(c.all)-1], c.all[0])
}
