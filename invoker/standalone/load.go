package standalone

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"slices"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

// load returns the action that a name leads the calling namespace to, once there is room for a call of it with that many
// bytes of parameters. Its user must see to the result's leave.
func (s *Server) load(caller string, n name, input int64) (t *target, err error) {
	leave, err := s.memory.calls.passCall(s.ctx, caller, input, func() (whisk.KeyValues, error) {
		if t, err = s.loadOnce(s.ctx, caller, n); err != nil {
			return nil, err
		} else if t.isSequence() {
			err = s.checkComponents(caller, t.Exec.Components)
		}
		return t.Parameters, err
	}, func() { t = nil })
	if err != nil {
		return nil, err
	}
	if t.leave = leave; !t.isSequence() {
		s.memory.code.keep(t.code)
	}
	return t, nil
}

// loadOnce is load for an action that may never be called: its code stays in memory only as long as the result.
func (s *Server) loadOnce(ctx context.Context, caller string, n name) (t *target, err error) {
	epoch := s.config.Invoker.Epoch()
	defer func() {
		if err == nil {
			t.epoch = epoch
		}
	}()
	t, err = s.find(caller, n)
	if err != nil || t.isSequence() || t.code != nil {
		return t, err
	}
	// No transaction is open during these waits, so the action is read again after them.
	d, size := s.deployment(t.name()), t.codeSize
	t = nil
	d.decoding.Lock()
	defer d.decoding.Unlock()
	leave, err := s.memory.decodes.pass(ctx, caller, size)
	if err != nil {
		return nil, err
	}
	defer leave()
	err = s.store.View(func(tx store.Tx) error {
		if t, err = s.findIn(tx, caller, n); err != nil || t.isSequence() || t.code != nil {
			return err
		}
		stored := tx.Code(t.name().String())
		code, err := readCode(tx, stored, t.Exec.binary())
		if err != nil {
			return fmt.Errorf("read the code of %s: %w", t.name(), err)
		}
		code.Lossy = t.Exec.Lossy
		t.code = &decodedCode{t.name(), stored.Revision, code}
		s.memory.code.share(t.code)
		return nil
	})
	return t, err
}

func readCode(tx store.Tx, stored store.Code, binary bool) (whisk.Code, error) {
	if !stored.InFile() && !binary {
		return whisk.NewCode(slices.Clone(stored.Text), false), nil
	} else if !stored.InFile() {
		content, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(stored.Text))
		return whisk.NewCode(content, true), err
	}
	file, err := tx.OpenCode(stored)
	if err != nil {
		return whisk.Code{}, err
	}
	code, err := whisk.CodeIn(io.NewSectionReader(file, 0, stored.Size), binary)
	if err == nil && code.Digest != stored.Digest {
		err = fmt.Errorf("%s has changed since it was stored: upload the code again", file.Name())
	}
	return code, err
}

// find returns the action that a name leads to, with its code only if that is in memory.
func (s *Server) find(caller string, n name) (t *target, err error) {
	err = s.store.View(func(tx store.Tx) error { t, err = s.findIn(tx, caller, n); return err })
	return t, err
}

func (s *Server) findIn(tx store.Tx, caller string, n name) (*target, error) {
	t, err := resolveAction(tx, caller, n)
	if err == nil && !t.isSequence() && t.builtin == nil {
		stored := tx.Code(t.name().String())
		t.code, t.codeSize = s.memory.code.find(stored.Revision), int64(len(stored.Text))
	}
	return t, err
}
