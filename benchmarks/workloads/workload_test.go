package workloads

import (
	"slices"
	"strings"
	"testing"
)

func TestExpectedAnswers(t *testing.T) {
	if got := divisors(360); len(got) != 24 || !slices.Equal(got[:8], []int{1, 2, 3, 4, 5, 6, 8, 9}) || got[23] != 360 {
		t.Errorf("360 has the divisors %v", got)
	}
	// [[0 1] [7 8]] × [[0 1] [13 14]] is [[13 14] [104 119]], weighted by 1 to 4.
	if got := matrixChecksum(2); got != 13+2*14+3*104+4*119 {
		t.Errorf("the checksum is %d", got)
	}
}

func TestEveryWorkloadRefusesAWrongAnswer(t *testing.T) {
	for _, w := range Ours() {
		for _, result := range []string{`{"answer":1,"ms":1}`, `{"error":"no"}`, `[]`, ``} {
			if _, err := w.Judge([]byte(result)); err == nil {
				t.Errorf("%s accepts %q", w.Name, result)
			}
		}
	}
	if ms, err := expect([]int{1, 2})([]byte(`{"ms":2.5,"answer":[1,2]}`)); err != nil || ms != 2.5 {
		t.Errorf("a right answer gave %v, %v", ms, err)
	}
}

func TestAFolderThatIsNoCheckoutIsNamed(t *testing.T) {
	empty := Checkout{Dir: t.TempDir(), Packages: t.TempDir()}
	if _, err := FaaSdom(t.Context(), empty); err == nil || !strings.Contains(err.Error(), "--faasdom wants a checkout") {
		t.Errorf("got %v", err)
	}
	if _, err := ServerlessBench(t.Context(), empty, &Surroundings{}); err == nil || !strings.Contains(err.Error(), "--serverlessbench wants a checkout") {
		t.Errorf("got %v", err)
	}
}
