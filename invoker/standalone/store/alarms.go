package store

import (
	"cmp"
	"encoding/json"
	"slices"

	"fireworks/internal/whisk"
)

// These optional buckets go by a trigger's full name. A payload is apart from its alarm, which is written again at each firing.
var (
	bucketAlarms   = []byte("alarms")
	bucketPayloads = []byte("alarm-payloads")
)

// Alarm decodes a trigger's into doc.
func (t Tx) Alarm(trigger string, doc any) error { return t.decodeOptional(bucketAlarms, trigger, doc) }

// AlarmPayload returns what the alarm fires its trigger with.
func (t Tx) AlarmPayload(trigger string) (json.RawMessage, error) {
	text, err := t.getOptional(bucketPayloads, trigger)
	return slices.Clone(text), err
}

// PutAlarm stores a trigger's. A nil payload keeps the one that it has.
func (t Tx) PutAlarm(trigger string, doc any, payload json.RawMessage) error {
	text, err := whisk.Marshal(doc)
	if err == nil && payload != nil {
		err = t.putOptional(bucketPayloads, trigger, payload)
	}
	return cmp.Or(err, t.putOptional(bucketAlarms, trigger, text))
}

// DeleteAlarm removes a trigger's, if it has one.
func (t Tx) DeleteAlarm(trigger string) error {
	return cmp.Or(t.deleteOptional(bucketAlarms, trigger), t.deleteOptional(bucketPayloads, trigger))
}

// Alarms returns them all, by their triggers' full names.
func Alarms[T any](t Tx) (map[string]*T, error) {
	docs, bucket := map[string]*T{}, t.optional(bucketAlarms)
	if bucket == nil {
		return docs, nil
	}
	err := bucket.ForEach(func(trigger, text []byte) error {
		docs[string(trigger)] = new(T)
		return json.Unmarshal(text, docs[string(trigger)])
	})
	return docs, err
}
