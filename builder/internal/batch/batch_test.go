package batch

import (
	"slices"
	"strings"
	"testing"
)

func TestPackKeepsNeighboursTogetherAndKernelsAlone(t *testing.T) {
	plain, kernel, empty := class{}, class{kernels: true}, class{empty: true}
	var got []string
	for _, group := range pack([]file{
		{name: "a", class: plain, weight: 10}, {name: "b", class: empty}, {name: "c", class: plain, weight: 10}, {name: "d", class: plain, weight: 9},
		{name: "e", class: kernel, weight: 2}, {name: "f", class: kernel, weight: 1}, {name: "g", class: plain, weight: 3}, {name: "h", class: empty},
	}) {
		var names strings.Builder
		for _, f := range group {
			names.WriteString(f.name)
		}
		got = append(got, names.String())
	}
	if want := []string{"ac", "d", "g", "e", "f", "bh"}; !slices.Equal(got, want) {
		t.Errorf("%v, want %v", got, want)
	}
}

func TestOnlyUnderstoodSourcesGetATwin(t *testing.T) {
	for body, want := range map[string]bool{
		"#if X\nDEFINE_ncclDevFunc(a, b)\n#endif\n": true,
		"DEFINE_ncclDevFunc(a, b)\nint host;\n":     false,
		"DEFINE_ncclDevKernel(a, b)\n":              false, // this common.h does not show its parameters
	} {
		if twin, _ := hostTwin(body, ""); (twin != "") != want {
			t.Errorf("%q: twin %q", body, twin)
		}
	}
}
