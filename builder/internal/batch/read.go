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
	// functionsOnly matches a body with nothing in it but conditions and definitions of __device__ functions.
	functionsOnly = regexp.MustCompile(`^((#if .*|#endif|DEFINE_ncclDevFunc\(.*\))\n)*$`)
)

// Guard recognises the condition that leaves a function without code on GPUs before sm_90. A file counts as empty for
// those GPUs if it has such a condition for each of its functions.
type Guard struct{ pattern *regexp.Regexp }

const hopperCondition = `#if [^\n]*__CUDA_ARCH__ >= 900\n`

var (
	// AnyCondition is the Guard of methods 1 to 3. It also takes a condition around one statement for a guard, and so
	// misreads the symmetric kernels of 2.30.7.
	AnyCondition = Guard{regexp.MustCompile(hopperCondition)}
	// AroundTheWork is the Guard of method 4. The condition must hold the function's definition, or the call that does
	// the kernel's work.
	AroundTheWork = Guard{regexp.MustCompile(hopperCondition + ` *(DEFINE_ncclDevFunc\(|ncclSymk?Run_)`)}
)

// readFile reads a generated source that has a rule of its own. The tables, which have none, are never batched.
func readFile(objDir, dir, name, rules string, hopper bool, guard Guard) (file, bool) {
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
		empty:    !hopper && len(guard.pattern.FindAllString(f.body, -1)) >= functions,
	}
	// Only files that are wholly empty weigh less for older targets, so adding one of those leaves the batches as they were.
	if !f.class.empty {
		f.weight = float64(functions) * each
	}
	return f, true
}
