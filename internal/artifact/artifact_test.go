package artifact

import (
	"testing"

	"ncclbuild/internal/base/dotted"
)

// The sample is of format 1. It must open in every later release, and so is never changed.
func TestFormat1Opens(t *testing.T) {
	a, err := Open("testdata/format-1")
	if err != nil || a.Targets().Names() != "sm_80, compute_80" || a.CUDA().String() != "12.6" || a.Partial() || !a.SHA256().Valid() {
		t.Errorf("%+v, %v", a, err)
	}
}

func TestVersionCode(t *testing.T) {
	for version, want := range map[string]int{"2.8.4": 2804, "2.9.9": 20909, "2.29.7": 22907} {
		if got := VersionCode(dotted.Find(version)); got != want {
			t.Errorf("%s: %d", version, got)
		}
	}
}
