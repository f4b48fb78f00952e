// Package inspect describes an NCCL library from anywhere, without loading it, and judges it for some GPUs.
package inspect

import (
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/foreign"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
	"ncclbuild/recipes"
)

// Report describes a library.
type Report struct {
	Library string         `json:"library"`
	Version dotted.Version `json:"version"`
	CUDA    dotted.Version `json:"cuda"`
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
	// Serves is nil if there was no GPU to ask about.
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

// Describe reads a library, and judges it for a host, which may have no GPUs.
func Describe(found foreign.Found, host recipes.Host, catalog recipes.Catalog) (Report, error) {
	r := Report{
		Library: found.Path, Version: found.Version, CUDA: found.CUDA, Code: found.Code, Partial: found.Partial,
		Faults: []string{}, GPUs: []Answer{}, Problems: []string{},
	}
	versions, err := elfx.ReadVersions(found.Path)
	if err != nil {
		return r, err
	}
	r.Glibc, r.GlibCXX = elfx.Newest(versions.Needed, elfx.Glibc), elfx.Newest(versions.Needed, elfx.GlibCXX)
	if found.CUDA.Known() {
		r.Driver = catalog.AboutCUDA(found.CUDA).DriverToRun
	}

	setup := recipes.Setup{CUDA: found.CUDA, PoolFallback: found.PoolFallback}
	if setup.Targets = found.Code; len(host.GPUs) > 0 {
		setup.Targets = gencode.ForGPUs(host.GPUs...)
	}
	for _, f := range catalog.Faults(recipes.Release{Version: found.Version}, setup) {
		if f.Effect != recipes.Fails && !slices.Contains(r.Faults, f.What) { // it has plainly been built
			r.Faults = append(r.Faults, f.What)
		}
	}
	if len(host.GPUs) == 0 {
		return r, nil
	}
	for _, gpu := range host.GPUs {
		r.GPUs = append(r.GPUs, Answer{gpu, supports[found.Code.Serves(gpu)]})
	}
	for _, p := range catalog.Problems(found.Library, host) {
		r.Problems = append(r.Problems, p.String())
	}
	if len(found.Code) == 0 {
		r.Problems = append(r.Problems, "it has no GPU code at all")
	}
	if found.Partial {
		r.Problems = append(r.Problems, "it was built with -only, and the kernels that were left out do nothing")
	}
	r.Serves = new(len(r.Problems) == 0)
	return r, nil
}

// CheckSystem adds to a report that has an answer the symbol versions that this machine's libraries lack.
func (r *Report) CheckSystem(process *loader.Process) {
	library, _ := process.Open(r.Library, process.Main, loader.Local)
	if r.Serves == nil || library == nil {
		return
	}
	if unmet, _ := library.UnmetVersions(); len(unmet) > 0 {
		need := unmet[len(unmet)-1]
		r.Problems, r.Serves = append(r.Problems, "it needs "+need.Version+", which this machine's "+need.Library+" lacks"), new(false)
	}
}
