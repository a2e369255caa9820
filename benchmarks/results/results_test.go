package results

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestPercentilesAreRealSamplesByRank(t *testing.T) {
	var all []Series
	for ms := 200; ms > 0; ms-- {
		Add(&all, "w", "s", "hot", Sample{Total: float64(ms)})
	}
	Add(&all, "w", "s", "restore", Sample{Total: 9000})
	for percent, want := range map[int]float64{0: 1, 50: 100, 95: 190, 99: 198, 100: 200} {
		if got := all[0].Percentile(percent).Total; got != want {
			t.Errorf("p%d is %v, want %v", percent, got, want)
		}
	}
	if len(all) != 2 || all[1].Percentile(50).Total != 9000 {
		t.Errorf("the kinds of start were not kept apart: %d series", len(all))
	}
}

func TestASamplesPartsAddUpWhateverTheGuestClaims(t *testing.T) {
	for _, c := range []struct {
		startup, execution float64
		want               Sample
	}{{3, 5, Sample{10, 3, 5, 2, 0}}, {8, 5, Sample{10, 5, 5, 0, 0}}, {-1, 50, Sample{10, 0, 10, 0, 0}}} {
		if got := NewSample(10*time.Millisecond, c.startup, c.execution); got != c.want {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}

func TestAFileThatHoldsNoResultsIsRefusedByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.json")
	for _, content := range []string{"", "{}", `{"runs":[null]}`, `{"runs":[{"title":`, "[]"} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "other.json") {
			t.Errorf("%q gave %v", content, err)
		}
	}
}
