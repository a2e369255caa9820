package workloads

import (
	"context"
	"encoding/json"
	"fmt"
)

// FaaSdom returns that suite's eight handlers, unedited, with the inputs of ours.
func FaaSdom(ctx context.Context, checkout Checkout) ([]Workload, error) {
	p := &packer{Checkout: checkout, ctx: ctx}
	var all []Workload
	for _, test := range []struct {
		name            string
		params, payload object
	}{
		{"factors", object{"n": toFactor}, object{"result": divisors(toFactor)}},
		// It throws its product away, so there is nothing more to check.
		{"matrix", object{"n": matrixSize}, object{"n": matrixSize}},
		{"filesystem", object{"n": fileCount, "size": fileLen}, object{"n": fileCount}},
		{"latency", object{}, object{"test": "latency test"}},
	} {
		node, python := p.withPackages("ibm/src/node/"+test.name+"/package.json"), Files{}
		p.add(node, "index.js", "ibm/src/node/"+test.name+"/index.js")
		p.add(python, "__main__.py", "ibm/src/python/"+test.name+"/main.py")
		for i, files := range []Files{node, python} {
			all = append(all, Workload{
				Name: "faasdom-" + languages[i].name + "-" + test.name, Task: Suite, Kind: languages[i].kind, Files: files,
				Params: must(json.Marshal(test.params)), Judge: expectPayload(test.payload),
			})
		}
	}
	if p.err != nil {
		return nil, fmt.Errorf("--faasdom wants a checkout of faas-benchmarking/faasdom: %w", p.err)
	}
	return all, nil
}

func expectPayload(want object) func([]byte) (float64, error) {
	return func(result []byte) (float64, error) {
		var got struct {
			Success bool
			Payload object
		}
		// One handler gives its time as a string.
		var timed struct{ Payload struct{ Time json.Number } }
		if json.Unmarshal(result, &got) != nil || json.Unmarshal(result, &timed) != nil || !got.Success {
			return 0, fmt.Errorf("wrong answer %.200q", result)
		}
		for key, value := range want {
			if err := same(got.Payload[key], value); err != nil {
				return 0, fmt.Errorf("%s: %w", key, err)
			}
		}
		ms, _ := timed.Payload.Time.Float64() // The latency test times nothing.
		return ms, nil
	}
}
