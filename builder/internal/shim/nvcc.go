package shim

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// notUnderstood is the error for steps that the shim cannot make repeatable.
type notUnderstood struct{ error }

// nvcc stands in for nvcc. It asks the real one for its steps, and runs them itself, with nothing in them
// that depends on the folder, the process or the time.
func (s *shim) nvcc(given []string) error {
	if args(given).asksDependencies() {
		return answerDependencies(given)
	}
	if args(given).value("-o") == "" {
		return execute(nil, s.Tools.NVCC, args(given).set("-ccbin", s.Tools.CXX)...)
	}
	a := s.normal(given).set("-ccbin", s.relative(s.Tools.CXX))
	if !a.has("-ccbin") {
		a = append(a, "-ccbin", s.relative(s.Tools.CXX))
	}
	start := time.Now()
	var err error
	switch {
	case a.has("-dlink", "--device-link"):
		err = s.deviceLink(s.orderObjects(a), start)
	case a.has("-dc", "-dw", "-c", "--device-c", "--device-w", "--compile") && a.source() != "":
		err = s.object(NVCC, a, func(dir string) ([]string, error) { return s.compileDevice(a, dir) })
	default:
		err = notUnderstood{errors.New("nvcc is used for something other than a compile or a device link")}
	}
	unknown, isUnknown := errors.AsType[notUnderstood](err)
	if !isUnknown {
		return err
	}
	if err := execute(nil, s.Tools.NVCC, a...); err != nil {
		return err
	}
	return s.report(a.value("-o"), start, Event{}, entry{Flaw: unknown.Error()})
}

func (s *shim) deviceLink(a args, start time.Time) error {
	dir, err := s.tempFor(a.value("-o"))
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := s.runSteps(a, dir, ""); err != nil {
		return err
	}
	return s.report(a.value("-o"), start, Event{IsLink: true}, entry{})
}

// runSteps runs what nvcc would. If hostTwin is set, the host's passes read it in place of the source.
func (s *shim) runSteps(a args, dir, hostTwin string) (depFiles []string, err error) {
	output, err := exec.Command(s.Tools.NVCC, append(args{"--dryrun", "--keep", "--keep-dir", dir}, a...)...).CombinedOutput()
	if err != nil {
		return nil, notUnderstood{fmt.Errorf("nvcc --dryrun fails: %w", err)}
	}
	steps, env, err := parseSteps(string(output), os.Environ())
	if err != nil {
		return nil, notUnderstood{err}
	}
	moduleID := s.moduleID(a.value("-o"))
	for i, st := range steps {
		for j, word := range st.args {
			st.args[j] = s.relative(word)
		}
		if file := st.args.value(moduleIDFlag); file != "" {
			if err := os.WriteFile(file, []byte(moduleID), 0o644); err != nil {
				return nil, err
			}
		}
		steps[i].args = st.args.without("--gen_module_id_file").set("--orig_src_path_name", a.source())
	}
	read := make([][]string, len(steps))
	effort, err := schedule(steps, dir, func(i int) (err error) {
		st := steps[i]
		switch {
		case st.tool() != CXX:
			return s.runTool(st, env, dir, moduleID)
		case st.args.has("-E"):
			read[i], err = s.preprocess(s.withTwin(st.args, a.source(), hostTwin), fmt.Sprintf("%s/%d.d", dir, i))
			return err
		case hostTwin != "":
			if err := s.fitStubs(dir, hostTwin); err != nil {
				return err
			}
		}
		return s.runHost(st.args)
	})
	s.effort = Effort{s.effort.Work + effort.Work, s.effort.Path + effort.Path}
	return slices.Concat(read...), err
}

const moduleIDFlag = "--module_id_file_name"

var notInName = regexp.MustCompile(`\W`)

// moduleID replaces the id that nvcc makes from the source's absolute path, a random number and its process id.
// It keeps the form of nvcc's own.
func (s *shim) moduleID(output string) string {
	id, name := s.identity(output), notInName.ReplaceAllString(strings.TrimSuffix(filepath.Base(output), ".o"), "_")
	return fmt.Sprintf("_%s_%d_%s_%s", id[:8], len(name), name, id[8:])
}

// cachedTools gives the flags that name the outputs of each slow step. Caching these by the content of their input
// is what lets a build with one more target reuse the code of the others.
var cachedTools = map[string][]string{
	"cudafe++": {"--gen_c_file_name"},
	"cicc":     {"-o", "--stub_file_name"},
	"ptxas":    {"-o"},
}

func (s *shim) runTool(st step, env run.Env, dir, moduleID string) error {
	program := st.program
	if !strings.Contains(program, "/") {
		program = cmp.Or(env.Find(program), program)
	}
	var outputs []string
	for _, flag := range cachedTools[st.tool()] {
		outputs = append(outputs, st.args.value(flag))
	}
	if len(outputs) == 0 || slices.Contains(outputs, "") {
		return execute(env, program, st.args...)
	}
	// Temporary files are named for the whole list of targets, so they count by content, and outputs not at all.
	words := []string{st.tool(), moduleID}
	for _, word := range st.args {
		if strings.HasPrefix(word, dir+"/") {
			sum, _ := files.Hash(word)
			word = string(sum)
		}
		words = append(words, word)
	}
	key := s.key(words...)
	if _, found := s.restore(s.Cache, key, outputs...); found {
		return nil
	}
	if err := execute(env, program, st.args...); err != nil {
		return err
	}
	_, err := s.save(key, entry{}, outputs...)
	return err
}
