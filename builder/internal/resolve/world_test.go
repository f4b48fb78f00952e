package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"ncclbuild/builder/internal/makeopt"
	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// world is a machine on paper, which meets the planner's needs.
type world struct {
	cpu        cpu.Arch // amd64 if it is empty
	rdma       bool
	gpus       []gencode.Capability
	driver     string
	toolkits   []string // versions of CUDA
	compilers  []string // versions of GCC
	torchCUDA  string
	torchNCCL  string
	symbols    []string
	torchCode  string
	torchPins  bool // exactly that release
	virtual    bool // the GPUs are
	undeclared []recipes.Declaration
	noConda    bool
	oldGlibc   bool   // conda-forge's toolkits cannot run
	down       string // a provider that cannot be reached
	onlyDebian bool   // upstream cannot be reached
	catalog    recipes.Catalog

	downloads []string // in the order in which they were asked for
}

func (w *world) facts() Facts {
	d := Destination{TorchCUDA: dotted.Find(w.torchCUDA), Needed: recipes.Requirements{Version: dotted.Find(w.torchNCCL), Exact: w.torchPins, Symbols: w.symbols}}
	d.Hardware.Driver, d.Hardware.RDMA = dotted.Find(w.driver), w.rdma
	for _, capability := range w.gpus {
		d.Hardware.GPUs = append(d.Hardware.GPUs, toolchain.GPU{Name: "GPU " + capability.String(), Capability: capability, Virtual: w.virtual})
	}
	facts := Facts{Platform: "linux/" + string(cmp.Or(w.cpu, cpu.AMD64)), Destination: d, Undeclared: w.undeclared}
	if w.torchCUDA != "" {
		code, _ := gencode.Parse(w.torchCode, gencode.Torch)
		facts.Torch = &Torch{Version: "2", CUDA: d.TorchCUDA, Code: code.Codes}
	}
	return facts
}

// settle runs the builder's loop.
func (w *world) settle(request Request) (Decision, error) {
	facts := w.facts()
	for range 100 {
		outcome, err := Resolve(request, facts, w.catalog)
		if err != nil || outcome.Need == nil {
			return outcome, err
		}
		facts = w.meet(outcome.Need, facts)
	}
	return Decision{}, errors.New("the planner never ends")
}

func (w *world) meet(need Need, facts Facts) Facts {
	switch need := need.(type) {
	case NeedToolkits:
		return facts.WithToolkits(w.findToolkits())
	case NeedRuntime:
		compilers := w.compilerPaths()
		if strings.HasPrefix(need.Toolkit.NVCC, "conda-forge") {
			compilers = slices.Insert(compilers, 0, "cache/12.4")
		}
		return facts.WithRuntime(need, RuntimeAndCompilers{Runtime: toolchain.Runtime{Static: true}, Compilers: compilers})
	case NeedCompiler:
		prefix, _ := path.Split(need.Path)
		compiler := toolchain.Compiler{Path: need.Path, Prefix: prefix, Family: toolchain.GCC, Version: dotted.Find(need.Path)}
		return facts.WithCompiler(need, Compiler{Compiler: compiler})
	case NeedProbe:
		probe := Probe{Toolchain: toolchain.Toolchain{Toolkit: need.Toolkit, Runtime: need.Runtime, Compiler: need.Compiler}}
		if need.Compiler.Version.Major() > w.catalog.AboutCUDA(need.Toolkit.Version).MaxGCC {
			probe.Err = fmt.Errorf("%s fails the probe", need.Compiler.Name())
		}
		return facts.WithProbe(need, probe)
	case NeedDownload:
		if need.Download.From() == w.down {
			return facts.WithFailedDownload(need, fault.Unable("it cannot be reached").Fix("check the network"))
		}
		w.downloads = append(w.downloads, label(need.Download))
		return facts.WithDownload(need)
	case NeedSource:
		return w.fetch(need, facts)
	}
	panic(need)
}

func (w *world) fetch(need NeedSource, facts Facts) Facts {
	if debians := w.catalog.Default(recipes.Version{}); w.onlyDebian && need.Release.Tag != debians.Tag {
		return facts.WithUnavailableSource(need, debians, fault.Unable("%s cannot be had", need.Release.Tag))
	}
	tree := source.Tree{Digest: need.Release.Tree, Release: need.Release}
	if !need.Release.Pinned() {
		version := cmp.Or(need.Release.Version, dotted.Find("2.22.3"))
		tree = source.Tree{Digest: files.HashWords("fork"), Release: recipes.Release{Version: version}}
	}
	w.downloads = append(w.downloads, cmp.Or(need.Release.Tag, need.Release.Commit, tree.Release.Name()))
	return facts.WithSource(tree)
}

// label names a download in a way that does not depend on its hashes.
func label(d toolchain.Download) string {
	if d.From() == "NVIDIA" {
		return "nvidia-" + d.CUDA().String()
	}
	return d.Name()
}

func (w *world) compilerPaths() []string {
	paths := slices.Clone(w.compilers)
	for _, name := range w.downloads {
		if major, isCompiler := strings.CutPrefix(name, "gxx-"); isCompiler {
			paths = append(paths, "cache/"+major+".4")
		}
	}
	return paths
}

func (w *world) findToolkits() (found Toolkits) {
	add := func(version recipes.Version, from string) {
		abilities := w.catalog.AboutCUDA(version).Abilities
		toolkit := toolchain.Toolkit{NVCC: from + "/" + version.String(), Version: version, Provided: from != "", Abilities: abilities}
		found.Installed = append(found.Installed, toolkit)
	}
	for _, version := range w.toolkits {
		add(dotted.Find(version), "")
	}
	m := toolchain.Machine{Home: "/nonexistent", Catalog: w.catalog}
	if !w.noConda {
		m.Env = run.Env{"MAMBA_EXE=/bin/sh"} // any program will do
	}
	for _, offer := range m.ToolkitOffers() {
		if w.oldGlibc && offer.HasCompiler() {
			offer.Obstacle = fault.Unable("this machine is too old").Fix("use a newer one")
		}
		if slices.Contains(w.downloads, label(offer.Download)) {
			add(offer.CUDA(), offer.From())
		} else {
			found.Offers = append(found.Offers, offer)
		}
	}
	found.Compilers, found.CompilerOffers = w.compilerPaths(), m.CompilerOffers()
	maps.DeleteFunc(found.CompilerOffers, func(_ int, offer toolchain.Offer) bool { return slices.Contains(w.downloads, offer.Name()) })
	return found
}

// summary puts the outcome of a request in one line.
func (w *world) summary(request Request) string {
	outcome, err := w.settle(request)
	if err != nil {
		return fmt.Sprintf("status %d: %v; fix: %s", fault.StatusOf(err), err, fault.FixOf(err))
	}
	c := outcome.Choices
	return fmt.Sprintf("%s for %s with CUDA %s and %s; method %d; fallback %v; downloads %v; fast %v %s; notes: %s",
		c.Release.Name(), c.Targets.Names(), c.CUDA, c.Toolchain.Compiler.Name(), outcome.Spec.Settings().Method,
		c.PoolFallback, w.downloads, c.Fast, c.WhyNotFast, strings.Join(c.Notes, " | "))
}

// The changes that options make to a request.

type asking func(*Request)

func request(options ...asking) (r Request) {
	for _, option := range options {
		option(&r)
	}
	return r
}

func arch(list string) asking {
	return func(r *Request) {
		r.Targets, _ = gencode.Parse(list, gencode.Usual)
		r.TargetsBy = "-arch"
	}
}

func variable(name, list string, dialect gencode.Dialect) asking {
	return func(r *Request) {
		r.Targets, _ = gencode.Parse(list, dialect)
		r.TargetsBy = name
	}
}

func keeping(capabilities ...gencode.Capability) asking {
	return func(r *Request) {
		for _, c := range capabilities {
			r.Kept = append(r.Kept, gencode.Machine(gencode.Arch{Capability: c}))
		}
	}
}

func makeOptions(typed string) asking { return func(r *Request) { r.Make, _ = makeopt.Parse(typed) } }

func poolFallback(on bool) asking { return func(r *Request) { r.PoolFallback = &on } }

func tag(name string) asking {
	return func(r *Request) {
		r.Release, _ = (recipes.Catalog{}).Find(name)
		r.WhyRelease = "as -tag asks"
	}
}

func cuda(version string) asking { return func(r *Request) { r.CUDA = Named{version, "-cuda"} } }

func fork(r *Request) {
	r.Location, r.WhyRelease = source.Location{Kind: source.Git, Address: "https://fork"}, "what -source holds"
}

func force(r *Request)      { r.Force = true }
func offline(r *Request)    { r.Offline = true }
func withSource(r *Request) { r.WithSource = true }
