package quick

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
)

// layers lists the packages from the top down, as docs/architecture.md does. A name also stands for the packages below it in the
// tree. Imports run downward or stay within a layer, and the compiler sees to it that they form no circle there.
var layers = [][]string{
	{"cmd", "targets", "internal/dev"},
	{"internal/commands"},
	{"internal/cluster"},
	{"internal/env", "internal/export", "internal/selftest"},
	{"builder"},
	{"internal/doctor"},
	{"builder/internal", "internal/install", "internal/verify", "internal/explain", "internal/detect"},
	{"internal/library", "internal/repository"},
	{"toolchain"},
	{"recipes", "internal/system"},
	{"internal/artifact"},
	{"internal/system/elfx"},
	{"gencode", "internal/cli"},
	{"internal/base"},
}

// barred has what a package must not import although it lies lower.
var barred = map[string][]string{
	"builder/internal/method": {"recipes", "internal/library", "internal/repository"}, // a catalog or a store must not change a build
	"internal/cli":            {"gencode"},                                            // it knows nothing of NCCL
}

func isWithin(path, name string) bool { return path == name || strings.HasPrefix(path, name+"/") }

// layerOf goes by the longest name that fits, and returns -1 if none does.
func layerOf(path string) int {
	layer, longest := -1, ""
	for i, names := range layers {
		for _, name := range names {
			if isWithin(path, name) && len(name) > len(longest) {
				layer, longest = i, name
			}
		}
	}
	return layer
}

func TestNoImportRunsUpward(t *testing.T) {
	kit.Check(t, kit.DependOnModule())
	listing := kit.Must(exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "ncclbuild/...").Output())(t)
	for line := range strings.Lines(string(listing)) {
		var ours []string
		for _, path := range strings.Fields(line) {
			if rel, isOurs := strings.CutPrefix(path, "ncclbuild/"); isOurs {
				ours = append(ours, rel)
			}
		}
		if len(ours) == 0 || isWithin(ours[0], "test") {
			continue
		}
		from := ours[0]
		if layerOf(from) < 0 {
			t.Errorf("%s is in no layer", from)
		}
		for _, to := range ours[1:] {
			if layerOf(to) < layerOf(from) || slices.ContainsFunc(barred[from], func(name string) bool { return isWithin(to, name) }) {
				t.Errorf("%s must not import %s", from, to)
			}
		}
	}
}
