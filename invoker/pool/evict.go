package pool

import (
	"slices"
	"time"
)

// makeRoom ends standbys and then other VMs without a lease, longest unused first, if that lets a VM count for that many
// bytes. It reports whether it does. A nil VM is a new one, which needs a slot too. As in OpenWhisk, an activation that
// waits comes before work in its grace period.
func (p *Pool[M]) makeRoom(wanted *vm[M], bytes int64) bool {
	if wanted != nil {
		bytes -= wanted.charge
	}
	excess := p.used + bytes - p.config.MemoryBytes
	if (bytes <= 0 || excess <= 0) && (wanted != nil || len(p.vms) < p.slots) {
		return true
	}
	others := slices.DeleteFunc(slices.Clone(p.vms), func(v *vm[M]) bool { return len(v.leases) > 0 || v == wanted || slices.Contains(p.standbys, v) })
	slices.SortStableFunc(others, func(a, b *vm[M]) int { return a.since.Compare(b.since) })
	unused := slices.Concat(without(slices.Clone(p.standbys), wanted), others)
	for n, v := range unused {
		if excess -= v.charge; excess <= 0 {
			for _, doomed := range unused[:n+1] {
				p.move(doomed, Ended)
			}
			return true
		}
	}
	return false
}

// freeMergedFile ends the clones of the merged file that has gone unused for longest, of those whose clones are all frozen.
func (p *Pool[M]) freeMergedFile() {
	lastUse, inUse := map[string]time.Time{}, map[string]bool{}
	for _, v := range p.vms {
		if name := v.origin.Snapshot; v.origin.Merged {
			if inUse[name] = inUse[name] || !v.isFrozen(); !v.since.Before(lastUse[name]) {
				lastUse[name] = v.since
			}
		}
	}
	oldest := ""
	for name, last := range lastUse {
		if !inUse[name] && (oldest == "" || last.Before(lastUse[oldest])) {
			oldest = name
		}
	}
	p.retireAll(func(v *vm[M]) bool { return v.origin.Merged && v.origin.Snapshot == oldest })
}

func (v *vm[M]) isFrozen() bool { return v.state == Frozen || v.state == Standby }

// retire lets a VM finish its activations and its grace period, and then ends it.
func (p *Pool[M]) retire(v *vm[M]) {
	if v.retired, v.save = true, nil; v.isFrozen() || v.state == Saving {
		p.move(v, Ended)
	}
}

func (p *Pool[M]) retireAll(match func(*vm[M]) bool) {
	for _, v := range slices.Clone(p.vms) {
		if match(v) {
			p.retire(v)
		}
	}
}

// RetireAction retires all VMs of an action that has been changed or deleted.
func (p *Pool[M]) RetireAction(action string) {
	p.change(func() { p.retireAll(func(v *vm[M]) bool { return v.claim.Action == action }) })
}

// RetireClones retires the VMs that have started from that snapshot.
func (p *Pool[M]) RetireClones(snapshot string) {
	p.change(func() { p.retireAll(func(v *vm[M]) bool { return v.origin.Snapshot == snapshot }) })
}

// RetireTrainee is for a key whose clean snapshot is new.
func (p *Pool[M]) RetireTrainee(key string) {
	p.change(func() { p.retireAll(func(v *vm[M]) bool { return v.claim.Key == key && v.trainee }) })
}

// RetireStandbys is for a key whose warmed snapshot is new.
func (p *Pool[M]) RetireStandbys(key string) {
	p.change(func() {
		p.retireAll(func(v *vm[M]) bool { return v.claim.Key == key && slices.Contains(p.standbys, v) })
	})
}

// Supersede retires the VMs from before a new action snapshot. One that is still starting is judged when it has started.
func (p *Pool[M]) Supersede(key string, generation int64) {
	p.change(func() {
		for _, v := range slices.Clone(p.byKey[key]) {
			if v.newestGeneration = generation; v.state != Starting && v.origin.Generation < generation {
				p.retire(v)
			}
		}
	})
}
