package standalone

import (
	"fmt"
	"net/http"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

type object = map[string]any

// The ends of the ranges that whisk.Limits.Check allows.
var (
	lowestLimits  = whisk.Limits{Concurrency: 1, LogsMB: 0, MemoryMB: 128, TimeoutMs: 100}
	highestLimits = whisk.Limits{Concurrency: 500, LogsMB: 10, MemoryMB: 512, TimeoutMs: 300_000}
)

func describeAPI(*call) (reply, error) {
	return ok(object{"api_version": "1.0.0", "api_version_path": "v1", "description": "OpenWhisk API", "build": "fireworks", "buildno": "standalone"})
}

// describeServer is where tools such as wskdeploy learn the kinds.
func (s *Server) describeServer(*call) (reply, error) {
	runtimes := map[kinds.Language][]object{}
	for _, kind := range kinds.All {
		usual, err := s.config.Aliases.Resolve(string(kind.Language) + ":default")
		if err != nil {
			return reply{}, err
		}
		runtimes[kind.Language] = append(runtimes[kind.Language], object{
			"kind": kind.Name, "default": kind == usual, "image": "fireworks/" + kind.Name,
			"attached": true, "deprecated": false, "requireMain": false,
		})
	}
	quota := s.config.Quota
	limits := object{
		"actions_per_minute": quota.PerMinute, "triggers_per_minute": quota.PerMinute,
		"concurrent_actions": quota.Concurrent, "sequence_length": maxSequence,
	}
	for end, l := range map[string]whisk.Limits{"min": lowestLimits, "max": highestLimits, "default_min": lowestLimits, "default_max": highestLimits} {
		limits[end+"_action_duration"], limits[end+"_action_logs"], limits[end+"_action_memory"] = l.TimeoutMs, l.LogsMB<<20, l.MemoryMB<<20
	}
	return ok(object{"description": "OpenWhisk", "api_paths": []string{"/api/v1"}, "limits": limits, "runtimes": runtimes})
}

func (s *Server) describeLimits(*call) (reply, error) {
	quota := s.config.Quota
	limits := object{
		"invocationsPerMinute": quota.PerMinute, "firesPerMinute": quota.PerMinute,
		"concurrentInvocations": quota.Concurrent, "maxActionInstances": quota.Concurrent,
		"maxParameterSize": fmt.Sprintf("%d B", whisk.MaxPayload),
	}
	for end, l := range map[string]whisk.Limits{"min": lowestLimits, "max": highestLimits} {
		limits[end+"ActionConcurrency"], limits[end+"ActionLogs"] = l.Concurrency, l.LogsMB
		limits[end+"ActionMemory"], limits[end+"ActionTimeout"] = l.MemoryMB, l.TimeoutMs
	}
	return ok(limits)
}

// health is ping, and fails on a full disk too.
func (s *Server) health(c *call) (reply, error) {
	if err := s.store.Room(); store.IsFull(err) {
		return reply{}, refuse(http.StatusServiceUnavailable, diskFull)
	} else if err != nil {
		return reply{}, err
	}
	return s.ping(c)
}

// ping fails once the server is stopping, and while its database or its keys cannot be read.
func (s *Server) ping(*call) (reply, error) {
	if _, err := s.keys.Key(FirstNamespace); err != nil {
		return reply{}, err
	}
	if err := s.store.View(func(store.Tx) error { return nil }); err != nil {
		return reply{}, err
	}
	return ok(plainText("ok\n"))
}
