package artifact

import "testing"

// The sample is of format 1. It must open in every later release, and so is never changed.
func TestFormat1Opens(t *testing.T) {
	a, err := Open("testdata/format-1")
	if err != nil || a.Targets().Names() != "sm_80, compute_80" || a.CUDA().String() != "12.6" || a.Partial() || !a.SHA256().Valid() {
		t.Errorf("%+v, %v", a, err)
	}
}
