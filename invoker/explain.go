package invoker

import (
	"context"
	"errors"
	"strings"
	"time"

	"fireworks/internal/wire"
	"fireworks/oci"
	"fireworks/snapshotter"
)

// NoSnapshot is the state of an action for which none is due. It is no state of the snapshotter's.
const NoSnapshot snapshotter.State = "none"

// ErrChanged says that the action has changed since the request was read.
var ErrChanged = errors.New("the action has just changed")

// An Explanation is what the invoker knows of one action, as one namespace calls it.
type Explanation struct {
	snapshotter.Status
	Version string `json:"version"`
	// Snapshot is set if the state is ready. Remake is the attempt to make a better one, if it is under way or was in vain.
	Snapshot *Contents           `json:"snapshot,omitempty"`
	Remake   *snapshotter.Status `json:"remake,omitempty"`
	Warnings []string            `json:"warnings"`
	// Calls are those of all namespaces.
	Calls []PastCall `json:"calls"`
	// Next is what the action's owner can do.
	Next string `json:"next"`
}

// Contents are what a snapshot holds.
type Contents struct {
	DiskBytes int64    `json:"diskBytes"`
	Compiled  []string `json:"compiled"`
	wire.Notes
	// WarmedBy counts the calls that it has served, with fireworks-warmup traffic. NotWarmed is why there is no such snapshot.
	WarmedBy  int    `json:"warmedBy,omitempty"`
	NotWarmed string `json:"notWarmed,omitempty"`
}

// Explain says where the snapshot for such a request stands, and orders it if nothing is known of it. With wait it first
// does as Prepare, which also tries a failed load again.
func (i *Invoker) Explain(ctx context.Context, request Request, wait bool) (Explanation, error) {
	action := request.Action
	e := Explanation{
		Status:  snapshotter.Status{Action: action.FullName(), Namespace: request.Namespace, Kind: action.Kind},
		Version: action.Version, Warnings: append([]string{}, UnknownAnnotations(action.Annotations)...),
	}
	j, err := i.newJob(request)
	if err != nil {
		e.refuse(err.Error())
	} else if err := i.explainSnapshot(ctx, j, wait, &e); err != nil {
		return e, err
	}
	e.Calls = i.history.of(e.Action)
	e.Next = e.advice(j)
	return e, nil
}

// refuse is for an action that cannot be run as it is set up.
func (e *Explanation) refuse(why string) {
	e.Fail(snapshotter.Diagnosis{Stage: snapshotter.OfSettings, Error: why})
}

func (i *Invoker) explainSnapshot(ctx context.Context, j *job, wait bool, e *Explanation) error {
	e.Kind = j.spec.Kind.Name
	snapshots, patience := i.config.Snapshots, imageLookUpTime
	if wait {
		patience = pullTime
	}
	err := i.findImage(ctx, j, patience)
	if failure, ok := errors.AsType[*oci.PullError](err); ok && failure.Pending {
		e.State, e.Reason = snapshotter.Queued, "its image is being pulled"
		return nil
	} else if ok {
		e.refuse(failure.Error())
		return nil
	} else if err != nil {
		return err
	}
	var standing snapshotter.Standing
	switch {
	case !j.snapshots:
		e.State, e.Reason = NoSnapshot, j.whyCold
		return nil
	case j.wantsKey() && j.APIKey == "":
		e.State, e.Reason = NoSnapshot, "it loads with its caller's API key, which only a call brings"
		standing = snapshots.LastStanding(j.spec)
	default:
		if wait {
			_ = snapshots.Await(ctx, j.spec) // The standing has the outcome.
		}
		if standing = snapshots.Standing(j.spec); standing.Stored == nil && (standing.Attempt == nil || standing.Attempt.State == snapshotter.Declined) {
			snapshots.Order(j.spec)
			standing = snapshots.Standing(j.spec)
		}
		if standing.Stored == nil && standing.Attempt == nil || !snapshots.IsCurrent(j.spec) {
			return ErrChanged
		}
	}
	i.explainStanding(j, standing, e)
	return nil
}

func (i *Invoker) explainStanding(j *job, standing snapshotter.Standing, e *Explanation) {
	stored, attempt := standing.Stored, standing.Attempt
	if stored == nil {
		if attempt != nil {
			e.Status = *attempt
		}
		return
	}
	redact := j.spec.Redactor().Replace
	e.State, e.Since, e.Reason = stored.State(), time.Unix(0, stored.Generation), redact(stored.Declined)
	if attempt != nil && (attempt.State != snapshotter.Declined || e.State == snapshotter.Ready) {
		e.Remake, attempt.Reason = attempt, redact(attempt.Reason)
	}
	if why := i.deaths.whySetAside(stored.Dir, time.Now()); why != "" {
		e.State, e.Reason = snapshotter.Declined, redact(why)
	}
	if e.State != snapshotter.Ready {
		return
	}
	if stored.Unstarted {
		e.Reason = strings.TrimSuffix("each VM starts the image's server itself: "+redact(stored.WhyUnstarted), ": ")
	}
	e.Snapshot = &Contents{DiskBytes: stored.DiskBytes, Compiled: append([]string{}, stored.JIT...), Notes: stored.Notes()}
	if warmed := standing.Warmed; warmed != nil && warmed.Declined != "" {
		e.Snapshot.NotWarmed = redact(warmed.Declined)
	} else if warmed != nil {
		e.Snapshot.WarmedBy = warmed.Traffic.Calls
	}
	for _, omissions := range [][]wire.Omission{e.Snapshot.NotCompiled, e.Snapshot.NotPreloaded} {
		for at := range omissions {
			omissions[at].Reason = redact(omissions[at].Reason)
		}
	}
}
