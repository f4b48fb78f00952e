package library

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/system/loader"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Judge says whether a library serves a host. With no GPU to judge by, a library of ours must at least work on those that
// it was built for.
func Judge(catalog recipes.Catalog, l Library, h Host) Verdict {
	if len(h.GPUs) == 0 && (l.Key != "" || l.Path == "") {
		h = h.With(l.Code.Capabilities()...)
	}
	j := judge{catalog, l, h, &Verdict{Library: l}}
	j.checkSystem()
	j.checkFunctions()
	j.checkDriver()
	for _, gpu := range h.GPUs {
		j.checkGPU(gpu)
	}
	j.checkFaults(toolchain.GPU{}, nil)
	if h.Needs.CapturesGraphs && l.CUDA.Satisfies("< 11.3") {
		j.add(Problem{Kind: NoGraphCapture, What: fmt.Sprintf("it was built with CUDA %s, and graph capture needs CUDA 11.3 or later", l.CUDA)})
	}
	if l.Partial {
		j.add(Problem{Kind: FewKernels, What: FewKernelsReason})
	}
	return *j.verdict
}

// judge holds the inputs of one verdict.
type judge struct {
	catalog recipes.Catalog
	library Library
	host    Host
	verdict *Verdict
}

func (j judge) add(p Problem) {
	if !slices.ContainsFunc(j.verdict.Problems, func(other Problem) bool { return other.String() == p.String() }) {
		j.verdict.Problems = append(j.verdict.Problems, p)
	}
}

func (j judge) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(j.verdict.Notes, note) {
		j.verdict.Notes = append(j.verdict.Notes, note)
	}
}

// checkSystem finds the libraries that the file needs as the host's program would, and checks their symbol versions.
func (j judge) checkSystem() {
	l, h := j.library, j.host
	if h.Glibc.Known() && h.Glibc.Less(l.Glibc) {
		j.add(Problem{Kind: SystemTooOld, What: fmt.Sprintf("it needs glibc %s, and the machine has glibc %s", l.Glibc, h.Glibc)})
	}
	if l.CPU == cpu.ARM64 && l.Path != "" && l.LargestPage < 64<<10 {
		j.note("%s was linked for small memory pages, so it cannot load on a kernel with pages of 64 KB, as Grace servers have", l.Name())
	}
	if h.Process == nil || l.Path == "" {
		return
	}
	if l.CPU.IsForeign() {
		j.add(Problem{Kind: OtherProcessor, What: fmt.Sprintf("it is for %s processors, and this machine is %s", l.CPU, cpu.Own)})
		return
	}
	process := h.Process.Fork()
	o, failures := process.Open(l.Path, process.Main, loader.Local)
	if o == nil {
		j.add(Problem{Kind: CannotLoad, What: fmt.Sprintf("it cannot be loaded: %v", failures[0].Err)})
		return
	}
	if i := slices.IndexFunc(o.Needed, func(name string) bool { return o.Deps[name] == nil }); i >= 0 {
		j.add(Problem{Kind: CannotLoad, What: fmt.Sprintf("it needs %s, which the loader does not find", o.Needed[i])})
	}
	if unmet, _ := o.UnmetVersions(); len(unmet) > 0 {
		need := unmet[len(unmet)-1]
		j.add(Problem{Kind: SystemTooOld, What: fmt.Sprintf("it needs %s, which %s lacks", need.Version, o.Deps[need.Library].Path), Dependency: need.Library})
	}
}

// checkFunctions gives a problem for each library of the environment that would not load.
func (j judge) checkFunctions() {
	lackingFor := map[string][]string{}
	for _, function := range j.library.lacks(j.catalog, j.host.Needs.Symbols) {
		by := cmp.Or(j.host.Needs.NeededBy[function], "the environment")
		lackingFor[by] = append(lackingFor[by], function)
	}
	for _, by := range slices.Sorted(maps.Keys(lackingFor)) {
		p := Problem{Kind: LacksFunction, NeededBy: by, Functions: lackingFor[by]}
		p.What = fmt.Sprintf("it lacks %s, which %s needs", strings.Join(p.Functions, ", "), by)
		if first, isKnown := j.catalog.FirstWithAll(p.Functions); isKnown {
			p.FirstWith = first.Version
		}
		j.add(p)
	}
}

func (j judge) checkDriver() {
	l, driver := j.library, j.host.Driver
	if cuda := j.catalog.AboutCUDA(l.CUDA); l.CUDA.Known() && !cuda.RunsOn(driver) {
		j.add(Problem{Kind: DriverTooOld, What: fmt.Sprintf("it is built with CUDA %s, which needs driver %s or later, and the driver is %s", l.CUDA, cuda.DriverToRun, driver)})
	}
}

// checkGPU judges the code that the driver would take for a GPU: the newest machine code, or else the newest PTX.
func (j judge) checkGPU(gpu toolchain.GPU) {
	l, driver := j.library, j.host.Driver
	used := gencode.Machine(gencode.Arch{Capability: gpu.Capability})
	support, forPTX := l.Code.Serves(gpu.Capability), j.catalog.AboutCUDA(l.CUDA).DriverForPTX
	switch {
	case len(l.Code) == 0 && l.Path == "": // its code is not known
	case support == gencode.NoCode:
		j.add(Problem{Kind: NoCode, GPU: gpu, What: "it has " + cmp.Or(l.Code.Names(), "no GPU code at all")})
		return
	case support == gencode.OnlyPTX && driver.Known() && l.CUDA.Known() && driver.Less(forPTX):
		j.add(Problem{Kind: NoCode, GPU: gpu, What: fmt.Sprintf("it has %s, and its PTX needs driver %s", l.Code.Names(), forPTX)})
		return
	default:
		usable := slices.DeleteFunc(l.Code.Sorted(), func(c gencode.Code) bool {
			return !c.RunsOn(gpu.Capability) || c.PTX && support == gencode.MachineCode
		})
		used.From = usable[len(usable)-1].From
	}
	if support == gencode.OnlyPTX {
		j.note("%s has only PTX for %s, which the driver takes minutes to compile at the first start", l.Name(), gpu)
	}
	j.checkFaults(gpu, gencode.List{used})
}

// checkFaults applies the catalog's faults, on one GPU with the code that it runs, or else apart from any.
func (j judge) checkFaults(gpu toolchain.GPU, used gencode.List) {
	l, ofTorch := j.library, j.host.Needs.Version
	setup := recipes.Setup{
		CUDA: l.CUDA, GCC: l.GCC, Make: l.Make, PoolFallback: l.PoolFallback, Commits: l.Commits,
		Targets: used, VirtualGPU: gpu.Virtual, Driver: j.host.Driver, TorchNCCL: ofTorch, CPU: l.CPU, RDMA: j.host.RDMA,
	}
	if l.OldFallback && j.catalog.NeedsPoolFallback(recipes.Release{Version: l.Version}, setup) {
		// Whether a virtual GPU has pools, and so never reaches the fallback, cannot be seen from here.
		j.add(Problem{Kind: BrokenOnGPU, GPU: gpu, Unsure: gpu.Virtual,
			What: "it has the fallback for memory pools of ncclbuild 0.1, which can hang a program that destroys a CUDA graph"})
	}
	for _, f := range j.catalog.Faults(recipes.Release{Version: l.Version}, setup) {
		switch {
		case f.Effect == recipes.Fails: // a matter for the planner
		case !f.RulesOut(l.Version, ofTorch):
			j.note("known fault of %s: %s", l.Name(), f.What)
		case f.Trigger == recipes.ByTorch:
			j.add(Problem{Kind: OlderThanTorch, What: fmt.Sprintf("%s (torch was compiled with NCCL %s)", f.What, ofTorch)})
		case f.Trigger == recipes.ByGPU || f.Trigger == recipes.ByVirtualGPU:
			j.add(Problem{Kind: BrokenOnGPU, GPU: gpu, What: f.What, FixedBy: f.FixedBy, Unsure: f.Trigger == recipes.ByVirtualGPU})
		default:
			j.add(Problem{Kind: KnownFault, What: f.What, FixedBy: f.FixedBy})
		}
	}
}

// JudgeTorch returns the reasons why a torch's own kernels cannot run on a host, which no NCCL can mend.
func JudgeTorch(catalog recipes.Catalog, cuda dotted.Version, code gencode.List, h Host) []Problem {
	if len(h.GPUs) == 0 {
		code = nil
	}
	return Judge(catalog, Library{CUDA: cuda, Code: code}, h).Except(func(p Problem) bool { return p.Kind != NoCode && p.Kind != DriverTooOld }).Problems
}
