package invoker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
)

func TestEveryVMThatHasAnActionsCodeHasItsListOfHosts(t *testing.T) {
	inWorld(t, 4, func(w *world) {
		lists := map[string]map[string]bool{"listed": {}, "free": {}}
		w.locked(func() {
			w.fault = func(string) error {
				for m := range w.guests {
					if seen := lists[m.code]; seen != nil {
						seen[fmt.Sprint(m.bounds.Tenant.Egress)] = true
					}
				}
				return nil
			}
		})
		listed := func(action *whisk.Action) {
			action.Annotations = action.Annotations.With("fireworks-egress", []string{"example.com"})
		}
		w.put("n/a", "listed", listed, withoutReuse)
		starts := map[Start]bool{}
		for range 6 {
			starts[w.call("n/a", 0).Start] = true
			time.Sleep(loadTime / 2)
		}
		w.deploy("n/a", "listed", listed, withTraffic)
		trained := false
		for range 10 {
			trained = w.call("n/a", 0).Trainee || trained
			time.Sleep(loadTime)
		}
		w.deploy("n/a", "free")
		w.call("n/a", 0)
		w.equal("the starts, and whether there was a trainee", []any{starts, trained}, "[map[cold:true restore:true standby:true] true]")
		w.locked(func() { w.equal("the lists", lists, "map[free:map[<nil>:true] listed:map[&{[example.com]}:true]]") })
	})
}

func TestAListThatCannotHoldIsRefused(t *testing.T) {
	for want, c := range map[string]struct {
		kind  string
		value any
	}{"must be a list": {"nodejs:20", nil}, "no scheme": {"nodejs:20", []string{"https://example.com"}}, "each of them": {"sequence", []string{}}} {
		_, err := CheckAnnotations(kinds.Kind{Name: c.kind}, whisk.KeyValues{}.With("fireworks-egress", c.value), 1)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", c, err)
		}
	}
}
