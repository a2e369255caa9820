package results

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"testing"
)

// The sample is the first entry of each list of a real run.
func TestAFileOfFormat1OpensWhole(t *testing.T) {
	const path = "testdata/format1.json"
	r, err := Read(path)
	sample, readErr := os.ReadFile(path)
	kept, writeErr := json.Marshal(r)
	var got, want any
	if err := errors.Join(err, readErr, writeErr, json.Unmarshal(kept, &got), json.Unmarshal(sample, &want)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("it was read as %s", kept)
	}
}
