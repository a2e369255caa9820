package whisk

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
)

func addJSON(f *testing.F) {
	for _, text := range []string{
		``, `{}`, ` null `, `{nope`, `{} {}`, `[true,false,-1.5E+300,[{"e":[]}]]`, `"\\"`, `["\"[[",1234,"\\",[5]]`,
		` {"z": 1e400, "<é>": {"a" : [ ]}, "\ud800": "\ud800", "\u007a": null} `, "{\"\xff\":1,\"\xfe\":2,\"\":\"\u2028\"}",
		`{"a":` + strings.Repeat("[", 50) + strings.Repeat("]", 50) + `}`,
	} {
		f.Add([]byte(text))
	}
}

func FuzzAnObjectMeansWhatItDoesToEncodingJSON(f *testing.F) {
	addJSON(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		var want, joined map[string]json.RawMessage
		isObject := json.Unmarshal(text, &want) == nil && want != nil
		members, err := ParseObject(text)
		if (err == nil) != isObject || errors.Is(err, ErrNotObject) != (json.Valid(text) && !isObject) {
			t.Fatalf("got %v", err)
		} else if err != nil {
			return
		}
		for key, value := range want {
			if got := members.Get(key); !bytes.Equal(got, value) {
				t.Errorf("%q is %s, not %s", key, got, value)
			}
		}
		if err := json.Unmarshal(members.Object(), &joined); err != nil || !reflect.DeepEqual(joined, want) {
			t.Errorf("it was joined to %s, %v", members.Object(), err)
		}
		if again, _ := ParseObject(members.Object()); len(again) != len(want) || len(again) > 0 && again[0].Key != members[0].Key {
			t.Errorf("a key is repeated or has moved in %s", members.Object())
		}
	})
}

func FuzzExtentAgreesWithTheTokensOfEncodingJSON(f *testing.F) {
	addJSON(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		deepest, longest := Extent(text)
		if !json.Valid(text) {
			return
		}
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		var depth, wantDeepest, wantLongest int
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			switch token {
			case json.Delim('['), json.Delim('{'):
				depth++
			case json.Delim(']'), json.Delim('}'):
				depth--
			}
			number, _ := token.(json.Number)
			wantDeepest, wantLongest = max(wantDeepest, depth), max(wantLongest, len(number))
		}
		if deepest != wantDeepest || longest != wantLongest {
			t.Errorf("got %d levels and %d characters, not %d and %d", deepest, longest, wantDeepest, wantLongest)
		}
	})
}
