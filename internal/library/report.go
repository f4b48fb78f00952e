package library

import (
	"context"
	"os"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Report is what `inspect` says of a library.
type Report struct {
	Library string         `json:"library"`
	Version dotted.Version `json:"version"`
	CUDA    dotted.Version `json:"cuda"`
	CPU     cpu.Arch       `json:"cpu"`
	Code    gencode.List   `json:"code"`
	Partial bool           `json:"partial"` // it is known to have been built with few kernels

	// These are the oldest that it can run with.
	Glibc   dotted.Version `json:"glibc"`
	GlibCXX dotted.Version `json:"glibcxx"`
	Driver  dotted.Version `json:"driver"`

	// Faults are those of the release on the GPUs that were asked about, or else on any that it has code for.
	Faults []string `json:"faults"`
	// GPUs has an answer for each capability that was asked about.
	GPUs []Answer `json:"gpus"`
	// Problems are the reasons why it cannot serve those GPUs or this machine.
	Problems []string `json:"problems"`
	// Serves is nil if it has no problem, and there was no GPU to ask about.
	Serves *bool `json:"serves"`
}

// Answer says what a library has for one kind of GPU.
type Answer struct {
	Capability gencode.Capability `json:"capability"`
	Has        Support            `json:"has"`
}

// Support is the best code that a library has for a GPU.
type Support string

var supports = map[gencode.Support]Support{gencode.MachineCode: "machine code", gencode.OnlyPTX: "only PTX", gencode.NoCode: "no code"}

// Describe reports a verdict that was given for a host, which may have no GPUs.
func Describe(catalog recipes.Catalog, v Verdict, host Host) Report {
	l := v.Library
	r := Report{
		Library: l.Path, Version: l.Version, CUDA: l.CUDA, CPU: l.CPU, Code: l.Code, Partial: l.Partial, Glibc: l.Glibc, GlibCXX: l.GlibCXX,
		Faults: []string{}, GPUs: []Answer{}, Problems: v.Reasons(),
	}
	if l.CUDA.Known() {
		r.Driver = catalog.AboutCUDA(l.CUDA).DriverToRun
	}
	setup := recipes.Setup{CUDA: l.CUDA, GCC: l.GCC, Make: l.Make, Commits: l.Commits, PoolFallback: l.PoolFallback, CPU: l.CPU}
	setup.Driver, setup.VirtualGPU, setup.RDMA = host.Driver, host.HasVirtualGPU(), host.RDMA
	if setup.Targets = l.Code; len(host.GPUs) > 0 {
		setup.Targets = gencode.ForGPUs(host.Capabilities()...)
	}
	for _, f := range catalog.Faults(recipes.Release{Version: l.Version}, setup) {
		if f.Effect != recipes.Fails && !slices.Contains(r.Faults, f.What) { // it has plainly been built
			r.Faults = append(r.Faults, f.What)
		}
	}
	for _, gpu := range host.Capabilities() {
		r.GPUs = append(r.GPUs, Answer{gpu, supports[l.Code.Serves(gpu)]})
	}
	if len(host.GPUs) > 0 || !v.Serves() {
		r.Serves = new(v.Serves())
	}
	return r
}

// Inspect describes the library that a path holds. It judges it for the GPUs that arch names, or else for this machine, and in either
// case for the Python environment.
func Inspect(ctx context.Context, m toolchain.Machine, path, arch, python string) (*Report, error) {
	host, err := hostToJudgeFor(ctx, m, arch, python)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "ncclbuild-inspect-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	found, err := Find(path, scratch, m.Home)
	if err != nil {
		return nil, err
	}
	if found.CPU.IsForeign() && (arch != "" || len(host.GPUs) == 0) { // it is not meant for this machine, or for its Python
		host = Host{}.With(host.Capabilities()...)
	}
	report := Describe(m.Catalog, Judge(m.Catalog, found.Library, host), host)
	if files.Within(report.Library, scratch) {
		report.Library = path + ": " + strings.TrimPrefix(report.Library, scratch+"/")
	}
	return &report, nil
}

func hostToJudgeFor(ctx context.Context, m toolchain.Machine, arch, place string) (host Host, err error) {
	named, native, err := ParseGPUs(arch)
	if err != nil {
		return host, err
	}
	python, err := pyenv.Find(ctx, place, m.Env)
	if err != nil {
		return host, err
	}
	if native {
		host = Here(ctx, m, m.Hardware(ctx), python).With(named...)
	} else {
		host = Here(ctx, m, toolchain.Hardware{}, python).Elsewhere(named...)
	}
	if arch != "" && len(host.GPUs) == 0 {
		return host, fault.Usage("-arch=%s matches no GPU on this machine", arch).Fix("name the GPUs, as in -arch=v100")
	}
	return host, nil
}
