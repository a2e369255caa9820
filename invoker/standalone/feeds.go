package standalone

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/alarm"
	"fireworks/invoker/standalone/store"
)

// runFeed is an activation of one of /whisk.system/alarms. It acts for the caller, so it has no use for the parameter
// authKey, and keeps no key.
func (s *Server) runFeed(st *step) *whisk.Activation {
	a := st.newActionRecord()
	params, _ := whisk.ParseObject(st.input) // An array gives none.
	asked := alarm.Call{Params: slices.Concat(st.target.Parameters, params), Now: time.Now().UnixMilli()}
	if event := feedEvents[asked.Text("lifecycleEvent")]; event == nil {
		a.Response = whisk.Failure(whisk.ApplicationError, "unsupported lifecycleEvent")
	} else if result, err := s.handleFeedEvent(event, st.namespace, asked); err == nil {
		a.Response = whisk.Response{Result: result, Size: len(result)}
	} else if refused := s.explain(err, st.transaction); refused.status >= http.StatusInternalServerError {
		a.Response = refused.response()
	} else {
		// OpenWhisk's feeds pass on the error of a web action, within their own.
		a.Response = whisk.Failure(whisk.ApplicationError, object{"error": refused.text})
	}
	a.End = max(a.Start, time.Now().UnixMilli())
	a.Duration, a.Annotations = a.End-a.Start, a.Annotations.With("timeout", false).With("limits", st.target.Limits)
	return a
}

type feedEvent func(s *Server, trigger name, asked alarm.Call) (object, error)

var feedEvents = map[string]feedEvent{
	"CREATE": func(s *Server, trigger name, asked alarm.Call) (object, error) {
		return s.setAlarm(trigger, asked, true)
	},
	"UPDATE": func(s *Server, trigger name, asked alarm.Call) (object, error) {
		return s.setAlarm(trigger, asked, false)
	},
	"READ":   (*Server).readAlarm,
	"DELETE": (*Server).deleteAlarm,
}

// handleFeedEvent takes the trigger to be the caller's, whatever namespace its name has. So does OpenWhisk's package.
func (s *Server) handleFeedEvent(event feedEvent, caller string, asked alarm.Call) (json.RawMessage, error) {
	trigger := asked.Text("triggerName")
	if path, full := strings.CutPrefix(trigger, "/"); full {
		_, trigger, _ = strings.Cut(path, "/")
	}
	if trigger == "" {
		return nil, badRequest("no trigger name parameter was provided")
	} else if err := checkName(trigger); err != nil {
		return nil, err
	}
	result, err := event(s, name{caller, trigger}, asked)
	if err != nil {
		return nil, err
	}
	return whisk.Marshal(result)
}

var errNoTrigger = badRequest("Trigger authentication request failed.")

func noAlarm(trigger name) error {
	return badRequest("could not find trigger /%s in the database", trigger)
}

// alarmOf returns an empty alarm for a trigger that has none.
func alarmOf(tx store.Tx, trigger name) (a alarm.Alarm, found bool, err error) {
	if err := tx.Get(store.Triggers, trigger.String(), &struct{}{}); missing(err) {
		return a, false, errNoTrigger
	} else if err != nil {
		return a, false, err
	}
	if err = tx.Alarm(trigger.String(), &a); missing(err) {
		return a, false, nil
	}
	return a, true, err
}

func (s *Server) setAlarm(trigger name, asked alarm.Call, creating bool) (object, error) {
	var a alarm.Alarm
	if err := s.store.Update(func(tx store.Tx) error {
		old, found, err := alarmOf(tx, trigger)
		switch {
		case err != nil:
			return err
		case creating:
			a, err = asked.Create(old)
		case found:
			a, err = asked.Update(old)
		default:
			return noAlarm(trigger)
		}
		payload, payloadErr := asked.Payload(creating)
		if err := cmp.Or(err, payloadErr); err != nil {
			return badRequest("%v", err)
		}
		return tx.PutAlarm(trigger.String(), a, payload)
	}); err != nil {
		return nil, err
	}
	s.reminders.add(trigger, a.Due)
	return asked.Confirm(&a), nil
}

func (s *Server) readAlarm(trigger name, _ alarm.Call) (answer object, err error) {
	err = s.store.View(func(tx store.Tx) error {
		a, found, err := alarmOf(tx, trigger)
		if !found {
			return cmp.Or(err, noAlarm(trigger))
		}
		payload, payloadErr := tx.AlarmPayload(trigger.String())
		answer = a.Describe(trigger.Path, trigger.Name, payload)
		return cmp.Or(err, payloadErr)
	})
	return answer, err
}

func (s *Server) deleteAlarm(trigger name, _ alarm.Call) (object, error) {
	return object{"status": "success"}, s.store.Update(func(tx store.Tx) error {
		if _, found, err := alarmOf(tx, trigger); errors.Is(err, errNoTrigger) {
			return nil // The alarm has gone with its trigger.
		} else if !found {
			return cmp.Or(err, noAlarm(trigger))
		}
		return tx.DeleteAlarm(trigger.String())
	})
}
