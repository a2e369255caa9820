package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"fireworks/invoker"
	"fireworks/snapshotter"
)

func TestLearnedModulesChangeNoAnswerEvenIfOneReadsWhatMainHasSet(t *testing.T) {
	s := serve(t, "--grace", "0s")
	for kind, files := range map[string][]entry{
		node: {
			{name: "index.js", content: `exports.main = ({region}) => {
				const seen = Object.keys(require.cache).some((file) => /settings|table/.test(file));
				if (region) process.env.REGION = region;
				return {seen, region: require('./settings').region, size: require('./table').length};
			};`},
			{name: "settings.js", content: `exports.region = process.env.REGION ?? 'none';`},
			{name: "table.js", content: `module.exports = Array.from({length: 1000}, (_, n) => n * n);`},
		},
		python: {
			{name: "__main__.py", content: `import os, sys
def main(params):
    seen = "settings" in sys.modules or "table" in sys.modules
    if "region" in params:
        os.environ["REGION"] = params["region"]
    import settings, table
    return {"seen": seen, "region": settings.REGION, "size": len(table.SQUARES)}`},
			{name: "settings.py", content: "import os\nREGION = os.environ.get('REGION', 'none')"},
			{name: "table.py", content: "SQUARES = [n * n for n in range(1000)]"},
		},
	} {
		d := s.deploy(t, "lazy-"+strings.Split(kind, ":")[0], action{kind: kind, code: zipOf(files...), annotations: fresh}).snapshotted()
		d.answers(nil, object{"seen": false, "region": "none", "size": 1000})
		d.snapshot(func(e snapshotter.Entry) bool { return e.Learned > 0 })
		r := d.answers(object{"region": "north"}, object{"seen": false, "region": "north", "size": 1000})
		equal(t, "the start and the log", []any{r.Start, r.Logs}, []any{invoker.Restore, []string{}})
	}
}

func TestASequencesLaterStepsAreStandbysThatRunNothingEarly(t *testing.T) {
	s := serve(t, "--standby", "4")
	var components []string
	for step := range 2 {
		d := s.deploy(t, fmt.Sprint("step", step), action{kind: node, code: `
			let woke;
			exports.afterRestore = () => { woke = Date.now(); };
			exports.main = async ({ended = 0}) => {
				await new Promise((done) => setTimeout(done, 2000));
				return {early: woke < ended - 50, ended: Date.now()};
			};`}).snapshotted()
		components = append(components, "/_/"+d.name)
	}
	status, _ := s.call("PUT", "actions/steps", object{"exec": object{"kind": "sequence", "components": components}})
	equal(t, "the sequence's status", status, http.StatusOK)
	t.Cleanup(func() { s.call("DELETE", "actions/steps", nil) })
	d := deployed{s, t, "steps"}
	id := d.begin(nil)
	var sequence record
	eventually(t, "the sequence has ended", func() bool {
		status, body := s.call("GET", "activations/"+id, nil)
		return status == http.StatusOK && json.Unmarshal(body, &sequence) == nil
	})
	equal(t, "whether the second step's hook ran early", result[struct{ Early bool }](t, sequence).Early, false)
	equal(t, "the starts", []invoker.Start{d.await(sequence.Logs[0]).Start, d.await(sequence.Logs[1]).Start}, []invoker.Start{invoker.Restore, invoker.Standby})
}
