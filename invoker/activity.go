package invoker

import (
	"cmp"
	"slices"
	"time"

	"fireworks/invoker/pool"
	"fireworks/snapshotter"
)

// Activity is what an invoker is doing at one moment.
type Activity struct {
	VMs []VMStatus `json:"vms"`
	// Waiting are the activations that have no VM yet, and Queued the snapshots that have none.
	Waiting []Waiter             `json:"waiting"`
	Queued  []snapshotter.Status `json:"queuedSnapshots"`
	Spares  int                  `json:"spares"`
	// ReservedBytes is how much of LimitBytes the VMs count for.
	ReservedBytes int64 `json:"reservedBytes"`
	LimitBytes    int64 `json:"limitBytes"`
}

// A VMStatus describes a VM of the pool, or one in which a snapshot is being made.
type VMStatus struct {
	// ID is empty until its guest runs, and Action is for a base snapshot, which has a Kind instead.
	ID        string `json:"id"`
	Action    string `json:"action"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	// State is a pool.State, or snapshotter.Building.
	State   string    `json:"state"`
	Retired bool      `json:"retired,omitempty"`
	Trainee bool      `json:"trainee,omitempty"`
	Began   time.Time `json:"began"`
	// MemoryBytes is what it shares with no other VM.
	MemoryBytes   int64      `json:"memoryBytes"`
	ReservedBytes int64      `json:"reservedBytes"`
	Activations   []Received `json:"activations"`
}

// Received names an activation that has not ended.
type Received struct {
	ID string    `json:"activationId"`
	At time.Time `json:"received"`
}

// A Waiter is an activation without a VM.
type Waiter struct {
	Received
	Action    string `json:"action"`
	Namespace string `json:"namespace"`
	// For is "memory" or "image".
	For string `json:"for"`
}

// Activity holds up no activation.
func (i *Invoker) Activity() Activity {
	a := Activity{VMs: []VMStatus{}, Waiting: []Waiter{}, Queued: []snapshotter.Status{}, Spares: i.spares.Ready(), LimitBytes: i.config.Pool.MemoryBytes}
	byVM := map[*vm][]ongoing{}
	for _, c := range i.underWay.list() {
		if c.vm != nil {
			byVM[c.vm] = append(byVM[c.vm], c)
		} else if c.waitsFor != "" {
			a.Waiting = append(a.Waiting, Waiter{Received{c.id, c.received}, c.action, c.namespace, c.waitsFor})
		}
	}
	for _, seen := range i.pool.Survey() {
		a.VMs, a.ReservedBytes = append(a.VMs, statusOf(seen, byVM[seen.Machine])), a.ReservedBytes+seen.ChargedBytes
	}
	for _, b := range i.config.Snapshots.Builders() {
		a.VMs = append(a.VMs, VMStatus{
			ID: b.ID, Action: b.Action, Kind: b.Kind, Namespace: b.Namespace, State: string(snapshotter.Building), Began: b.Began,
			MemoryBytes: b.PrivateBytes, Activations: []Received{},
		})
	}
	slices.SortFunc(a.VMs, func(a, b VMStatus) int { return cmp.Or(cmp.Compare(a.Action, b.Action), a.Began.Compare(b.Began)) })
	for _, build := range i.Builds() {
		if build.State == snapshotter.Queued {
			a.Queued = append(a.Queued, build)
		}
	}
	return a
}

func statusOf(seen pool.Sighting[*vm], calls []ongoing) VMStatus {
	status := VMStatus{
		Action: seen.Claim.Action, Namespace: seen.Claim.Namespace, State: string(seen.State), Retired: seen.Retired, Trainee: seen.Trainee,
		Began: seen.Born, ReservedBytes: seen.ChargedBytes, Activations: []Received{},
	}
	var guest guestSandbox
	if seen.State != pool.Starting {
		guest = seen.Machine.guestSandbox
	}
	for _, c := range calls {
		status.Activations, guest = append(status.Activations, Received{c.id, c.received}), cmp.Or(guest, c.guest)
	}
	if guest != nil {
		status.ID, status.MemoryBytes = guest.ID(), guest.PrivateBytes()
	}
	return status
}

// Builds is the snapshotter's.
func (i *Invoker) Builds() []snapshotter.Status { return i.config.Snapshots.Builds() }
