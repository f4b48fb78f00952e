// Package doctor finds why programs get the wrong NCCL or CUDA, without loading any of them. It examines a Python
// environment, a program or a prefix.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/memo"
	"ncclbuild/internal/explain"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Subject is what to examine. Exactly one of Env, Program and Prefix is set.
type Subject struct {
	Env     *pyenv.Env
	Program string // an executable or a shared library
	Prefix  string
	// GPUs are those of other machines, for which the subject is judged too.
	GPUs []gencode.Capability
}

// Report is the state of a subject.
type Report struct {
	Python   string             `json:"python"`
	Program  string             `json:"program,omitempty"`
	Prefix   string             `json:"prefix,omitempty"`
	Torch    *pyenv.Torch       `json:"torch"`
	Hardware toolchain.Hardware `json:"hardware"`
	Copies   []*Copy            `json:"copies"`
	// Loaded lists, for each package that uses NCCL, the libraries that importing it loads.
	Loaded map[string][]string `json:"loaded"`
	// Plugins are the network plugins that NCCL would open, and Network says the same in words.
	Plugins []Plugin `json:"network_plugins"`
	Network string   `json:"-"`
	// Examined names all whose loading was followed.
	Examined []string `json:"examined"`
	// NotExamined names the packages that may find an NCCL in a way of which there is no model.
	NotExamined []string `json:"not_examined"`
	// InUse is set if the subject, or a package of it, gets an NCCL. If not, an empty list of findings says little.
	InUse    bool              `json:"nccl_in_use"`
	Findings []explain.Finding `json:"findings"`
	// Notes tell of what is no fault, but is worth knowing.
	Notes []string `json:"notes"`
}

// exam is one examination.
type exam struct {
	Report
	machine      toolchain.Machine
	env          *pyenv.Env // with no interpreter and no sites, if the subject is not Python's
	system       loader.System
	host         library.Host // the GPUs and the driver, without what one load asks of NCCL
	named        []gencode.Capability
	libraries    []pyenv.Library
	manager      pyenv.Manager
	migInstances int
	target       install.Target
	status       install.Status
	// prefixNeeds is what the usual Python environment asks of a prefix, if it loads NCCL from there.
	prefixNeeds recipes.Requirements
	loads       []*load
	// byName are what other programs would get if they asked for NCCL by its name.
	byName  []*load
	symbols map[string]*symbolTable // by path
	remembered
}

// remembered has what an exam would otherwise work out again for each broken package.
type remembered struct {
	told         map[string]bool // the findings and the notes
	copies       map[fileID]*Copy
	inOrder      []*load
	interpreters memo.Table[string, interpreters] // by their variables
	harmless     memo.Table[string, bool]         // by the change
	users        memo.Table[string, []*load]      // by the library's path
	matches      memo.Table[string, []string]     // by the pattern
	newest       memo.Table[int, []*Copy]         // by the number of copies found so far
	contents     memo.Table[packageKind, map[string][]listing]
	reinstalls   memo.Table[pyenv.Package, string]
}

// checks are all the diagnoses, in the order in which their findings are told. A torch or a JAX that must be replaced comes first,
// since its replacement brings another NCCL.
var checks = []func(*exam){
	(*exam).checkTorch, (*exam).checkOwnKernels, (*exam).checkFiles, (*exam).checkInstall, (*exam).checkPackages, (*exam).checkLoads, (*exam).checkCUDALibraries,
	(*exam).checkNCCLs, (*exam).checkImportOrder, (*exam).checkBothNames, (*exam).checkTorchUsesNCCL, (*exam).checkDeepEP,
	(*exam).checkProgramUsesNCCL, (*exam).checkPrefixIsFound, (*exam).checkStaleFiles, (*exam).checkDriver, (*exam).checkNetworkPlugin,
	(*exam).checkSharing, (*exam).listUnexamined,
}

// Examine looks at a subject as it would be under the machine's variables. It changes nothing.
func Examine(ctx context.Context, machine toolchain.Machine, subject Subject) (Report, error) {
	hardware := make(chan toolchain.Hardware, 1)
	go func() { hardware <- machine.Hardware(ctx) }()
	x := &exam{machine: machine, system: machine.Loader(ctx), named: subject.GPUs, symbols: map[string]*symbolTable{}}
	x.told, x.copies = map[string]bool{}, map[fileID]*Copy{}
	x.Copies, x.Findings, x.Notes, x.Loaded = []*Copy{}, []explain.Finding{}, []string{}, map[string][]string{}
	x.Plugins, x.NotExamined = []Plugin{}, []string{}
	if err := x.take(ctx, subject); err != nil {
		return Report{}, err
	}
	x.Hardware = <-hardware
	if x.Hardware.ListedByDriver() {
		x.migInstances = len(machine.MIGInstances(ctx))
	}
	x.host = library.HostOf(x.Hardware).With(subject.GPUs...)
	x.loads = x.loadAll(machine.Env)
	x.byName = x.openByName(machine.Env)
	for _, l := range slices.Concat(x.loads, x.byName) {
		if x.isNew("examined", l.name) {
			x.Examined = append(x.Examined, l.name)
		}
	}
	for _, l := range x.loads {
		x.InUse = x.InUse || l.nccl() != nil
		for _, o := range l.process.Objects[1:] {
			if path := tidy(o.Path); x.isNew("loaded", l.name, path) {
				x.Loaded[l.name] = append(x.Loaded[l.name], path)
			}
		}
	}
	x.listCopies()
	for _, check := range checks {
		check(x)
	}
	return x.Report, ctx.Err()
}

// take reads what is known of the subject before anything is loaded.
func (x *exam) take(ctx context.Context, subject Subject) (err error) {
	switch {
	case subject.Program != "":
		x.env = &pyenv.Env{}
		x.Program, err = findProgram(subject.Program, x.machine.Env)
		return err
	case subject.Prefix != "":
		if x.target, err = openPrefix(subject.Prefix); err != nil {
			return err
		}
		x.env, x.Prefix = &pyenv.Env{Prefix: x.target.Base}, x.target.Base
		x.prefixNeeds = x.target.Host(ctx, x.machine, toolchain.Hardware{}).Needs
	default:
		x.env, x.target = subject.Env, install.Recorded(ctx, subject.Env)
		x.Python, x.Torch, x.libraries, x.manager = x.env.Python, x.env.Torch(), x.env.Libraries(), x.env.Manager()
	}
	if x.status, err = x.target.Status(); err != nil {
		x.find("install-record", err.Error(), x.target.Base, "move the damaged record away, and install again")
	}
	return nil
}

// find adds a finding, unless one of that kind has that message or that evidence.
func (x *exam) find(kind explain.Cause, message, evidence, fix string) {
	if !x.hasFound(kind, message, evidence) {
		x.told[string(kind)+"\x00"+message], x.told[string(kind)+"\x00"+evidence] = true, true
		x.Findings = append(x.Findings, explain.Finding{Kind: kind, Message: message, Evidence: evidence, Fix: fix})
	}
}

func (x *exam) hasFound(kind explain.Cause, message, evidence string) bool {
	return x.told[string(kind)+"\x00"+message] || x.told[string(kind)+"\x00"+evidence]
}

// isNew reports whether it is asked about some words for the first time.
func (x *exam) isNew(words ...string) bool {
	key := strings.Join(words, "\x00")
	defer func() { x.told[key] = true }()
	return !x.told[key]
}

func (x *exam) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); x.isNew("note", note) {
		x.Notes = append(x.Notes, note)
	}
}

const noRebuild = "; rebuilding NCCL will not help"
