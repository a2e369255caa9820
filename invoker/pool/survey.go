package pool

import "time"

// A Sighting is one VM at one moment.
type Sighting[M Machine] struct {
	// Machine may be in the hands of its starter while the state is Starting.
	Machine M
	Claim   Claim
	State   State
	// Born is when it was reserved.
	Born time.Time
	// ChargedBytes is what it counts for in the budget.
	ChargedBytes     int64
	Retired, Trainee bool
}

// Survey lists the VMs, oldest first.
func (p *Pool[M]) Survey() (sightings []Sighting[M]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, v := range p.vms {
		sightings = append(sightings, Sighting[M]{v.machine, v.claim, v.state, v.born, v.charge, v.retired, v.trainee})
	}
	return sightings
}
