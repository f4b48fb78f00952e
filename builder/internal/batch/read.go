package batch

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const sourceMark = "\x00"

var (
	leadingIncludes = regexp.MustCompile(`^(#include "[^"]+"\n)+`)
	hopperOnly      = regexp.MustCompile(`#if [^\n]*__CUDA_ARCH__ >= 900\n`)
	// functionsOnly matches a body with nothing in it but conditions and definitions of __device__ functions.
	functionsOnly = regexp.MustCompile(`^((#if .*|#endif|DEFINE_ncclDevFunc\(.*\))\n)*$`)
)

// readFile reads a generated source that has a rule of its own. The tables, which have none, are never batched.
func readFile(objDir, dir, name, rules string, hopper bool) (file, bool) {
	source := "$(OBJDIR)/" + dir + "/" + name
	rule := regexp.MustCompile(`(?m)^\S*/` + regexp.QuoteMeta(name) + `\.o:.*\n\t(.*` + regexp.QuoteMeta(source) + `.*)$`).FindStringSubmatch(rules)
	data, err := os.ReadFile(filepath.Join(objDir, dir, name))
	includes := string(leadingIncludes.Find(data))
	if rule == nil || err != nil || includes == "" {
		return file{}, false
	}
	f := file{name: name, body: string(data[len(includes):])}
	functions, each := strings.Count(f.body, "DEFINE_ncclDevFunc("), functionWeight
	if strings.HasPrefix(name, "all_reduce") {
		each = allReduceWeight
	}
	if functions == 0 {
		functions, each = strings.Count(f.body, "__global__"), symmetricWeight
	}
	f.class = class{
		recipe:   strings.Replace(rule[1], source, sourceMark, 1),
		includes: includes,
		kernels:  !functionsOnly.MatchString(f.body),
		empty:    !hopper && len(hopperOnly.FindAllString(f.body, -1)) >= functions,
	}
	// Only files that are wholly empty weigh less for older targets, so adding one of those leaves the batches as they were.
	if !f.class.empty {
		f.weight = float64(functions) * each
	}
	return f, true
}
