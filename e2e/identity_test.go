package e2e

import (
	"strings"
	"testing"

	"fireworks/internal/wire"
	"fireworks/invoker"
)

func TestEachVMHasItsOwnHostNameAndHardwareAddress(t *testing.T) {
	type identity struct {
		// Names are all the places that give the host name, and Addresses what it and the one from loading resolve to.
		Names, Addresses []string
		Unique           map[string]string
	}
	s := serve(t, "--grace", "0s")
	for _, c := range []struct {
		kind, file string
		unique     int
	}{{node, "identity.js", 1}, {python, "identity.py", 3}} {
		seen := map[string]bool{}
		for start, annotations := range map[invoker.Start]object{invoker.Restore: fresh, invoker.Cold: unsnapshotted} {
			d := s.deploy(t, "identity-"+string(start), action{kind: c.kind, code: testdata(c.file), annotations: annotations})
			if start == invoker.Restore {
				d.snapshotted()
			}
			for range 2 {
				r := d.invoke(nil)
				got, name := result[identity](t, r), "fw-"+strings.ReplaceAll(r.VM, "-", "")[:12]
				equal(t, "what "+c.file+" saw", []any{r.Start, got.Names, got.Addresses, len(got.Unique)},
					[]any{start, []string{name, name, name}, []string{wire.GuestIP, wire.GuestIP}, c.unique})
				for what, value := range got.Unique {
					if seen[value] {
						t.Errorf("two VMs of %s have the %s %s", c.file, what, value)
					}
					seen[value] = true
				}
			}
			s.call("DELETE", "actions/"+d.name, nil)
			eventually(t, "its snapshot has gone", func() bool { return len(snapshotsOf(d.name)) == 0 })
		}
	}
}

func TestAPackageThatDrawsBeforeTheSnapshotCostsItUnlessTheOwnerAccepts(t *testing.T) {
	s := serve(t, "--grace", "0s")
	code := zipOf(
		entry{name: "node_modules/tickets/index.js", content: "const prefix = Math.random();\nexports.prefix = prefix;"},
		entry{name: "index.js", content: "const { prefix } = require('tickets');\nexports.main = () => [prefix];"})

	d := s.deploy(t, "unknown", action{kind: node, code: code, annotations: fresh})
	d.snapshot()
	first, second := d.invoke(nil), d.invoke(nil)
	equal(t, "start, and whether two VMs agree", []any{first.Start, result[[1]float64](t, first) == result[[1]float64](t, second)}, []any{invoker.Cold, false})
	contains(t, "the reason", first.Reason, "tickets (tickets/index.js:1)", "fireworks-snapshot true")

	d = s.deploy(t, "accepted", action{kind: node, code: code, annotations: object{"fireworks-reuse": false, "fireworks-snapshot": true}}).snapshotted()
	first = d.invoke(nil)
	contains(t, "the first log", first.log(), "fireworks: a random value that is kept", "tickets/index.js:1")
	second = d.answers(nil, first.Response.Result)
	equal(t, "the second start and log", []any{second.Start, second.Logs}, []any{invoker.Restore, []string{}})
}
