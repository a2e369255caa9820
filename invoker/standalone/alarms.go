package standalone

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/alarm"
	"fireworks/invoker/standalone/store"
)

const (
	// mostLate is how long after its time an alarm may still fire.
	mostLate = time.Minute
	// A firing that the quota or the disk does not allow is tried again after this.
	alarmRetry = 2 * time.Second
)

// startAlarms takes up the stored alarms, and fires them until the server stops. A time that passed while it was
// stopped is late like any other, so a quick restart loses no firing.
func (s *Server) startAlarms() error {
	var stored map[string]*alarm.Alarm
	if err := s.store.View(func(tx store.Tx) (err error) { stored, err = store.Alarms[alarm.Alarm](tx); return err }); err != nil {
		return fmt.Errorf("read the alarms: %w", err)
	}
	for key, a := range stored {
		trigger, err := parseName(key)
		switch {
		case err != nil:
			return fmt.Errorf("read the alarm of %q: %w", key, err)
		case a.DeletesTrigger():
			s.deleteFired(trigger) // The last process ended between the firing and this.
		default:
			s.reminders.add(trigger, a.Due)
		}
	}
	s.ringing.Go(func() {
		for due := s.reminders.wait(s.ctx); due != nil; due = s.reminders.wait(s.ctx) {
			s.ring(due)
		}
	})
	return nil
}

// ring fires those of the triggers whose alarms are due. Each firing is on the disk before it happens, so
// a crash can lose one and cannot repeat one.
func (s *Server) ring(triggers []name) {
	firing, next := map[name]alarm.Alarm{}, map[name]int64{}
	err := s.store.Update(func(tx store.Tx) error {
		now := time.Now().UnixMilli()
		for _, trigger := range triggers {
			var a alarm.Alarm
			if err := tx.Alarm(trigger.String(), &a); missing(err) {
				continue
			} else if err != nil {
				return err
			}
			if s.advance(trigger, &a, now) {
				firing[trigger] = a
			}
			if next[trigger] = a.Due; a.IsDue(now) {
				next[trigger] = now + alarmRetry.Milliseconds()
			}
			if err := tx.PutAlarm(trigger.String(), a, nil); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		s.config.Log.Error("could not fire alarms", "alarms", len(triggers), "error", err)
		for _, trigger := range triggers {
			s.reminders.add(trigger, time.Now().Add(alarmRetry).UnixMilli())
		}
		return
	}
	for trigger, at := range next {
		s.reminders.add(trigger, at)
	}
	for trigger, a := range firing {
		s.working.Go(func() {
			if err := s.fireAlarm(trigger); err != nil && !missing(err) {
				s.config.Log.Error("an alarm could not fire its trigger", "trigger", trigger, "error", err)
			}
			if a.DeletesTrigger() {
				s.deleteFired(trigger)
			}
		})
	}
}

// advance brings an alarm up to now, and reports whether it fires. One that may not fire yet stays due.
func (s *Server) advance(trigger name, a *alarm.Alarm, now int64) bool {
	if due := a.Due; a.Skip(now-mostLate.Milliseconds(), now) {
		s.config.Log.Warn("an alarm has missed its time", "trigger", trigger, "due", alarm.ISO(due))
	}
	if !a.IsDue(now) || s.store.Admits() != nil || s.throttle.fire(trigger.Path) != nil {
		return false
	}
	a.Fire(now)
	return true
}

// fireAlarm acts with the key that the namespace has now, so an alarm outlives a renewal.
func (s *Server) fireAlarm(trigger name) error {
	key, err := s.keys.Key(trigger.Path)
	if err != nil {
		return err
	}
	o := origin{user: user{trigger.Path, key}, transaction: whisk.NewID(), received: time.Now()}
	var payload json.RawMessage
	if err := s.store.View(func(tx store.Tx) error { payload, err = tx.AlarmPayload(trigger.String()); return err }); err != nil {
		return err
	}
	doc, leave, err := s.loadTrigger(trigger, int64(len(payload)))
	if err != nil {
		return err
	}
	defer leave()
	params, err := whisk.ParseObject(payload)
	if err == nil {
		_, err = s.fire(o, doc, params, map[string]string{})
	}
	return err
}

// deleteFired carries out deleteAfterFire, unless the alarm has been set again meanwhile.
func (s *Server) deleteFired(trigger name) {
	if err := s.store.Update(func(tx store.Tx) error {
		var a alarm.Alarm
		var doc triggerDoc
		err := cmp.Or(tx.Alarm(trigger.String(), &a), tx.Get(store.Triggers, trigger.String(), &doc))
		if err != nil || !a.DeletesTrigger() {
			return err
		}
		if a.DeletesRules() {
			for rule := range doc.Rules {
				err = cmp.Or(err, tx.Delete(store.Rules, rule))
			}
		}
		return cmp.Or(err, doc.delete(tx))
	}); err != nil && !missing(err) {
		s.config.Log.Error("could not delete a trigger after its alarm", "trigger", trigger, "error", err)
	}
}
