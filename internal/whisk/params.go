package whisk

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// ErrNotObject is ParseObject's answer to JSON of another type. The words are OpenWhisk's.
var ErrNotObject = errors.New("JSON object expected")

// ParseObject splits a JSON object into its members, in the order written. Actions can see that order.
func ParseObject(text []byte) (KeyValues, error) {
	if !json.Valid(text) {
		return nil, json.Unmarshal(text, new(json.RawMessage))
	}
	if bytes.TrimSpace(text)[0] != '{' {
		return nil, ErrNotObject
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, err := decoder.Token()
	members := KeyValues{}
	for err == nil && decoder.More() {
		var key json.Token
		if key, err = decoder.Token(); err == nil {
			members = append(members, KeyValue{Key: key.(string)})
			err = decoder.Decode(&members[len(members)-1].Value)
		}
	}
	return members, err
}

// Object joins the entries into a JSON object. A key that is repeated keeps its first place and takes its last value.
func (kv KeyValues) Object() json.RawMessage {
	values := make(map[string]json.RawMessage, len(kv))
	for _, entry := range kv {
		values[entry.Key] = entry.Value
	}
	text := []byte{'{'}
	for _, entry := range kv {
		value, unwritten := values[entry.Key]
		if !unwritten {
			continue
		}
		delete(values, entry.Key)
		if len(text) > 1 {
			text = append(text, ',')
		}
		if value == nil {
			value = json.RawMessage("null")
		}
		key, _ := Marshal(entry.Key) // Every string can be encoded.
		text = append(append(append(text, key...), ':'), value...)
	}
	return append(text, '}')
}

// Merge joins lists into one that is not nil. A key keeps its first place and takes its last entry.
func Merge(lists ...KeyValues) KeyValues {
	merged, places := KeyValues{}, map[string]int{}
	for _, entry := range slices.Concat(lists...) {
		if at, known := places[entry.Key]; known {
			merged[at] = entry
		} else {
			places[entry.Key] = len(merged)
			merged = append(merged, entry)
		}
	}
	return merged
}

// InitKeys lists the keys of the init parameters.
func (kv KeyValues) InitKeys() []string {
	var keys []string
	for _, entry := range kv {
		if entry.Init {
			keys = append(keys, entry.Key)
		}
	}
	return keys
}

// Size counts keys and values, as OpenWhisk's limit does.
func (kv KeyValues) Size() (bytes int) {
	for _, entry := range kv {
		bytes += len(entry.Key) + len(entry.Value)
	}
	return bytes
}
