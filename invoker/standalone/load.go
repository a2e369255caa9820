package standalone

import (
	"context"
	"runtime"
	"slices"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

// largeCode takes much longer to decode than the heap takes to collect.
const largeCode = 16 << 20

// load returns the action that a name leads to, ready for a call.
func (s *Server) load(n name) (*target, error) {
	t, err := s.loadOnce(s.ctx, n)
	if err == nil && !t.isSequence() {
		s.memory.code.keep(t.code)
	}
	return t, err
}

// loadOnce is load for an action that may never be called: its code stays in memory only as long as the result.
func (s *Server) loadOnce(ctx context.Context, n name) (t *target, err error) {
	epoch := s.config.Invoker.Epoch()
	defer func() {
		if err == nil {
			t.epoch = epoch
		}
	}()
	t, err = s.find(n)
	if err != nil || t.isSequence() || t.code != nil {
		return t, err
	}
	// No transaction is open during these waits, so the action is read again after them.
	d := s.deployment(t.name())
	d.decoding.Lock()
	defer d.decoding.Unlock()
	leave, err := s.memory.decodes.pass(ctx, n.namespace(), t.codeSize)
	if err != nil {
		return nil, err
	}
	defer leave()
	// The code that the cache has pushed out would otherwise pile up to as much again as it holds.
	if t.codeSize > largeCode {
		runtime.GC()
	}
	err = s.store.View(func(tx store.Tx) error {
		if t, err = s.findIn(tx, n); err != nil || t.isSequence() || t.code != nil {
			return err
		}
		revision, text := tx.Code(t.name().String())
		var content []byte
		if t.Exec.binary() {
			content, _ = fromBase64(text)
		} else {
			content = slices.Clone(text)
		}
		t.code = &decodedCode{t.name(), revision, whisk.NewCode(content, t.Exec.binary())}
		s.memory.code.share(t.code)
		return nil
	})
	return t, err
}

// find returns the action that a name leads to, with its code only if that is in memory.
func (s *Server) find(n name) (t *target, err error) {
	err = s.store.View(func(tx store.Tx) error { t, err = s.findIn(tx, n); return err })
	return t, err
}

func (s *Server) findIn(tx store.Tx, n name) (*target, error) {
	t, err := resolveAction(tx, n)
	if err == nil && !t.isSequence() {
		revision, text := tx.Code(t.name().String())
		t.code, t.codeSize = s.memory.code.find(revision), int64(len(text))
	}
	return t, err
}
