package resolve

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// world is a machine on paper, which meets the planner's needs.
type world struct {
	gpus       []gencode.Capability
	driver     string
	toolkits   []string // versions of CUDA
	compilers  []string // versions of GCC
	torchCUDA  string
	torchNCCL  string
	symbols    []string
	noConda    bool
	onlyDebian bool // upstream cannot be reached
	catalog    recipes.Catalog

	downloads []string // in the order in which they were asked for
}

func (w *world) facts() Facts {
	d := Destination{TorchCUDA: dotted.Find(w.torchCUDA), Needed: recipes.Requirements{Version: dotted.Find(w.torchNCCL), Symbols: w.symbols}}
	d.Hardware.Driver = dotted.Find(w.driver)
	for _, capability := range w.gpus {
		d.Hardware.GPUs = append(d.Hardware.GPUs, toolchain.GPU{Name: "GPU " + capability.String(), Capability: capability})
	}
	return Facts{Platform: "linux/amd64", Destination: d}
}

// settle runs the builder's loop.
func (w *world) settle(request Request) (Outcome, error) {
	facts := w.facts()
	for range 100 {
		outcome, err := Resolve(request, facts, w.catalog)
		if err != nil || outcome.Need == nil {
			return outcome, err
		}
		facts = w.meet(outcome.Need, facts)
	}
	return Outcome{}, errors.New("the planner never ends")
}

func (w *world) meet(need Need, facts Facts) Facts {
	switch need := need.(type) {
	case NeedToolkits:
		return facts.WithToolkits(w.findToolkits())
	case NeedCompanions:
		compilers := w.compilers
		if need.Toolkit.Provided {
			compilers = slices.Concat([]string{"12.4"}, compilers)
		}
		return facts.WithCompanions(need, Companions{Runtime: toolchain.Runtime{Static: true}, Compilers: compilers})
	case NeedCompiler:
		return facts.WithCompiler(need, Compiler{Compiler: toolchain.Compiler{Path: need.Path, Family: toolchain.GCC, Version: dotted.Find(need.Path)}})
	case NeedProbe:
		probe := Probe{Toolchain: toolchain.Toolchain{Toolkit: need.Toolkit, Runtime: need.Runtime, Compiler: need.Compiler}}
		if need.Compiler.Version.Major() > w.catalog.AboutCUDA(need.Toolkit.Version).MaxGCC {
			probe.Err = fmt.Errorf("%s fails the probe", need.Compiler.Name())
		}
		return facts.WithProbe(need, probe)
	case NeedDownload:
		w.downloads = append(w.downloads, need.Download.Name())
		return facts.WithDownload()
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
		tree = source.Tree{Digest: files.HashWords("fork"), Release: recipes.Release{Version: dotted.Find("2.22.3")}}
	}
	w.downloads = append(w.downloads, tree.Release.Name())
	return facts.WithSource(tree)
}

func (w *world) findToolkits() (found Toolkits) {
	add := func(version recipes.Version, downloaded bool) {
		found.Installed = append(found.Installed, toolchain.Toolkit{
			NVCC: fmt.Sprint("/cuda-", version, downloaded), Version: version, Provided: downloaded, Abilities: w.catalog.AboutCUDA(version).Abilities,
		})
	}
	for _, version := range w.toolkits {
		add(dotted.Find(version), false)
	}
	m := toolchain.Machine{Home: "/nonexistent", Catalog: w.catalog}
	if !w.noConda {
		m.Env = run.Env{"MAMBA_EXE=/bin/sh"} // any program will do
	}
	for _, offer := range m.ToolkitOffers() {
		if slices.Contains(w.downloads, offer.Name()) {
			add(offer.CUDA(), true)
		} else {
			found.Offers = append(found.Offers, offer)
		}
	}
	return found
}

// summary puts the outcome of a request in one line.
func (w *world) summary(request Request) string {
	outcome, err := w.settle(request)
	if err != nil {
		return fmt.Sprintf("status %d: %v; fix: %s", fault.StatusOf(err), err, fault.FixOf(err))
	}
	c := outcome.Choices
	return fmt.Sprintf("%s for %s with CUDA %s and %s; downloads %v; fast %v; notes: %s",
		c.Release.Name(), c.Targets.Names(), c.CUDA, c.Toolchain.Compiler.Name(), w.downloads, c.Fast, strings.Join(c.Notes, " | "))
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

func tag(name string) asking {
	return func(r *Request) {
		r.Release, _ = recipes.Find(name)
		r.WhyRelease = "as -tag asks"
	}
}

func cuda(version string) asking { return func(r *Request) { r.CUDA = Named{version, "-cuda"} } }

func fork(r *Request) {
	r.Origin, r.WhyRelease = source.Origin{Kind: source.Git, Location: "https://fork"}, "what -source holds"
}

func force(r *Request)      { r.Force = true }
func offline(r *Request)    { r.Offline = true }
func withSource(r *Request) { r.WithSource = true }
