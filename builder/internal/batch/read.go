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
	// functionAlgorithm finds the algorithm and the protocol in the definition of a __device__ function.
	functionAlgorithm = regexp.MustCompile(`DEFINE_ncclDevFunc\(.*(NCCL_ALGO_\w+, NCCL_PROTO_\w+)`)
)

// Criteria decide which files are alike enough to share a batch.
type Criteria struct {
	// guard matches the condition that leaves a function without code on GPUs before sm_90. A file counts as empty for
	// those GPUs if it has such a condition for each of its functions.
	guard *regexp.Regexp
	// sameAlgorithms keeps files apart unless they define functions for the same algorithms and protocols. nvcc fits a
	// shared helper to the arguments that it gets anywhere in a file, so another algorithm's calls can change its code.
	sameAlgorithms bool
}

const hopperCondition = `#if [^\n]*__CUDA_ARCH__ >= 900\n`

var (
	// Loose are the Criteria of methods 1 to 3. Their guard also matches a condition around one statement, and so misreads
	// the symmetric kernels of 2.30.7.
	Loose = Criteria{guard: regexp.MustCompile(hopperCondition)}
	// Strict are the Criteria of method 4. The condition must hold the function's definition, or the call that does the
	// kernel's work.
	Strict = Criteria{guard: regexp.MustCompile(hopperCondition + ` *(DEFINE_ncclDevFunc\(|ncclSymk?Run_).*`), sameAlgorithms: true}
)

// algorithms lists the algorithm and protocol of each function in the body that has code for the targets.
func (c Criteria) algorithms(body string, hopper bool) string {
	if !c.sameAlgorithms {
		return ""
	}
	if !hopper {
		body = c.guard.ReplaceAllString(body, "")
	}
	var list []string
	for _, match := range functionAlgorithm.FindAllStringSubmatch(body, -1) {
		list = append(list, match[1])
	}
	return strings.Join(list, "; ")
}

// readFile reads a generated source that has a rule of its own. The tables, which have none, are never batched.
func readFile(objDir, dir, name, rules string, hopper bool, criteria Criteria) (file, bool) {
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
		recipe:     strings.Replace(rule[1], source, sourceMark, 1),
		includes:   includes,
		algorithms: criteria.algorithms(f.body, hopper),
		kernels:    !functionsOnly.MatchString(f.body),
		empty:      !hopper && len(criteria.guard.FindAllString(f.body, -1)) >= functions,
	}
	// Only files that are wholly empty weigh less for older targets, so adding one of those leaves the batches as they were.
	if !f.class.empty {
		f.weight = float64(functions) * each
	}
	return f, true
}
