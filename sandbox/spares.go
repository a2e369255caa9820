package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"sync"
)

// A Spare is a sandbox that has no guest yet.
type Spare interface {
	Exited() <-chan struct{}
	Explain(error) error
	Close() error
}

// Spares keeps sandboxes ready for a snapshot, so that a start waits for neither a slot nor a hypervisor's process. Each
// serves one VM: a slot is never used again, and so carries nothing over.
type Spares[S Spare] struct {
	create func(context.Context) (S, error)
	log    *slog.Logger

	ready  chan S
	wanted chan struct{}
	// filling is held while sandboxes are added to ready, so that there is room for each.
	filling sync.Mutex

	stop    context.CancelFunc
	working sync.WaitGroup
}

// KeepSpares starts making that many. With none, every sandbox is made on demand.
func KeepSpares[S Spare](count int, create func(context.Context) (S, error), log *slog.Logger) *Spares[S] {
	ctx, stop := context.WithCancel(context.Background())
	s := &Spares[S]{create: create, log: log, ready: make(chan S, count), wanted: make(chan struct{}, 1), stop: stop}
	s.working.Go(func() {
		for {
			if err := s.Fill(ctx); err != nil && ctx.Err() == nil {
				log.Error("could not make a spare sandbox", "error", err)
			}
			select {
			case <-s.wanted:
			case <-ctx.Done():
				return
			}
		}
	})
	return s
}

// Take returns a sandbox for a snapshot, and makes it if none is ready. Replacing it would slow its start, so that is
// left to Refill until half are gone.
func (s *Spares[S]) Take(ctx context.Context) (S, error) {
	for {
		select {
		case sb := <-s.ready:
			if len(s.ready) < cap(s.ready)/2 {
				s.Refill()
			}
			select {
			case <-sb.Exited():
				s.working.Go(func() {
					s.log.Warn("a spare hypervisor has ended", "error", sb.Explain(errors.Join(ErrLost, sb.Close())))
				})
			default:
				return sb, nil
			}
		default:
			return s.create(ctx)
		}
	}
}

// Ready counts them.
func (s *Spares[S]) Ready() int { return len(s.ready) }

// Refill has those that were taken replaced in the background.
func (s *Spares[S]) Refill() {
	select {
	case s.wanted <- struct{}{}:
	default:
	}
}

// Fill returns when all are ready.
func (s *Spares[S]) Fill(ctx context.Context) error {
	s.filling.Lock()
	defer s.filling.Unlock()
	for len(s.ready) < cap(s.ready) {
		sb, err := s.create(ctx)
		if err != nil {
			return err
		}
		s.ready <- sb
	}
	return nil
}

// Close removes them. Nothing else may be called meanwhile.
func (s *Spares[S]) Close() (err error) {
	s.stop()
	s.working.Wait()
	for len(s.ready) > 0 {
		err = errors.Join(err, (<-s.ready).Close())
	}
	return err
}
