package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"fireworks/invoker"
)

// The expected values here are those of plain CPython 3.11 and plain Node.js 20.

func TestWatchedAndCompiledPythonLooksLikeCPythonToThreadsAndIntrospection(t *testing.T) {
	var files []entry
	for _, path := range must(filepath.Glob("testdata/exact/*.py")) {
		name := filepath.Base(path)
		files = append(files, entry{name: name, content: testdata("exact/" + name)})
	}
	d := serve(t).deploy(t, "exact", action{kind: python, code: zipOf(files...),
		annotations: object{"fireworks-warmup": object{"warm": true}}}).snapshotted()
	for _, c := range []struct {
		name string
		want object
	}{
		{"observed code", object{
			"locals_in_message": "AssertionError: bad state: {'n': 5, 'i': 2}",
			"unhashable_class":  2,
			"marshal_code":      true,
			"co_varnames":       []string{"items", "n", "_"},
		}},
		{"compiled code", object{
			"original_and_copy_with_other_globals": []int{20, 50},
			"nan_in_unchanged_list":                []any{true, 1},
			"untouched_item_of_changed_list":       []any{true, "[1.5, 100.0]"},
			"sorted_by_a_key_that_sees_the_list":   []int{3, 2, 1},
		}},
		{"lost write", object{"wrong_items_in_each_round": []int{0, 0, 0}, "last_filled": "8862.269159495418"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := deployed{d.server, t, d.name}.answers(object{"case": c.name}, c.want)
			equal(t, "compiled", slices.Sorted(slices.Values(r.JIT)),
				[]string{"compiled_code.rank", "compiled_code.scale", "compiled_code.total", "lost_write.fill"})
		})
	}
}

func TestAMinifiedBundleHasTheSourceMappedStackOfPlainNode(t *testing.T) {
	d := serve(t).deploy(t, "mapped", action{kind: node, code: zipOf(
		entry{name: "index.js", content: "process.setSourceMapsEnabled(true); module.exports = require('./source-map.min.js');"},
		entry{name: "source-map.min.js", content: testdata("exact/source-map.min.js")},
	)}).snapshotted()
	r := d.answers(nil, object{"stack": []string{
		"Error: thrown in explode",
		"    at explode (/action/source-map.ts:9:9)",
		"    at Object.p (/action/source-map.ts:18:9)",
	}})
	equal(t, "start", r.Start, invoker.Restore)
}
