// Package batch arranges NCCL's kernel files so that they compile sooner. From 2.19 it groups them, so that their headers
// are parsed once for each group. For earlier releases it leaves out those that are empty.
//
// The result depends on the generated files and the targets alone, never on the machine.
package batch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/gencode"
)

// Weights are seconds of compiling for one target, less the fixed cost of a file, as profiled on 2.29.7 for sm_70.
const (
	allReduceWeight = 2.2  // of one all-reduce function
	functionWeight  = 0.75 // of any other
	symmetricWeight = 0.9  // of a symmetric kernel
	// budget is below the heaviest single file, so that a machine with many cores does not wait longer than with plain make.
	budget = 25
	// FixedWeight is what a file costs before any kernel is compiled.
	FixedWeight = 2.3
)

// ErrLayout means that the source does not generate its kernels as any known release does.
var ErrLayout = errors.New("the layout of its device code is not recognised")

// Result is how make must be told of the batches.
type Result struct {
	Variables []string           // make arguments that replace the lists of objects
	Rules     string             // to be added to the device makefile
	Weights   map[string]float64 // by the name of the object
}

// Layout writes the source of a batch, and its host twin if it can have one. Common is the text of NCCL's common.h.
type Layout func(source, includes, body, common string) error

// file is one generated source.
type file struct {
	name   string
	class  class
	body   string
	weight float64
}

// class is what the files of one batch must share.
type class struct {
	recipe     string // the make recipe, with the source left out
	includes   string
	algorithms string // of its functions, where the Criteria ask for them
	kernels    bool   // it has __global__ functions
	empty      bool   // it has code only for sm_90 and later, which are not among the targets
}

// lists are the generated makefiles, below the device objects' folder.
var lists = []struct{ dir, objects, variable string }{
	{"gensrc", "genobj", "LIB_OBJS_GEN"},
	{"gensrc/symmetric", "genobj/symmetric", "LIB_OBJS_SYM_GEN"},
}

// Write reads what the generators left in objDir, and writes the batches' sources to objDir/batches.
// DeviceDir is src/device of the source.
func Write(deviceDir, objDir string, targets gencode.List, layout Layout, criteria Criteria) (Result, error) {
	result := Result{Weights: map[string]float64{}}
	if err := os.MkdirAll(filepath.Join(objDir, "batches"), 0o755); err != nil {
		return result, err
	}
	common, _ := os.ReadFile(filepath.Join(deviceDir, "common.h"))
	hopper := slices.ContainsFunc(targets, func(c gencode.Code) bool { return c.From.Capability >= 90 })
	for i, list := range lists {
		rules, err := os.ReadFile(filepath.Join(objDir, list.dir, "rules.mk"))
		if err != nil && i > 0 {
			continue // symmetric kernels came with 2.27
		}
		names := regexp.MustCompile(`(?m)^` + list.variable + ` = \$\(patsubst %, *\$\(OBJDIR\)/` + list.objects + `/%\.o, *([^)]*)\)`).FindSubmatch(rules)
		if names == nil {
			return result, ErrLayout
		}
		var sources []file
		var others []string
		for name := range strings.FieldsSeq(string(names[1])) {
			if f, ok := readFile(objDir, list.dir, name, string(rules), hopper, criteria); ok {
				sources = append(sources, f)
			} else {
				others = append(others, "$(OBJDIR)/"+list.objects+"/"+name+".o")
			}
		}
		var objects []string
		for _, group := range pack(sources) {
			object, err := result.add(layout, objDir, string(common), strings.TrimPrefix(strings.ReplaceAll(list.dir+"/", "/", "_"), "gensrc_"), group)
			if err != nil {
				return result, err
			}
			objects = append(objects, object)
		}
		result.Variables = append(result.Variables, list.variable+"="+strings.Join(append(objects, others...), " "))
	}
	return result, nil
}

func (r *Result) add(layout Layout, objDir, common, prefix string, group []file) (object string, err error) {
	first := group[0]
	name, body := prefix+first.name, ""
	// nvlink lays out the jump tables of one file's functions in the reverse of the order that it gives to files.
	for _, f := range slices.Backward(group) {
		body += f.body
	}
	source := filepath.Join(objDir, "batches", name)
	path := "$(OBJDIR)/batches/" + name
	r.Rules += fmt.Sprintf("%s.o: %s\n\t%s\n", path, path, strings.Replace(first.class.recipe, sourceMark, path, 1))
	r.Weights[name+".o"] = FixedWeight + weightOf(group)
	return path + ".o", layout(source, first.class.includes, body, common)
}

func weightOf(group []file) (total float64) {
	for _, f := range group {
		total += f.weight
	}
	return total
}

// pack makes batches, and returns the heaviest first, which is the order in which make starts them.
//
// Two rules keep the machine code as plain make's. A batch holds only neighbours, so that the device link sees the
// functions in their usual order. And a file with a kernel stays alone, as kernels that share a file are scheduled
// differently. Neither matters to empty files.
func pack(sources []file) (groups [][]file) {
	last := -1 // the batch of the latest file that is not empty
	for _, f := range sources {
		i := last
		if f.class.empty {
			i = slices.IndexFunc(groups, func(group []file) bool { return group[0].class == f.class })
		} else if i >= 0 && (f.class.kernels || groups[i][0].class != f.class || weightOf(groups[i])+f.weight > budget) {
			i = -1
		}
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		if groups[i] = append(groups[i], f); !f.class.empty {
			last = i
		}
	}
	slices.SortStableFunc(groups, func(a, b []file) int { return cmp.Compare(weightOf(b), weightOf(a)) })
	return groups
}
