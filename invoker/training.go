package invoker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"fireworks/invoker/pool"
	"fireworks/snapshotter"
)

const (
	// lookAgain spaces the looks at an action that has needed no trainee, or has found no room for one.
	lookAgain = 5 * time.Second
	// A training that has left nothing is tried again after this, then after four times as long, and so on.
	firstRetrain, lastRetrain = 15 * time.Second, time.Hour
	// A snapshot that was saved before its times had levelled off is replaced once there have been this many times its calls.
	outgrowFactor = 4
)

var errTraineeEnded = errors.New("the trainee ended before it was saved")

// trainings has the state of each action and caller that asks for a warmed snapshot, by key.
type trainings struct {
	working sync.WaitGroup

	mu    sync.Mutex
	byKey map[string]*training
}

type training struct {
	underWay  bool
	notBefore time.Time
	// calls counts activations since the last warmed snapshot, and fruitless the trainings that have left none.
	calls, fruitless int
	// steady is closed unless a trainee is being started or saved.
	steady chan struct{}
}

// begin counts an activation, and returns the state if a training may begin.
func (ts *trainings) begin(key string) *training {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byKey[key]
	if t == nil {
		if ts.byKey == nil {
			ts.byKey = map[string]*training{}
		}
		maps.DeleteFunc(ts.byKey, func(_ string, t *training) bool { return !t.underWay && time.Since(t.notBefore) > 2*lastRetrain })
		t = &training{}
		ts.byKey[key] = t
	}
	if t.calls++; t.underWay || time.Now().Before(t.notBefore) {
		return nil
	}
	t.underWay, t.steady = true, make(chan struct{})
	return t
}

func (ts *trainings) change(do func()) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	do()
}

func (ts *trainings) finish(t *training, err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	wait := lookAgain
	if err == nil {
		t.calls, t.fruitless = 0, 0
	} else if !errors.Is(err, snapshotter.ErrNotDue) {
		wait = min(firstRetrain<<min(2*t.fruitless, 16), lastRetrain)
		t.fruitless++
	}
	t.underWay, t.notBefore = false, time.Now().Add(wait)
	close(t.steady)
}

// allowAtOnce is for a key whose clean snapshot is new.
func (ts *trainings) allowAtOnce(key string) {
	ts.change(func() {
		if t := ts.byKey[key]; t != nil {
			t.notBefore, t.fruitless = time.Now(), 0
		}
	})
}

// settle waits for the trainees that are being started or saved.
func (ts *trainings) settle() {
	var all []chan struct{}
	ts.change(func() {
		for _, t := range ts.byKey {
			all = append(all, t.steady)
		}
	})
	for _, steady := range all {
		<-steady
	}
}

// considerTraining follows each activation of an action with fireworks-warmup traffic.
func (i *Invoker) considerTraining(j *job) {
	state := i.trainings.begin(j.key)
	if state == nil {
		return
	}
	// It must not keep the activation's parameters.
	spec, claim := j.spec, j.claim()
	i.trainings.working.Go(func() {
		err := i.train(spec, claim, state)
		if err != nil && !errors.Is(err, snapshotter.ErrNotDue) && i.life.Err() == nil && i.config.Snapshots.IsCurrent(spec) {
			// The action's own words may quote its parameters.
			if _, actions := errors.AsType[*snapshotter.LoadError](err); actions {
				err = errors.New("the action did not load")
			}
			i.config.Log.Info("made no warmed snapshot", "action", spec.Action, "error", err)
		}
		i.trainings.finish(state, err)
	})
}

// train starts a trainee, lets it serve, and makes a snapshot of it. No caller waits for any of that.
func (i *Invoker) train(spec *snapshotter.Spec, claim pool.Claim, state *training) (err error) {
	t, err := i.config.Snapshots.BeginTraining(i.life, spec, func(present snapshotter.Warmth) (outgrown bool) {
		i.trainings.change(func() { outgrown = !present.Levelled && state.calls >= outgrowFactor*present.Calls })
		return outgrown
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	c := newCourse(t.Clean.JIT)
	trainee, err := i.startTrainee(t, claim, c)
	if trainee != nil {
		defer trainee.End()
	}
	if err != nil {
		return err
	}

	i.trainings.change(func() { close(state.steady) })
	err = i.awaitWarmth(c, trainee, t.ToBeat)
	i.trainings.change(func() { state.steady = make(chan struct{}) })
	if err != nil {
		return err
	}

	saved := errTraineeEnded
	trainee.Save(func(ctx context.Context, v *vm) error {
		warmth, _ := c.progress()
		saved = t.Save(ctx, v, warmth)
		return saved
	})
	select {
	case <-trainee.Gone():
	case <-i.life.Done():
		return i.life.Err()
	}
	if saved != nil {
		return saved
	}
	info, err := t.Publish(i.life)
	if err == nil {
		i.pool.RetireStandbys(claim.Key)
		i.config.Log.Info("made a warmed snapshot", "action", spec.Action, "calls", info.Traffic.Calls, "declined", info.Declined != "")
	}
	return err
}

func (i *Invoker) startTrainee(t *snapshotter.Training, claim pool.Claim, c *course) (trainee *pool.Trainee[*vm], err error) {
	err = t.InTurn(i.life, func(turn context.Context) error {
		loaded := errTraineeEnded
		trainee = i.pool.AddTrainee(claim, func(ctx context.Context, v *vm) (pool.Origin, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(turn, cancel)()
			v.snapshot, v.course = t.Base, c
			if v.guestSandbox, loaded = i.newSandbox(ctx, t.Guest); loaded == nil {
				loaded = t.Load(ctx, v)
			}
			c.last = time.Now()
			return pool.Origin{Snapshot: t.Base.Dir, Generation: t.Clean.Generation}, loaded
		})
		if trainee == nil {
			return snapshotter.ErrNotDue
		}
		return cmp.Or(turn.Err(), loaded)
	})
	return trainee, err
}

// awaitWarmth returns when the trainee's times have levelled off, or when its calls have stopped after more than toBeat.
func (i *Invoker) awaitWarmth(c *course, trainee *pool.Trainee[*vm], toBeat int) error {
	for {
		var paused <-chan time.Time
		if warmth, pause := c.progress(); warmth.Levelled {
			return nil
		} else if warmth.Calls > toBeat {
			paused = time.After(min(pause, i.config.Pool.Grace+i.config.Pool.IdleTimeout/2))
		}
		select {
		case <-c.called:
		case <-paused:
			return nil
		case <-trainee.Gone():
			return errTraineeEnded
		case <-i.life.Done():
			return i.life.Err()
		}
	}
}

// IsWarmed reports whether a new VM for such a request would start from a warmed snapshot.
func (i *Invoker) IsWarmed(request Request) bool {
	j, err := i.newJob(request)
	if err != nil || i.findImage(i.life, j, imageLookUpTime) != nil {
		return false
	}
	v := &vm{}
	defer v.TearDown()
	i.findSnapshot(j.spec, v)
	return v.isWarmed()
}
