package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// chooseToolchain takes the best candidate that works, together with the release that it builds.
func (r resolver) chooseToolchain() (Choices, error) {
	candidates, err := r.candidates()
	if err != nil {
		return Choices{}, err
	}
	if err := r.checkTorch(); err != nil {
		return Choices{}, err
	}
	queue, refusals := r.rank(candidates)
	if err := r.checkHasMachineCode(); err != nil && len(queue) > 0 { // otherwise its remedy would be refused too
		return Choices{}, err
	}
	var remedy string
	var refusedProviders []string
	for len(queue) > 0 {
		a := queue[0]
		queue = queue[1:]
		c, err := r.complete(a, installedOf(candidates))
		switch {
		case err == nil && a.toolkit != nil && len(c.Downloads) > 0 && !a.needsCompiler:
			// Another installed toolkit may be as good, and work as it is.
			a.needsCompiler = true
			queue = slices.Insert(queue, 0, a)
			slices.SortStableFunc(queue, r.compare)
		case err == nil:
			return r.adopt(a, c, refusals), nil
		case fault.StatusOf(err) != fault.StatusUnable:
			return Choices{}, err
		case a.toolkit != nil:
			refusals = append(refusals, err)
			remedy = cmp.Or(remedy, fault.FixOf(err))
		case !slices.Contains(refusedProviders, a.offer.From()):
			// What stops one of a provider's downloads mostly stops the others too, so it is told once.
			refusedProviders = append(refusedProviders, a.offer.From())
			refusals = append(refusals, err)
			if remedy == "" || r.facts.failed[a.offer.From()] != nil {
				remedy = fault.FixOf(err)
			}
		}
	}
	if remedy == "" {
		remedy = r.whatWouldWork()
	}
	return Choices{}, r.refuse(candidates, refusals).Fix("%s", remedy)
}

// rank returns the candidates that can build, the best first, and the refusals that the user should hear of.
func (r resolver) rank(candidates []candidate) (able []assessment, refusals []error) {
	for _, c := range candidates {
		a, err := r.assess(c)
		if err == nil {
			able = append(able, a)
		} else if c.toolkit != nil || r.request.CUDA.By != "" && len(refusals) == 0 {
			refusals = append(refusals, fmt.Errorf("%s %w", c, err))
		}
	}
	slices.SortStableFunc(able, r.compare)
	return able, refusals
}

func installedOf(candidates []candidate) (toolkits []toolchain.Toolkit) {
	for _, c := range candidates {
		if c.toolkit != nil {
			toolkits = append(toolkits, *c.toolkit)
		}
	}
	return toolkits
}

// complete returns the choices of a whole toolchain around a toolkit, or of the download that brings one.
func (r resolver) complete(a assessment, installed []toolchain.Toolkit) (Choices, error) {
	if a.toolkit != nil {
		return r.chooseCompiler(a, installed)
	}
	otherwise := fmt.Sprintf("install the CUDA %s toolkit (NVIDIA's package cuda-minimal-build-%d-%d) with g++ %d or older, and name it with -cuda",
		a.cuda.Version, a.cuda.Version.Major(), a.cuda.Version.Minor(), a.cuda.MaxGCC)
	if err := r.cannotDownload(a.String(), *a.offer, otherwise); err != nil {
		return Choices{}, err
	}
	compiler, err := r.foreseeCompiler(a)
	return Choices{Downloads: append([]toolchain.Download{a.offer.Download}, compiler...)}, err
}

func (r resolver) refuse(candidates []candidate, refusals []error) *fault.Error {
	lines := Notes(slices.Clone(r.facts.machine.toolkits.Skipped))
	for _, refusal := range refusals {
		lines.add(refusal.Error())
	}
	if named := r.request.CUDA; named.By != "" {
		return fault.Unable("cannot use %s: %s", named.asTyped(), strings.Join(lines, "\n  "))
	}
	if len(installedOf(candidates)) == 0 {
		lines = slices.Insert(lines, 0, "none is on PATH, in the Python environment, under /usr/local or under /opt")
	}
	return fault.Unable("no usable CUDA toolkit:\n  %s", strings.Join(lines, "\n  "))
}

// adopt adds to the choice of a toolchain all that follows from its assessment.
func (r resolver) adopt(a assessment, c Choices, refusals []error) Choices {
	c.Release, c.Location = a.release, r.request.Location
	targets, leftOut := r.merged(a)
	c.Targets, c.CUDA = targets, a.cuda.Version
	c.PoolFallback, c.Host = a.poolFallback, r.host(a.targets)
	c.Why = Reasons{Release: r.whyRelease(a), Targets: r.targets.why, Toolkit: r.whyToolkit(a)}
	c.Notes = slices.Concat(r.targets.notes, c.Notes)
	c.Notes.add(slices.Concat(a.notes, leftOut)...)
	if a.knownToFail {
		c.Notes.addf("warning: the build is likely to fail, because %s", a.failure.What)
	}
	c.Notes.add(r.notePassedOver(a)...)
	c.Notes.add(r.noteNewerCUDA(a.cuda.Version)...)
	c.Notes.add(r.facts.machine.toolkits.Skipped...)
	for _, refusal := range refusals {
		why := refusal.Error()
		if e, ok := errors.AsType[noCompiler](refusal); ok {
			why = e.brief()
		}
		c.Notes.addf("not used: %s", why)
	}
	if driver := r.facts.Destination.Hardware.Driver; !a.cuda.RunsOn(driver) {
		c.Notes.addf("warning: the library will need driver %s or later, and this machine has %s", a.cuda.DriverToRun, driver)
	}
	return c
}

// notePassedOver says why the planner did not take the release that it starts from, or the one that it would prefer.
func (r resolver) notePassedOver(a assessment) (notes Notes) {
	needed := r.facts.Destination.Needed
	first := r.catalog.Default(a.cuda.Version)
	if needed.Version.Known() {
		first, _ = r.catalog.Find(needed.Version.String())
	}
	if f, ruledOut := r.catalog.RuleOut(first, a.setup(), needed); ruledOut && !r.request.FixesRelease() && first.Tag != a.release.Tag {
		notes.addf("NCCL %s is not used: %s", first.Tag, f.What)
	}
	if f, fallsShort := r.catalog.Shortcoming(a.release, a.setup()); fallsShort && needed.Version.Known() && !r.request.FixesRelease() {
		notes.addf("torch expects NCCL %s, and the cost of keeping to it is that %s. -tag builds a later release, "+
			"which pip and uv replace whenever they install torch again", needed.Version, f.What)
	}
	return notes
}

func (r resolver) noteNewerCUDA(cuda recipes.Version) (notes Notes) {
	if newest := r.catalog.NewestCUDA(); newest.Less(cuda) {
		notes.addf("CUDA %s is newer than any that ncclbuild knows, so it is treated like CUDA %s", cuda, newest)
	}
	return notes
}

func (r resolver) whyToolkit(a assessment) string {
	switch {
	case a.toolkit == nil:
		return fmt.Sprintf("to be downloaded from %s: %s", a.offer.From(), a.offer.Download)
	case r.request.CUDA.By != "":
		return "as " + r.request.CUDA.By + " asks"
	}
	return "found through " + a.toolkit.FoundBy
}

func (r resolver) whyRelease(a assessment) string {
	shortcoming, defaultFallsShort := r.catalog.Shortcoming(r.catalog.Default(a.cuda.Version), a.setup())
	switch ofTorch := r.facts.Destination.Needed.Version; {
	case r.request.FixesRelease():
		return r.request.WhyRelease
	case r.request.Location.Kind == source.Debian:
		return "the release that Debian has, or the nearest that builds"
	case ofTorch.Equal(a.release.Version):
		return "the release that the environment's torch expects"
	case ofTorch.Known():
		return fmt.Sprintf("the nearest to torch's %s that builds, works on these GPUs and has every symbol needed", ofTorch)
	case !a.poolFallback && r.catalog.NeedsPoolFallback(r.catalog.Default(a.cuda.Version), a.setup()):
		return "the newest that needs no CUDA memory pools, which Kepler and Maxwell GPUs lack"
	case r.catalog.Default(a.cuda.Version).Tag == a.release.Tag:
		return fmt.Sprintf("the default for CUDA %d", a.cuda.Version.Major())
	case defaultFallsShort:
		return "the default will not do, because " + shortcoming.What
	}
	return "the nearest to the default that builds and has every symbol needed"
}
