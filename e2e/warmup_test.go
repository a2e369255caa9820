package e2e

import (
	"net/http"
	"testing"

	"fireworks/invoker"
	"fireworks/snapshotter"
)

func TestAWarmUpGetsTheDefaultsOfItsActionAndPackageAndNothingOfACall(t *testing.T) {
	const code = `import os
seen = []
def main(params):
    seen.append(params)
    return {"warm-up": seen[0], "token": os.environ["TOKEN"]}`
	s := serve(t)
	setRegion := func(region string) {
		status, _ := s.call("PUT", "packages/shop?overwrite=true", object{"parameters": []object{
			{"key": "region", "value": region}, {"key": "table", "value": "the package's"}, {"key": "TOKEN", "value": "t", "init": true},
		}})
		equal(t, "the package's status", status, http.StatusOK)
	}
	setRegion("north")
	t.Cleanup(func() { s.call("DELETE", "packages/shop", nil) })
	d := s.deploy(t, "shop/orders", action{
		kind: python, code: code, parameters: []object{{"key": "table", "value": "orders"}, {"key": "limit", "value": 100}},
		annotations: object{"fireworks-warmup": object{"limit": 1}, "fireworks-jit": false},
	})
	expect := func(region string) {
		r := d.answers(object{"table": "the caller's", "extra": true},
			object{"warm-up": object{"region": region, "table": "orders", "limit": 1}, "token": "t"})
		equal(t, "the start", r.Start, invoker.Restore)
	}
	first := d.snapshotted().snapshot().Generation
	expect("north")
	setRegion("south")
	d.snapshot(func(e snapshotter.Entry) bool { return e.Generation > first })
	expect("south")
}
