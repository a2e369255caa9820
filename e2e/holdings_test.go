package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"fireworks/e2e/testbed"
)

// metric adds up a metric over its labels.
func (s *server) metric(name string) (sum int) {
	_, page := fetchPage(http.DefaultClient, s.url+"/metrics")
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			sum += int(must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)))
		}
	}
	return sum
}

// holdings are amounts of all that a server could leak.
type holdings map[string]int

// leeway is what an amount varies by at rest: Kafka's client closes idle connections, snapshots differ in size, and Go
// returns free memory in its own time.
var leeway = holdings{"descriptors": 3, "goroutines": 6, "disk MiB": 32, "live heap KiB": 1024, "resident MiB": 32}

func (s *server) holdings(t *testing.T) holdings {
	// Teardowns run in the background.
	time.Sleep(3 * time.Second)
	// Scraping makes garbage, so that the collector runs while nothing else does. Its goal is twice what it found live.
	collections := s.metric("go_gc_duration_seconds_count")
	eventually(t, "the collector has run", func() bool {
		for range 20 {
			s.metric("")
		}
		return s.metric("go_gc_duration_seconds_count") >= collections+3
	})
	h := holdings{"live heap KiB": s.metric("go_memstats_next_gc_bytes") / 2 >> 10, "goroutines": s.metric("go_goroutines")}
	http.DefaultClient.CloseIdleConnections()
	time.Sleep(time.Second)

	number := func(script string) int { return must(strconv.Atoi(strings.Fields(must(testbed.Shell(script)))[0])) }
	pid := strconv.Itoa(s.Process.Pid)
	h["processes"] = number("cat /proc/" + pid + "/task/*/children | wc -w")
	h["descriptors"] = len(must(filepath.Glob("/proc/" + pid + "/fd/*")))
	h["namespaces"] = len(namespaces("/proc/[0-9]*/ns/net", "/proc/"+pid+"/fd/*", "/proc/"+pid+"/task/*/ns/net"))
	h["links"] = number("ip -o link | wc -l")
	h["rules"] = number("{ iptables -S; iptables -t nat -S; } | wc -l")
	h["cgroups"] = number("find " + strings.Join(treesOf(hypervisors()[0]), " ") + " -type d | sort -u | wc -l")
	// Which actions have a merged file depends on how often each was restored.
	h["disk MiB"] = number("du -sm --exclude='memory-*' " + dataDir)
	h["lost files"] = len(mergedFiles()) - s.metric(`fireworks_snapshots{type="merged"}`)
	h["resident MiB"] = number("awk '/RssAnon/ { print $2 }' /proc/"+pid+"/status") >> 10
	return h
}

func (h holdings) compare(t *testing.T, before holdings) {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		if line := fmt.Sprintf("%-14s %6d before, %6d after", name, before[name], h[name]); h[name] > before[name]+leeway[name] {
			t.Error(line, "has grown")
		} else {
			t.Log(line)
		}
	}
}
