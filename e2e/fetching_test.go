package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/invoker"
)

var fetchRounds = flag.Int("fetch-rounds", 0, "time each download that many times, the small request three times as often, and the largest a third as often")

// TestFetchingIsMeasured prints the table of docs/network.md. It checks the answers, and sets no bound on the times.
func TestFetchingIsMeasured(t *testing.T) {
	if *fetchRounds == 0 {
		t.Skip("it is a measurement, which `make bench-network` runs")
	}
	block := make([]byte, 1000)
	site, certificate := serveSite(t, func(w http.ResponseWriter, r *http.Request) {
		size := must(strconv.Atoi(r.URL.RawQuery))
		w.Header().Set("Content-Length", r.URL.RawQuery)
		for chunk := slices.Repeat(block, min(size/len(block), 100)); size > 0; size -= len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	t.Setenv("SSL_CERT_FILE", certificate)
	s := serve(t)
	for kind, file := range map[string]string{python: "fetching.py", node: "fetching.js"} {
		t.Run(kind, func(t *testing.T) {
			d := s.deploy(t, "fetching", action{
				kind: kind, code: testdata(file), annotations: object{"fireworks-reuse": false, "fireworks-jit": false},
				parameters: []object{{"key": "CERTIFICATE", "value": site.Certificate, "init": true}},
			}).snapshotted()
			fetch := func(size int, throughHost bool) float64 {
				r := d.invoke(object{"url": fmt.Sprintf("https://%s:%s/?%d", testbed.PublicName, site.Port, size), "throughHost": throughHost, "toFile": size > len(block)})
				got := result[struct {
					Ms   float64
					Size int
				}](t, r)
				equal(t, "the size and the start", []any{got.Size, r.Start}, []any{size, invoker.Restore})
				return got.Ms
			}
			// This gives the namespace its connection.
			fetch(len(block), true)
			compare := func(what string, size, rounds int, beforeHost func()) {
				var nat, host []float64
				for range rounds {
					nat = append(nat, fetch(size, false))
					beforeHost()
					host = append(host, fetch(size, true))
				}
				slices.Sort(nat)
				slices.Sort(host)
				t.Logf("| %s | %s | NAT %.0f ms (%.0f to %.0f) | host %.0f ms (%.0f to %.0f) | %.1f |", kind, what,
					nat[rounds/2], nat[0], nat[rounds-1], host[rounds/2], host[0], host[rounds-1], nat[rounds/2]/host[rounds/2])
			}
			compare("1 kB", len(block), 3**fetchRounds, func() {})
			compare("1 kB, no kept connection", len(block), *fetchRounds, site.CloseClientConnections)
			for _, megabytes := range []int{2, 8, 64} {
				compare(fmt.Sprint(megabytes, " MB"), megabytes*1e6, *fetchRounds, func() {})
			}
			compare("256 MB", 256e6, max(1, *fetchRounds/3), func() {})
		})
	}
}
