package snapshotter

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"
)

// booted is when the guest's kernel and runtime chose the addresses that all of its clones share.
func (i Info) booted() time.Time { return time.Unix(0, cmp.Or(i.Base, i.Generation)) }

func (s *Snapshotter) expired(info Info) bool {
	return s.config.MaxAge > 0 && time.Since(info.booted()) > s.config.MaxAge
}

// Renew has a snapshot that a VM came from made again from a new boot, if it is too old, and reports whether that has
// been done. The old one serves meanwhile, so that age causes no cold start.
func (s *Snapshotter) Renew(spec *Spec, used *Snapshot) (replaced bool) {
	if !s.expired(used.Info) {
		return false
	}
	key, isBase := filepath.Base(filepath.Dir(used.Dir)), used.Action == ""
	if newest := s.store.newest(key); newest != nil {
		defer newest.Release()
		if newest.booted().After(used.booted()) {
			return true
		}
	}
	s.start("renewal of "+key, spec.Action, func(ctx context.Context) (err error) {
		// All of a base's snapshots expire at once, and must not queue ahead of a new action's.
		select {
		case s.renewing <- struct{}{}:
			defer func() { <-s.renewing }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if isBase {
			err = s.AwaitBase(ctx, spec)
		} else {
			err = s.refresh(spec, true).wait(ctx)
		}
		if err != nil {
			// Whatever its kind, it is not tried again at once.
			return errors.New("the snapshot was not renewed")
		}
		return nil
	})
	return false
}
