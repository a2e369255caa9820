package workloads

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"fireworks/benchmarks/api"
)

// The steps of Sequence, as results name them.
const (
	FiveSteps = "sequence: five steps"
	OneStep   = "sequence: one step"
)

// Sequence is five different actions that each take 300 ms. The last is also called alone, which shows one restore.
func Sequence() Application {
	app := Application{Name: "sequence", Reset: func(context.Context) error { return nil }}
	whole := api.Action{Name: "bench-sequence"}
	for n := range 5 {
		name := fmt.Sprint("bench-step-", n+1)
		code := Files{"index.js": must(sources.ReadFile("step.js"))}.Code()
		app.Actions = append(app.Actions, api.Action{Name: name, Kind: Node, Code: code, Params: object{"name": name, "ms": 300}})
		whole.Components = append(whole.Components, name)
	}
	step := func(name, action string, passed ...string) Step {
		return Step{name, len(passed), func(ctx context.Context, client *api.Client) error {
			record, err := client.Invoke(ctx, action, object{})
			if err != nil {
				return err
			}
			var got any
			err = json.Unmarshal(record.Response.Result, &got)
			return errors.Join(err, same(got, object{"passed": passed}))
		}}
	}
	last := whole.Components[len(whole.Components)-1]
	app.Actions, app.Steps = append(app.Actions, whole), []Step{step("five steps", whole.Name, whole.Components...), step("one step", last, last)}
	return app
}
