package standalone

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

// An entity is what actions, packages, triggers and rules have in common.
type entity struct {
	Namespace   string          `json:"namespace"`
	Name        string          `json:"name"`
	Version     string          `json:"version"`
	Publish     bool            `json:"publish"`
	Updated     int64           `json:"updated"`
	Annotations whisk.KeyValues `json:"annotations"`
}

func (e *entity) common() *entity { return e }

func (e *entity) name() name { return name{e.Namespace, e.Name} }

// A document is a pointer to an entity as the API shows it and the database keeps it.
type document interface{ common() *entity }

// A change is what the bodies of all PUTs have in common. What a body leaves out stays as it is.
type change struct {
	Version     string
	Publish     *bool
	Annotations whisk.KeyValues
	Parameters  whisk.KeyValues

	// These come from the URL.
	target    name
	overwrite bool
}

func (ch *change) common() *change { return ch }

// maxChange has room for the most parameters and annotations, with JSON's punctuation.
func (c *call) maxChange() int64 { return 6*whisk.MaxPayload + 2*c.config.MaxPayload }

// readChange decodes a PUT, and checks all of its common part that needs no database.
func (c *call) readChange(receive func() (body, error), into interface{ common() *change }) (err error) {
	ch := into.common()
	if ch.target, err = c.name(); err != nil {
		return err
	}
	if ch.overwrite, err = c.flag("overwrite", false); err != nil {
		return err
	}
	if err := c.decode(receive, into); err != nil {
		return err
	}
	return cmp.Or(tidy("parameters", &ch.Parameters, c.config.MaxPayload), tidy("annotations", &ch.Annotations, whisk.MaxPayload))
}

func (c *call) receiveChange() (body, error) { return c.receive(c.maxChange()) }

// decode reads a JSON object. No body counts as an empty one.
func (c *call) decode(receive func() (body, error), into any) error {
	sent, err := receive()
	if err != nil {
		return err
	}
	if c.leave, err = c.pass(c.memory.changes, sent.size()); err != nil {
		return err
	}
	text, err := sent.text()
	if err != nil || len(text) == 0 {
		return err
	}
	if text[0] != '{' && json.Valid(text) {
		return malformed(whisk.ErrNotObject)
	}
	return decodeJSON(text, into)
}

func decodeJSON(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return malformed(fmt.Errorf("'%s' cannot be this JSON %s", strings.ToLower(field), wrong.Value))
	} else if err != nil {
		return malformed(err)
	}
	return nil
}

// tidy checks a list that a client has sent, and leaves each key in it once and each value without white space.
func tidy(what string, list *whisk.KeyValues, limit int64) error {
	if *list == nil {
		return nil
	}
	for i, entry := range *list {
		var value bytes.Buffer
		if entry.Key == "" || json.Compact(&value, entry.Value) != nil {
			return malformed(fmt.Errorf("each of the %s needs a key and a value", what))
		}
		(*list)[i].Value = value.Bytes()
	}
	*list = whisk.Merge(*list)
	return checkSize(what, *list, limit)
}

func checkSize(what string, list whisk.KeyValues, limit int64) error {
	if size := int64(list.Size()); size > limit {
		return tooLarge(what, size, limit)
	}
	return nil
}

// given returns the list of a change, if it has one, and otherwise the present list.
func given(changed, present whisk.KeyValues) whisk.KeyValues {
	if changed == nil {
		return whisk.Merge(present)
	}
	return changed
}

func without(list whisk.KeyValues, keys ...string) whisk.KeyValues {
	dropped := map[string]bool{}
	for _, key := range keys {
		dropped[key] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(entry whisk.KeyValue) bool { return dropped[entry.Key] })
}

// revise loads the entity that a PUT changes into doc, or starts a new one there, and gives it its next version.
func (s *Server) revise(tx store.Tx, collection store.Collection, ch *change, doc document) (created bool, err error) {
	e := doc.common()
	err = tx.Get(collection, ch.target.String(), doc)
	switch created = errors.Is(err, store.ErrNotFound); {
	case created:
		e.Namespace, e.Name, e.Version = ch.target.Path, ch.target.Name, "0.0.0"
	case err != nil:
		return false, err
	case !ch.overwrite:
		return false, refuse(http.StatusConflict, "resource already exists")
	}
	if ch.Publish != nil {
		e.Publish = *ch.Publish
	}
	// Lists go by this time, so no two changes share one.
	s.lastUpdate = max(s.lastUpdate+1, time.Now().UnixMilli())
	e.Updated = s.lastUpdate
	e.Version, err = nextVersion(e.Version, ch.Version)
	return created, err
}

// nextVersion is the one asked for, if any, and otherwise the next patch.
func nextVersion(present, asked string) (string, error) {
	var numbers [3]uint64
	for i, part := range strings.SplitN(cmp.Or(asked, present), ".", len(numbers)) {
		var err error
		if numbers[i], err = strconv.ParseUint(part, 10, 31); err != nil {
			return "", malformed(errors.New("a version is three numbers, such as 1.0.0"))
		}
	}
	if asked == "" {
		numbers[2]++
	} else if numbers == [3]uint64{} {
		return "", malformed(errors.New("a version is 0.0.1 or later"))
	}
	return fmt.Sprintf("%d.%d.%d", numbers[0], numbers[1], numbers[2]), nil
}

// withEntity answers with what use makes of the entity that the URL names, in a transaction of the kind given.
func withEntity[T any](c *call, transact func(func(store.Tx) error) error, collection store.Collection, use func(store.Tx, *T) (any, error)) (reply, error) {
	n, err := c.name()
	if err != nil {
		return reply{}, err
	}
	answer := reply{status: http.StatusOK}
	err = transact(func(tx store.Tx) (err error) {
		doc := new(T)
		if err = tx.Get(collection, n.String(), doc); err == nil {
			answer.body, err = use(tx, doc)
		}
		return err
	})
	return answer, err
}
