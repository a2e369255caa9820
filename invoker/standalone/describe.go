package standalone

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

type object = map[string]any

func describeAPI(*call) (reply, error) {
	return ok(object{"api_version": "1.0.0", "api_version_path": "v1", "description": "OpenWhisk API", "build": "fireworks", "buildno": "standalone"})
}

// describeServer is where tools learn the kinds. wskdeploy takes the default in place of one that is missing or deprecated.
func (s *Server) describeServer(*call) (reply, error) {
	runtimes := map[kinds.Language][]object{}
	for _, name := range s.config.Kinds.Names() {
		kind, err := s.config.Kinds.Resolve(name)
		if err != nil {
			return reply{}, err
		}
		// Tools make up that name themselves, from the flag.
		if strings.HasSuffix(name, ":default") {
			continue
		}
		usual, _ := s.config.Kinds.Resolve(string(kind.Language) + ":default")
		runtimes[kind.Language] = append(runtimes[kind.Language], object{
			"kind": name, "default": name == usual.Name, "image": cmp.Or(kind.Image, "fireworks/"+kind.Name),
			"attached": true, "deprecated": false, "requireMain": kind.RequiresMain,
		})
	}
	quota := s.config.Quota
	limits := object{
		"actions_per_minute": quota.PerMinute, "triggers_per_minute": quota.PerMinute,
		"concurrent_actions": quota.Concurrent, "sequence_length": maxSequence,
	}
	lowest, highest := whisk.LowestLimits, s.config.Highest
	for end, l := range map[string]whisk.Limits{"min": lowest, "max": highest, "default_min": lowest, "default_max": highest} {
		limits[end+"_action_duration"], limits[end+"_action_logs"], limits[end+"_action_memory"] = l.TimeoutMs, l.LogsMB<<20, l.MemoryMB<<20
	}
	return ok(object{"description": "OpenWhisk", "api_paths": []string{"/api/v1"}, "limits": limits, "runtimes": runtimes})
}

func (s *Server) describeLimits(*call) (reply, error) {
	quota := s.config.Quota
	limits := object{
		"invocationsPerMinute": quota.PerMinute, "firesPerMinute": quota.PerMinute,
		"concurrentInvocations": quota.Concurrent, "maxActionInstances": quota.Concurrent,
		"maxParameterSize": fmt.Sprintf("%d B", s.config.MaxPayload),
	}
	for end, l := range map[string]whisk.Limits{"min": whisk.LowestLimits, "max": s.config.Highest} {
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
