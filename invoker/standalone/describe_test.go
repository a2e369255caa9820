package standalone

import (
	"fmt"
	"net/http"
	"testing"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
)

func TestTheAdvertisedLimitsAreThoseThatApply(t *testing.T) {
	raised := whisk.Limits{Concurrency: 500, LogsMB: 10, MemoryMB: 8192, TimeoutMs: 3_600_000}
	for _, highest := range []whisk.Limits{whisk.HighestLimits, raised} {
		f := open(t, func(c *Config) { c.Highest = highest })
		f.action("a")
		f.ok("GET /", "", fmt.Sprintf(`"max_action_memory":%d,`, highest.MemoryMB<<20), fmt.Sprintf(`"max_action_duration":%d,`, highest.TimeoutMs))
		advertised := decode[object](f.ok("GET limits", ""))
		for name, member := range map[string]string{"Concurrency": "concurrency", "Logs": "logs", "Memory": "memory", "Timeout": "timeout"} {
			for end, step := range map[string]int{"min": -1, "max": 1} {
				value := decode[int](fmt.Sprint(advertised[end+"Action"+name]))
				f.ok("PUT actions/a?overwrite=true", fmt.Sprintf(`{"limits":{%q:%d}}`, member, value), fmt.Sprintf(`%q:%d`, member, value))
				f.expect("PUT actions/a?overwrite=true", fmt.Sprintf(`{"limits":{%q:%d}}`, member, value+step), http.StatusBadRequest, "allowed threshold")
			}
		}
	}
}

func TestTheRootListsEveryKindThatCanBeDeployedOnce(t *testing.T) {
	f := open(t, func(c *Config) {
		c.Kinds = must(kinds.NewTable(map[string]string{"nodejs:18": "nodejs:20", "python:2": "python:3.12"}, nil, kinds.Stock))
	})
	type runtime struct {
		Kind                string
		Default, Deprecated bool
	}
	listed, defaults := map[string][]string{}, map[string][]string{}
	for language, runtimes := range decode[struct{ Runtimes map[string][]runtime }](f.ok("GET /", "")).Runtimes {
		for _, r := range runtimes {
			f.ok("PUT actions/a?overwrite=true", fmt.Sprintf(`{"exec":{"kind":%q,"code":"x()","main":"M"}}`, r.Kind), fmt.Sprintf(`"kind":%q`, r.Kind))
			if !r.Deprecated {
				listed[language] = append(listed[language], r.Kind)
			}
			if r.Default {
				defaults[language] = append(defaults[language], r.Kind)
			}
		}
	}
	same(t, "the kinds", listed, map[string][]string{
		"nodejs": {"nodejs:18", "nodejs:20", "nodejs:22", "nodejs:24", "nodejs:10", "nodejs:12", "nodejs:14", "nodejs:16"},
		"python": {"python:3.10", "python:3.11", "python:3.12", "python:3.13", "python:2", "python:3", "python:3.7", "python:3.9"},
		"dotnet": {"dotnet:3.1", "dotnet:6.0"}, "go": {"go:1.20"}, "java": {"java:8"}, "php": {"php:8.1"}, "ruby": {"ruby:2.5"},
		"rust": {"rust:1.34"}, "swift": {"swift:5.3", "swift:5.7"},
	})
	same(t, "the defaults", defaults, map[string][]string{
		"nodejs": {"nodejs:20"}, "python": {"python:3.11"}, "dotnet": {"dotnet:3.1"}, "go": {"go:1.20"}, "java": {"java:8"},
		"php": {"php:8.1"}, "ruby": {"ruby:2.5"}, "rust": {"rust:1.34"}, "swift": {"swift:5.3"},
	})
}
