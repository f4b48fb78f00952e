package compare

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
)

// Check is one respect in which two libraries are compared.
type Check string

// The checks, in the order in which they are reported.
const (
	MachineCode   Check = "machine code"
	Constants     Check = "constants"
	Resources     Check = "registers and memory"
	Variables     Check = "function table and variables"
	PTX           Check = "PTX entry points"
	Registrations Check = "host registrations"
	Exports       Check = "exported symbols"
)

var checks = []Check{MachineCode, Constants, Resources, Variables, PTX, Registrations, Exports}

// Result is the result of one check.
type Result struct {
	Check       Check    `json:"check"`
	Compared    int      `json:"compared"` // how many things of the first library were looked at
	Differences []string `json:"differences"`
	Skipped     string   `json:"skipped,omitempty"` // why the check could not be made
}

// Summary says in a few words how the check ended.
func (o Result) Summary() string {
	switch {
	case o.Skipped != "":
		return "skipped: " + o.Skipped
	case len(o.Differences) > 0:
		return fmt.Sprintf("%d compared, and %d differ", o.Compared, len(o.Differences))
	case o.Compared == 0:
		return "neither library has any"
	}
	return fmt.Sprintf("%d compared, all equal", o.Compared)
}

// Report is the result of comparing two libraries.
type Report []Result

// Differences lists those of every check.
func (r Report) Differences() (list []string) {
	for _, outcome := range r {
		for _, difference := range outcome.Differences {
			list = append(list, fmt.Sprintf("%s: %s", outcome.Check, difference))
		}
	}
	return list
}

// Library is one side of a comparison.
type Library struct {
	Name   string // as in "plain make's library"
	Shared string // the path of libnccl.so. The static library is looked for beside it.
}

// Tools are the programs that a comparison runs.
type Tools struct {
	Cuobjdump string
	CXX       string // a compiler that can link the static libraries
}

// Libraries compares the GPU code of two libraries, what their host code registers, and what they export. The
// comparison allows for what depends on how files were named and grouped. It does not cover the rest of the host code,
// or the bodies of the functions in the PTX.
func Libraries(ctx context.Context, tools Tools, scratch string, first, second Library) (Report, error) {
	libraries, found := []Library{first, second}, []facts{{}, {}}
	notRegistered := make([]error, len(libraries))
	group, ctx := errgroup.WithContext(ctx)
	for i, library := range libraries {
		group.Go(func() error {
			dir, err := os.MkdirTemp(scratch, "library")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			path, err := filepath.Abs(library.Shared)
			if err != nil {
				return err
			}
			notRegistered[i] = found[i].addRegistrations(ctx, tools.CXX, filepath.Join(filepath.Dir(files.Real(path)), staticName), dir)
			return errors.Join(found[i].addExports(path), found[i].addMachineCode(ctx, tools.Cuobjdump, path, dir),
				found[i].addPTX(ctx, tools.Cuobjdump, path))
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var report Report
	for _, check := range checks {
		outcome := Result{Check: check, Differences: []string{}}
		if err := errors.Join(notRegistered...); check == Registrations && err != nil {
			outcome.Skipped = err.Error()
		} else {
			outcome.Compared = len(found[0][check])
			outcome.Differences = append(outcome.Differences, differences(found[0][check], found[1][check], first.Name, second.Name)...)
		}
		report = append(report, outcome)
	}
	return report, nil
}

// facts holds what was found in a library, for each check.
type facts map[Check]things

// things maps the name of a function or a variable to its descriptions. Helpers such as division are repeated in each
// file that uses them, so a name may have several, and how often each occurs does not count.
type things map[string]map[files.Digest]bool

func (f facts) add(check Check, name string, description ...string) {
	if f[check] == nil {
		f[check] = things{}
	}
	if f[check][name] == nil {
		f[check][name] = map[files.Digest]bool{}
	}
	f[check][name][files.HashWords(description...)] = true
}

func differences(first, second things, firstName, secondName string) (list []string) {
	for name, ours := range first {
		if theirs, found := second[name]; !found {
			list = append(list, fmt.Sprintf("only %s has %s", firstName, name))
		} else if !maps.Equal(ours, theirs) {
			list = append(list, name+" differs")
		}
	}
	for name := range second {
		if first[name] == nil {
			list = append(list, fmt.Sprintf("only %s has %s", secondName, name))
		}
	}
	slices.Sort(list)
	return list
}

// fromStdlib matches the C++ library's templates. A release with no version script exports whichever copies of them the
// host compiler did not inline, and they are no part of NCCL's interface.
var fromStdlib = regexp.MustCompile(`^_Z(T[ISV]|Z)?N?K?(St|9__gnu_cxx)`)

func (f facts) addExports(library string) error {
	exports, err := elfx.Exports(library)
	for name := range exports {
		if !fromStdlib.MatchString(name) {
			f.add(Exports, name)
		}
	}
	return err
}

// moduleID matches the id of a file inside a name with internal linkage, with the lengths that precede it.
var moduleID = regexp.MustCompile(`\d*(_GLOBAL__N_|_INTERNAL|__nv_static_\d+_)_[0-9a-f]{8}_\d+_\w+?_[0-9a-f]{8}(_\d+_)?`)

// plainName takes out of a symbol's name what depends on the file that it was compiled in.
func plainName(symbol string) string { return moduleID.ReplaceAllString(symbol, "<file>") }
