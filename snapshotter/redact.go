package snapshotter

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"fireworks/internal/whisk"
)

// shortestSecret keeps a parameter such as "1" from garbling every line number.
const shortestSecret = 4

// Redactor replaces the values that loading the action can see, which its errors may quote, with their names: those of
// init parameters, the API key, and those in the warm-up's inputs.
func (s *Spec) Redactor() *strings.Replacer {
	names := secrets{}
	for _, input := range s.Warmup {
		members, _ := whisk.ParseObject(input) // The invoker has checked it.
		for _, member := range members {
			names.addJSON(member.Key, string(member.Value))
		}
	}
	for name, value := range s.Env {
		if name == "__OW_API_KEY" {
			_, secret, _ := strings.Cut(value, ":")
			names.add(name, secret)
		} else if strings.HasPrefix(name, "__OW_") {
			continue
		}
		names.add(name, value)
		names.addJSON(name, value)
	}
	var pairs []string
	// A Replacer prefers the earlier of two that match.
	for _, value := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, value, "<"+names[value]+">")
	}
	return strings.NewReplacer(pairs...)
}

// secrets has the parameter's name for each way in which a value may be written.
type secrets map[string]string

func (s secrets) add(name, value string) {
	quoted, _ := whisk.Marshal(value) // It is a string.
	forms := []string{value, string(quoted[1 : len(quoted)-1]), url.QueryEscape(value), url.PathEscape(value)}
	if address, err := url.Parse(value); err == nil {
		password, _ := address.User.Password()
		forms = append(forms, password)
	}
	// In a log each line has a prefix of its own.
	for _, form := range append(forms, strings.Split(value, "\n")...) {
		if form = strings.TrimSpace(form); min(len(value), len(form)) >= shortestSecret {
			s[form] = name
		}
	}
}

// addJSON adds the strings and numbers in a value, if it is JSON.
func (s secrets) addJSON(name, text string) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var walk func(value any)
	walk = func(value any) {
		switch value := value.(type) {
		case string:
			s.add(name, value)
		case json.Number:
			s.add(name, value.String())
		case []any:
			for _, element := range value {
				walk(element)
			}
		case map[string]any:
			walk(slices.Collect(maps.Values(value)))
		}
	}
	var value any
	if decoder.Decode(&value) == nil {
		walk(value)
	}
}
