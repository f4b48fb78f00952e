package shim

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"ncclbuild/internal/base/run"
)

// step is one program that nvcc would run.
type step struct {
	program string
	args    args
}

// tool returns the program's name, which for the host compiler is CXX.
func (st step) tool() string { return filepath.Base(st.program) }

// knownTools are the programs whose effect on the output is understood.
var knownTools = []string{CXX, "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink"}

var setting = regexp.MustCompile(`^(\w+)=(.*)$`)

// maxStepLine is far above a device link of every object of an old release.
const maxStepLine = 1 << 20

// parseSteps reads the output of nvcc --dryrun: the variables that nvcc would set, on top of env, and the programs that it would run.
func parseSteps(output string, env run.Env) (steps []step, _ run.Env, _ error) {
	for line := range strings.Lines(output) {
		line, isStep := strings.CutPrefix(strings.TrimRight(line, "\r\n"), "#$ ")
		if !isStep {
			continue
		}
		if m := setting.FindStringSubmatch(line); m != nil {
			env = env.With(m[1] + "=" + m[2])
			continue
		}
		if len(line) > maxStepLine || strings.ContainsAny(line, "{}()`") {
			return nil, nil, fmt.Errorf("nvcc has a step that is not one plain command: %.100s", line)
		}
		words, err := shell.Fields(line, env.Get)
		if err != nil || len(words) == 0 {
			return nil, nil, fmt.Errorf("nvcc has a step that is not one plain command: %.100s", line)
		}
		st := step{words[0], words[1:]}
		if st.tool() == "rm" {
			continue // of temporary files, which go with their folder
		}
		if !slices.Contains(knownTools, st.tool()) {
			return nil, nil, fmt.Errorf("nvcc runs an unknown program, %s", st.tool())
		}
		steps = append(steps, st)
	}
	if len(steps) == 0 {
		return nil, nil, fmt.Errorf("nvcc --dryrun shows no steps")
	}
	return steps, env, nil
}
