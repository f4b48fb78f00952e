package gencode

import (
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
)

func TestEveryOfferedNameParses(t *testing.T) {
	for _, name := range Names() {
		if _, err := Parse(name, Usual); err != nil || strings.Contains(name, " ") {
			t.Errorf("%q: %v", name, err)
		}
	}
	for _, name := range []string{"k80", "v100", "a6000", "rtx4090", "titan-v", "pascal"} {
		if !slices.Contains(Names(), name) {
			t.Errorf("%s is not offered", name)
		}
	}
}

func TestAMistypedGPUGetsASuggestion(t *testing.T) {
	for typed, want := range map[string]string{
		"v1000":            "did you mean v100,",
		"Pascl+PTX":        "did you mean pascal?",
		"GeForce RTX 4900": "rtx4090",
		"k80,vlota p100":   "did you mean volta?",
		"rtx 4000":         "-arch=7.5 for the Quadro RTX 4000 or -arch=8.9",
		"xyzzy":            spellings,
		"nvidia":           spellings,
	} {
		_, err := Parse(typed, Usual)
		if fault.StatusOf(err) != fault.StatusUsage || !strings.Contains(fault.FixOf(err), want) {
			t.Errorf("%q: %v\nfix: %s", typed, err, fault.FixOf(err))
		}
	}
}

func TestTheExamplesOfACapabilityHaveIt(t *testing.T) {
	for c, names := range bestKnown {
		for name := range strings.SplitSeq(names, ", ") {
			if got := ByName(name); got != c {
				t.Errorf("%s has capability %q, not %s", name, got, c)
			}
		}
	}
}
