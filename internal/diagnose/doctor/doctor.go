// Package doctor finds why programs get the wrong NCCL or CUDA, without loading any of them. It examines a Python
// environment, a program or a prefix.
package doctor

import (
	"context"
	"fmt"
	"slices"

	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

// Subject is what to examine. Exactly one field is set.
type Subject struct {
	Env     *pyenv.Env
	Program string // an executable or a shared library
	Prefix  string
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
	// Examined names all whose loading was followed.
	Examined []string          `json:"examined"`
	Findings []explain.Finding `json:"findings"`
	// Notes tell of what is no fault, but is worth knowing.
	Notes []string `json:"notes"`
}

// exam is one examination.
type exam struct {
	Report
	machine   toolchain.Machine
	env       *pyenv.Env // with no interpreter and no sites, if the subject is not Python's
	system    loader.System
	libraries []pyenv.Library
	target    install.Target
	status    install.Status
	loads     []*load
	// bystanders are what other programs would get if they asked for NCCL by its name.
	bystanders []*load
	symbols    map[string]*symbolTable // by path
}

// checks are all the diagnoses, in the order in which their findings are told. A torch that must be replaced comes first,
// since its replacement brings another NCCL.
var checks = []func(*exam){
	(*exam).checkTorch, (*exam).checkFiles, (*exam).checkInstall, (*exam).checkPackages, (*exam).checkLoads, (*exam).checkCUDALibraries,
	(*exam).checkImportOrder, (*exam).checkBothNames, (*exam).checkTorchUsesNCCL, (*exam).checkRules, (*exam).checkOwnKernels,
	(*exam).checkProgramUsesNCCL, (*exam).checkPrefixIsFound, (*exam).checkStaleFiles,
}

// Examine looks at a subject as it would be under the machine's variables. It changes nothing.
func Examine(ctx context.Context, machine toolchain.Machine, subject Subject) (Report, error) {
	hardware := make(chan toolchain.Hardware, 1)
	go func() { hardware <- machine.Hardware(ctx) }()
	x := &exam{machine: machine, system: loader.ReadSystem(ctx, machine.Root), symbols: map[string]*symbolTable{}}
	x.Copies, x.Findings, x.Notes, x.Loaded = []*Copy{}, []explain.Finding{}, []string{}, map[string][]string{}
	if err := x.take(ctx, subject); err != nil {
		return Report{}, err
	}
	x.Hardware = <-hardware
	x.loads = x.loadAll(machine.Env)
	x.bystanders = x.openByName(machine.Env)
	for _, l := range slices.Concat(x.loads, x.bystanders) {
		if !slices.Contains(x.Examined, l.name) {
			x.Examined = append(x.Examined, l.name)
		}
	}
	for _, l := range x.loads {
		for _, o := range l.process.Objects[1:] {
			if path := tidy(o.Path); !slices.Contains(x.Loaded[l.name], path) {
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
	default:
		x.env, x.target = subject.Env, install.Recorded(ctx, subject.Env)
		x.Python, x.Torch, x.libraries = x.env.Python, x.env.Torch(), x.env.Libraries()
	}
	if x.status, err = x.target.Status(); err != nil {
		x.find("install-record", err.Error(), x.target.Base, "move the damaged record away, and install again")
	}
	return nil
}

// find adds a finding, unless one of that kind has that evidence.
func (x *exam) find(kind explain.Kind, message, evidence, fix string) {
	if !slices.ContainsFunc(x.Findings, func(f explain.Finding) bool {
		return f.Kind == kind && (f.Evidence == evidence || f.Message == message)
	}) {
		x.Findings = append(x.Findings, explain.Finding{Kind: kind, Message: message, Evidence: evidence, Fix: fix})
	}
}

func (x *exam) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(x.Notes, note) {
		x.Notes = append(x.Notes, note)
	}
}

const noRebuild = "; rebuilding NCCL will not help"
