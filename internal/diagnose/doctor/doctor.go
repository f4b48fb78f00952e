// Package doctor finds why an environment's programs get the wrong NCCL or CUDA, without loading any of them.
package doctor

import (
	"context"
	"fmt"
	"slices"

	"ncclbuild/internal/base/text"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

// Report is the state of an environment.
type Report struct {
	Python   string             `json:"python"`
	Torch    *pyenv.Torch       `json:"torch"`
	Hardware toolchain.Hardware `json:"hardware"`
	Copies   []*Copy            `json:"copies"`
	// Loaded lists, for each package that uses NCCL, the libraries that importing it loads.
	Loaded   map[string][]string `json:"loaded"`
	Findings []explain.Finding   `json:"findings"`
}

// exam is one examination.
type exam struct {
	Report
	machine   toolchain.Machine
	env       *pyenv.Env
	system    loader.System
	libraries []pyenv.Library
	target    install.Target
	status    install.Status
	loads     []*load
	symbols   map[string]*symbolTable // by path
}

// checks are all the diagnoses, in the order in which their findings are told.
var checks = []func(*exam){
	(*exam).checkFiles, (*exam).checkInstall, (*exam).checkPackages, (*exam).checkLoads, (*exam).checkCUDALibraries, (*exam).checkImportOrder,
	(*exam).checkBothNames, (*exam).checkStaticTorch, (*exam).checkRules, (*exam).checkTorch, (*exam).checkStaleFiles,
}

// Examine looks at an environment as it would be under the machine's variables. It changes nothing.
func Examine(ctx context.Context, machine toolchain.Machine, env *pyenv.Env) (Report, error) {
	hardware := make(chan toolchain.Hardware, 1)
	go func() { hardware <- machine.Hardware(ctx) }()
	x := &exam{
		Report:  Report{Python: env.Python, Torch: env.Torch(), Copies: []*Copy{}, Findings: []explain.Finding{}},
		machine: machine, env: env, system: loader.ReadSystem(ctx, machine.Root), libraries: env.Libraries(),
		target: install.Recorded(ctx, env), symbols: map[string]*symbolTable{},
	}
	var err error
	if x.status, err = x.target.Status(); err != nil {
		x.find("install-record", err.Error(), x.target.Base, "move the damaged record away, and install again")
	}
	x.loads = x.loadAll(machine.Env)
	x.Loaded = map[string][]string{}
	for _, l := range x.loads {
		for _, o := range l.process.Objects[1:] {
			if path := tidy(o.Path); !slices.Contains(x.Loaded[l.name], path) {
				x.Loaded[l.name] = append(x.Loaded[l.name], path)
			}
		}
	}
	x.listCopies()
	x.Hardware = <-hardware
	for _, check := range checks {
		check(x)
	}
	return x.Report, ctx.Err()
}

// find adds a finding, unless one of that kind has that evidence.
func (x *exam) find(kind explain.Kind, message, evidence, fix string) {
	if !slices.ContainsFunc(x.Findings, func(f explain.Finding) bool {
		return f.Kind == kind && (f.Evidence == evidence || f.Message == message)
	}) {
		x.Findings = append(x.Findings, explain.Finding{Kind: kind, Message: message, Evidence: evidence, Fix: fix})
	}
}

const noRebuild = "; rebuilding NCCL will not help"

// installCommand returns the command that installs an NCCL that suits the environment.
func (x *exam) installCommand() string {
	command := "ncclbuild install -python=" + text.Quote(x.env.Python)
	if len(x.Hardware.Capabilities()) == 0 {
		command += " -arch=YOUR_GPU"
	}
	return command
}

// reinstallCommand returns the command that puts a package's files back.
func (x *exam) reinstallCommand(p pyenv.Package) string {
	if p.Conda() {
		return fmt.Sprintf("conda install --force-reinstall -p %s %s", text.Quote(x.env.Prefix), text.Quote(p.Name+"="+p.Version))
	}
	return x.pip("install", "--force-reinstall", "--no-deps", p.Name+"=="+p.Version)
}

// pip returns a command of pip's, or of uv's in an environment that has no pip.
func (x *exam) pip(verb string, args ...string) string {
	if slices.ContainsFunc(x.env.Sites, func(site string) bool { return len(pyenv.WheelsIn(site, "pip-*")) > 0 }) {
		return text.Command(append([]string{x.env.Python, "-m", "pip", verb}, args...)...)
	}
	return text.Command(append([]string{"uv", "pip", verb, "--python", x.env.Python}, args...)...)
}
