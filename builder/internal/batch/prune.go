package batch

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/builder/internal/shim"
)

var (
	// typedRule matches a rule that gen_rules.sh writes. It captures the object, its collective, and the numbers of its
	// operation and its type.
	typedRule = regexp.MustCompile(`(?m)^\S+/(\w+)\.o *:.*/(\w+)\.dep\n(?:\t.*\n)*?\t.*-DNCCL_OP=(\d+) -DNCCL_TYPE=(\d+)`)
	// oneMacro matches a source that only instantiates a collective, and captures its kind: R for a reduction.
	oneMacro = regexp.MustCompile(`^(?s:/\*.*?\*/)?\s*(?:#include "[^"]+"\s+)+IMPL_COLL_([RCP])\([\w, ]*\);?\s*$`)
	// averageOfFloats matches the objects of an operation that exists only for integers.
	averageOfFloats = regexp.MustCompile(`_sumpostdiv_b?f\d+$`)
)

// Prune serves releases before 2.19, which compile each collective once for every operation and type. It leaves out the
// compiles that produce nothing, which are more than half, and writes a type twin for each of the others. Were an object
// with code left out, the library would not link, because the table of functions names each of them.
func Prune(deviceDir, objDir string) (Result, error) {
	rules, _ := os.ReadFile(filepath.Join(objDir, "Makefile.rules"))
	matches := typedRule.FindAllStringSubmatch(string(rules), -1)
	if len(matches) == 0 || len(matches) != strings.Count(string(rules), "-DNCCL_OP=") || !strings.Contains(string(rules), "GENOBJS :=") {
		return Result{}, ErrLayout
	}
	var objects []string
	for _, m := range matches {
		name, collective, isSum, isFirstType := m[1], m[2], m[3] == "0", m[4] == "0"
		source, _ := os.ReadFile(filepath.Join(deviceDir, collective+".cu"))
		if kind := oneMacro.FindSubmatch(source); kind != nil {
			onlyCopies := string(kind[1]) != "R"
			if onlyCopies && (!isSum || !isFirstType) || averageOfFloats.MatchString(name) {
				continue
			}
			twin := functionsTwin
			if isSum { // only sums have kernels
				twin = kernelsTwin
			}
			if err := os.WriteFile(filepath.Join(objDir, name+".o"+shim.HostTwin), []byte(twin), 0o644); err != nil {
				return Result{}, err
			}
		}
		objects = append(objects, "$(OBJDIR)/"+name+".o")
	}
	return Result{Variables: []string{"GENOBJS=" + strings.Join(objects, " ")}}, nil
}
