// Package invoker turns an activation into a result. It owns the way from a lease to a record and the action's limits, and
// does not know which front end called.
package invoker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker/pool"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
	passer "fireworks/param-passer"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

// A Passer gets the payload of a VM's first activation on its way.
type Passer interface {
	Pass(slot *netsetup.Slot, vm string, payload []byte) (passer.Delivery, error)
}

// PoolConfig bounds the VMs.
type PoolConfig = pool.Config

// Config is what an Invoker works with.
type Config struct {
	Sandboxes *sandbox.Host
	Snapshots *snapshotter.Snapshotter
	Passer    Passer
	Pulled    Pulled
	Kinds     kinds.Table
	// APIHost is the URL at which guests reach the API, if there is one.
	APIHost string
	Pool    PoolConfig
	// MaxPayload is the most that a result may have, in bytes. With 0 it is OpenWhisk's usual limit.
	MaxPayload int
	// MaxCPUs is the most that fireworks-cpus may ask for. One is always allowed.
	MaxCPUs int
	// HasController is set where somebody waits for each activation, and gives up in the end.
	HasController bool
	// QueuesLikeController has an activation wait for memory as long as a controller would, and not for Pool.QueueTimeout.
	QueuesLikeController bool
	// ProfileOnly stores what activations show about hot functions, and leaves remaking the snapshot to a later process.
	ProfileOnly bool
	Log         *slog.Logger
}

// An Invoker runs activations.
type Invoker struct {
	config     Config
	pool       *pool.Pool[*vm]
	newSandbox func(context.Context, microvm.Purpose) (guestSandbox, error)
	spares     *sandbox.Spares[guestSandbox]
	metrics    metrics
	deaths     deaths
	chains     chains
	trainings  trainings
	trials     trials
	underWay   underWay
	history    history
	// life ends with Close. lookingAhead counts the goroutines that restore later steps.
	life         context.Context
	end          context.CancelFunc
	lookingAhead sync.WaitGroup
	// chainsUnderWay is how many of those there are.
	chainsUnderWay atomic.Int32
	// checkedImages has a *sync.Once for each oci.Request for the image of a kind.
	checkedImages sync.Map
}

// New takes over the snapshotter's Published.
func New(config Config) *Invoker {
	return newInvoker(config, func(ctx context.Context, purpose microvm.Purpose) (guestSandbox, error) {
		made, err := config.Sandboxes.New(ctx, purpose)
		if err != nil {
			return nil, err
		}
		return made, nil
	})
}

func newInvoker(config Config, newSandbox func(context.Context, microvm.Purpose) (guestSandbox, error)) *Invoker {
	// Some slots are left for VMs that make snapshots.
	const otherSlots = 256
	i := &Invoker{config: config, newSandbox: newSandbox, metrics: newMetrics(), chains: newChains(), history: history{byAction: map[string][]PastCall{}}}
	i.life, i.end = context.WithCancel(context.Background())
	i.spares = sandbox.KeepSpares(config.Pool.Spares, i.newSpare, config.Log)
	i.pool = pool.New(config.Pool, pool.Host[*vm]{
		NewMachine: func() *vm { return &vm{awaited: make(chan struct{}, 1), log: config.Log} },
		Slots:      netsetup.SlotsPerInstance - otherSlots - config.Pool.Spares, OverDisk: config.Snapshots.MergedOverBudget,
	})
	config.Snapshots.Published = func(key string, info snapshotter.Info, beatsHot bool) {
		i.trainings.allowAtOnce(key)
		if i.pool.RetireTrainee(key); beatsHot {
			i.pool.Supersede(key, info.Generation)
		}
	}
	return i
}

func (i *Invoker) newSpare(ctx context.Context) (guestSandbox, error) {
	return i.newSandbox(ctx, microvm.AnyClone{})
}

// LimitsThatFit is the sum of memory limits that fits a pool's budget, however it is split between actions. It leaves
// room for one more small VM, so that a full invoker can still test itself.
func LimitsThatFit(budgetBytes int64) int64 {
	const smallestLimit = 128 << 20
	return max(1, budgetBytes/(smallestLimit+snapshotter.VMOverhead)-1) * smallestLimit
}

// Invoke runs one activation, at most once, and always returns its record.
func (i *Invoker) Invoke(ctx context.Context, request Request) *whisk.Activation {
	return i.invoke(ctx, request, i.fromSnapshot)
}

// InvokeBooted runs the activation in a VM that is booted for it, for comparison with a restore.
func (i *Invoker) InvokeBooted(ctx context.Context, request Request) *whisk.Activation {
	action := *request.Action
	// A booted VM has no warm-up, and one by traffic would be refused without reuse.
	action.Annotations = action.Annotations.With("fireworks-reuse", false).With(warmupAnnotation, []any{})
	request.Action = &action
	return i.invoke(ctx, request, i.fromBoot)
}

// Close ends every VM. No activation may be under way, here or in the next two.
func (i *Invoker) Close() error {
	i.end()
	i.lookingAhead.Wait()
	i.trainings.working.Wait()
	i.pool.Empty()
	return i.spares.Close()
}

// Settle waits for what the invoker does between activations.
func (i *Invoker) Settle() error {
	i.lookingAhead.Wait()
	i.trainings.settle()
	i.pool.Settle()
	i.config.Snapshots.AwaitMerges()
	return i.spares.Fill(context.Background())
}

// EndVMs makes the next activations start anew, and waits for the teardown.
func (i *Invoker) EndVMs() error {
	err := i.Settle()
	i.pool.Empty()
	return err
}

// errStartAgain means that none of the activation ran, and that another VM may do better.
var errStartAgain = errors.New("the VM was not fit for use")
