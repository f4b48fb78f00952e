package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/dotted"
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
	able, refusals := r.rank(candidates)
	remedy := ""
	for _, a := range able {
		c, err := r.complete(a, installedOf(candidates))
		switch {
		case err == nil:
			return r.adopt(a, c, refusals), nil
		case fault.StatusOf(err) != fault.StatusUnable:
			return Choices{}, err
		case !errors.Is(err, errCannotDownload) || !errors.Is(errors.Join(refusals...), errCannotDownload):
			// What stops one download stops the others too, so it is told once.
			refusals = append(refusals, err)
			remedy = cmp.Or(remedy, fault.FixOf(err))
		}
	}
	return Choices{}, r.refuse(candidates, refusals).Fix("%s", cmp.Or(remedy, r.whatWouldWork()))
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
	if a.toolkit == nil {
		return Choices{Download: &a.offer.Download}, r.canDownload(a.candidate)
	}
	return r.chooseCompiler(a, installed)
}

func (r resolver) refuse(candidates []candidate, refusals []error) *fault.Error {
	lines := slices.Clone(r.facts.machine.toolkits.Skipped)
	for _, refusal := range refusals {
		lines = append(lines, refusal.Error())
	}
	if by := r.request.CUDA.By; by != "" {
		return fault.Unable("%s cannot be followed: %s", by, strings.Join(lines, "\n  "))
	}
	if len(installedOf(candidates)) == 0 {
		lines = slices.Insert(lines, 0, "none is on PATH, in the Python environment, under /usr/local or under /opt")
	}
	return fault.Unable("no usable CUDA toolkit:\n  %s", strings.Join(lines, "\n  "))
}

// adopt adds to the choice of a toolchain all that follows from its assessment.
func (r resolver) adopt(a assessment, c Choices, refusals []error) Choices {
	c.Release, c.Origin = a.release, r.request.Origin
	c.Targets, c.CUDA = a.targets, a.cuda.Version
	c.Why = Reasons{Release: r.whyRelease(a), Targets: r.targets.why, Toolkit: r.whyToolkit(a)}
	c.Notes = slices.Concat(r.targets.notes, c.Notes)
	c.Notes.add(a.notes...)
	c.Notes.add(r.facts.machine.toolkits.Skipped...)
	for _, refusal := range refusals {
		c.Notes.addf("not used: %v", refusal)
	}
	if driver := r.facts.Destination.Hardware.Driver; !a.cuda.RunsOn(driver) {
		c.Notes.addf("warning: the library will need driver %s or later, and this machine has %s", a.cuda.DriverToRun, driver)
	}
	return c
}

func (r resolver) whyToolkit(a assessment) string {
	switch {
	case a.toolkit == nil:
		return fmt.Sprintf("to be provided from %s: %s", a.offer.From(), a.offer.Download)
	case r.request.CUDA.By != "":
		return "as " + r.request.CUDA.By + " asks"
	}
	return "found through " + a.toolkit.FoundBy
}

func (r resolver) whyRelease(a assessment) string {
	switch ofTorch := r.facts.Destination.Needed.Version; {
	case r.request.FixesRelease():
		return r.request.WhyRelease
	case r.request.Origin.Kind == source.Debian:
		return "the release that Debian serves, or the nearest that builds"
	case ofTorch.Equal(a.release.Version):
		return "the release that the environment's torch expects"
	case ofTorch.Known():
		return fmt.Sprintf("the nearest to torch's %s that builds and has every symbol needed", ofTorch)
	case r.catalog.Default(a.cuda.Version).Tag == a.release.Tag:
		return fmt.Sprintf("the default for CUDA %d", a.cuda.Version.Major())
	}
	return "the nearest to the default that builds and has every symbol needed"
}

// ableVersions lists the versions of CUDA that could serve the request, the newest first.
func (r resolver) ableVersions() (able []recipes.Version) {
	for _, c := range r.knownVersions("") {
		if _, err := r.assess(c); err == nil {
			able = append(able, c.cuda.Version)
		}
	}
	return able
}

// whatWouldWork names the toolkits that can compile for the targets, and how to get one.
func (r resolver) whatWouldWork() string {
	able := r.ableVersions()
	if able == nil {
		free := r
		free.request.WhyRelease = ""
		if r.request.FixesRelease() && free.ableVersions() != nil {
			return "no toolkit builds that release for those targets: leave out -tag, or pick one that `ncclbuild releases` says suits"
		}
		return "no one toolkit suits all of those targets and this driver: build for the older and the newer GPUs apart, with -arch, or update the driver"
	}
	newest, oldest := able[0], able[len(able)-1]
	advice := fmt.Sprintf("CUDA %s to %s can: ", oldest, newest)
	for _, version := range toolchain.Providable {
		if slices.ContainsFunc(able, dotted.Find(version).Equal) {
			return advice + fmt.Sprintf("use -cuda=%s, which is found on this machine or else provided through micromamba, mamba or conda", version)
		}
	}
	advice += fmt.Sprintf("install the CUDA %s toolkit from NVIDIA's archive (`sh cuda_%[1]s*.run --toolkit --silent --toolkitpath=DIR` needs no root) with g++ %d or older",
		newest, r.catalog.AboutCUDA(newest).MaxGCC)
	if newest.Equal(dotted.Find("11.8")) {
		advice += ", or on Debian 12 `apt install nvidia-cuda-toolkit` from non-free"
	}
	return advice + ", and name it with -cuda=DIR; conda-forge has no nvcc before CUDA 12"
}
