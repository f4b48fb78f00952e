package resolve

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// candidate is a toolkit that a build might use: an installed one, one to download, or only a version.
type candidate struct {
	cuda    recipes.CUDA
	toolkit *toolchain.Toolkit
	offer   *toolchain.Offer
}

func (c candidate) String() string {
	if c.toolkit != nil {
		return c.toolkit.String()
	}
	return "CUDA " + c.cuda.Version.String()
}

// candidates lists the toolkits that the request allows, the installed ones first.
func (r resolver) candidates() (list []candidate, err error) {
	found, named := r.facts.machine.toolkits, r.request.CUDA
	if found == nil {
		return nil, missing{NeedToolkits{}}
	}
	condition, _ := toolchain.ParseCUDAVersion(named.Value)
	constraint, _ := dotted.ParseConstraint(condition)
	for _, t := range found.Installed {
		if constraint.Allows(t.Version) {
			cuda := r.catalog.AboutCUDA(t.Version)
			cuda.Version, cuda.Abilities = t.Version, t.Abilities
			list = append(list, candidate{cuda: cuda, toolkit: &t})
		}
	}
	for _, offer := range found.Offers {
		if constraint.Allows(offer.CUDA()) {
			list = append(list, candidate{cuda: r.catalog.AboutCUDA(offer.CUDA()), offer: &offer})
		}
	}
	if len(list) == 0 && named.By != "" {
		return nil, fault.Unable("%s asks for CUDA %s, which is not on this machine and cannot be downloaded", named.By, named.Value).
			Fix("install it from NVIDIA's archive and name its folder with -cuda, or use a version that can be downloaded: %s", r.offered())
	}
	return list, nil
}

// knownVersions lists a candidate for each version of CUDA that meets a constraint, the newest first.
func (r resolver) knownVersions(condition string) (list []candidate) {
	constraint, _ := dotted.ParseConstraint(condition)
	for _, cuda := range slices.Backward(r.catalog.CUDAs()) {
		if existsForCPU := r.facts.cpu() != cpu.ARM64 || cuda.Version.Major() >= 11; existsForCPU && constraint.Allows(cuda.Version) {
			list = append(list, candidate{cuda: cuda})
		}
	}
	return list
}

// offered names the versions of the toolkit that can be downloaded.
func (r resolver) offered() string {
	var versions []string
	for _, c := range slices.Backward(r.knownVersions("")) {
		if r.isDownloadable(c.cuda.Version) {
			versions = append(versions, c.cuda.Version.String())
		}
	}
	return strings.Join(versions, ", ")
}

func (r resolver) isDownloadable(cuda recipes.Version) bool {
	return slices.Contains(toolchain.Providable, cuda.String()) || len(r.catalog.Archives(cuda)) > 0
}

// assessment is what a candidate would build.
type assessment struct {
	candidate
	targets       gencode.List
	notes         []string // on the targets that it does not know
	release       recipes.Release
	poolFallback  bool
	machines      recipes.Setup // what the catalog's faults ask of the machines and the request
	knownToFail   bool          // as only a fork, a locked or a forced build can be
	failure       recipes.Fault // why
	misbehaves    bool          // as only a release that was asked for can
	needsCompiler bool          // it is installed, and none of the compilers at hand works with it
	// hasSystemHeaders is set once the toolkit is known to keep its headers in /usr/include, as Debian's does.
	hasSystemHeaders bool
}

func (a assessment) setup() recipes.Setup {
	s := a.machines
	s.CUDA, s.Targets, s.PoolFallback = a.cuda.Version, a.targets, a.poolFallback
	return s
}

// fit gives a candidate its targets, if it can compile for them and their driver can run the result.
// The release matters only to -arch=default.
func (r resolver) fit(c candidate, release recipes.Version) (a assessment, err error) {
	a.candidate = c
	if a.targets, a.notes, err = r.targets.Fit(c.cuda.Abilities, r.catalog.DefaultTargets(release, c.cuda.Version)); err != nil {
		return a, err
	}
	// Earlier versions of ncclbuild added PTX to every list of GPUs, and the same list must still agree with their locks.
	if lock := r.request.Lock; lock != nil && slices.Equal(a.targets, lock.Spec.Settings().Targets.WithoutOldPTX()) {
		a.targets = lock.Spec.Settings().Targets
	}
	host := r.host(a.targets)
	a.machines = recipes.Setup{
		Make: spec.MakeWords(r.request.Make), Commits: r.request.commits(), Undeclared: r.facts.Undeclared, Driver: host.Driver, VirtualGPU: host.HasVirtualGPU(),
		CPU: r.facts.cpu(), RDMA: host.RDMA, NoPoolFallback: r.request.PoolFallback != nil && !*r.request.PoolFallback,
	}
	driver := r.facts.Destination.Hardware.Driver
	if r.driverBinds() && !c.cuda.RunsOn(driver) && !r.request.Force {
		return a, fmt.Errorf("needs driver %s or later, and the driver is %s (-force builds anyway)", c.cuda.DriverToRun, driver)
	}
	return a, nil
}

// assess works out what a candidate would build, or why it cannot.
func (r resolver) assess(c candidate) (assessment, error) {
	likely := r.facts.Destination.Needed.Version
	if r.request.FixesRelease() {
		likely = r.fixedRelease().Version
	}
	a, err := r.fit(c, likely)
	if err != nil {
		return a, err
	}
	if r.request.FixesRelease() {
		a.release = r.fixedRelease()
		f, fails := r.catalog.Obstacle(a.release, a.setup(), recipes.Fails)
		if fails && a.release.Tag != "" && a.release.Commit != "" && !r.request.Force && r.request.Lock == nil {
			return a, fmt.Errorf("cannot build NCCL %s: %s (-force tries anyway)", a.release.Name(), f.What)
		}
	} else if a.release, err = r.chooseRelease(a.setup()); err != nil {
		return a, fmt.Errorf("cannot build a suitable release of NCCL: %w", err)
	}
	if release := a.release; r.targets.Span == gencode.Default {
		if a, err = r.fit(c, release.Version); err != nil {
			return a, err
		}
		a.release = release
	}
	a.poolFallback = r.poolFallback(a.release, a.setup())
	if a.poolFallback && a.cuda.Version.Satisfies("< 11.2") {
		return a, errors.New("cannot compile the fallback for memory pools, which needs CUDA 11.2 or later")
	}
	a.failure, a.knownToFail = r.catalog.Obstacle(a.release, a.setup(), recipes.Fails)
	_, a.misbehaves = r.catalog.RuleOut(a.release, a.setup(), r.facts.Destination.Needed)
	return a, nil
}

// merged returns the targets to compile, with a note on each that is left out. A lock keeps its own.
func (r resolver) merged(a assessment) (gencode.List, []string) {
	if lock := r.request.Lock; lock != nil && slices.Equal(a.targets, lock.Spec.Settings().Targets) {
		return a.targets, nil
	}
	return r.targets.Merge(a.targets, r.catalog.DefaultTargets(a.release.Version, a.cuda.Version))
}

// chooseRelease does not go below the release that torch expects, unless it is forced to.
func (r resolver) chooseRelease(setup recipes.Setup) (recipes.Release, error) {
	needed := r.facts.Destination.Needed
	if r.request.Location.Kind == source.Debian {
		if !r.request.Force {
			setup.TorchNCCL = needed.Version
		}
		needed.Version = r.usualRelease() // the one release that Debian is known to serve
		return r.catalog.Choose(setup, needed)
	}
	release, err := r.catalog.Choose(setup, needed)
	if err == nil && release.Version.Less(needed.Version) && !r.request.Force {
		return release, fmt.Errorf("the newest that it can build, %s, is older than the %s that torch expects (-force builds it anyway)",
			release.Tag, needed.Version)
	}
	return release, err
}

func (r resolver) usualRelease() recipes.Version { return r.catalog.Default(recipes.Version{}).Version }

// drawbacks lists what may speak against an assessment, the gravest first.
func (r resolver) drawbacks(a assessment) []bool {
	d := r.facts.Destination
	driverTooOld := !a.cuda.RunsOn(d.Hardware.Driver)
	isUsualRelease := a.release.Version.Equal(r.usualRelease())
	notServedByDebian := r.request.Location.Kind == source.Debian && !isUsualRelease
	otherMajorThanTorch := d.TorchCUDA.Known() && d.TorchCUDA.Major() != a.cuda.Version.Major()
	otherReleaseThanTorch := d.Needed.Version.Known() && !a.release.Version.Equal(d.Needed.Version)
	needsDownload := a.toolkit == nil
	// Other machines can get a downloaded toolchain through the store. That is worth a download if it is a whole one.
	canBeShared := needsDownload && a.offer.HasCompiler() || !needsDownload && a.toolkit.Provided
	lacksATarget := len(a.notes) > 0
	otherMinorThanTorch := needsDownload && !d.TorchCUDA.Equal(a.cuda.Version)
	return []bool{
		a.knownToFail, driverTooOld, a.misbehaves, notServedByDebian,
		otherMajorThanTorch, otherReleaseThanTorch,
		r.request.ForOthers && !canBeShared, needsDownload, r.catalog.LeavesOutFeatures(a.release, a.setup()), a.needsCompiler,
		lacksATarget, !d.Needed.Version.Known() && !isUsualRelease, otherMinorThanTorch,
	}
}

// compare puts the assessment with the lighter drawbacks first.
func (r resolver) compare(a, b assessment) int {
	weight := map[bool]int{true: 1}
	return slices.CompareFunc(r.drawbacks(a), r.drawbacks(b), func(x, y bool) int { return weight[x] - weight[y] })
}

// cannotDownload says why an offer cannot be had, or returns nil. Otherwise is the remedy that needs no download.
func (r resolver) cannotDownload(what string, offer toolchain.Offer, otherwise string) error {
	failure := r.facts.failed[offer.From()]
	switch {
	case failure != nil:
		return fault.Unable("%s could not be downloaded from %s: %v", what, offer.From(), failure).Fix("%s; or %s", fault.FixOf(failure), otherwise)
	case offer.CannotRun:
		return fault.Unable("%s cannot be downloaded from %s, because %v", what, offer.From(), offer.Obstacle).Fix("%s", fault.FixOf(offer.Obstacle))
	case r.request.Lock != nil && r.request.TrustsStore():
		return nil // the store may have it
	case r.request.Offline && !offer.IsLocal:
		return fault.Unable("%s cannot be downloaded with -offline", what).Fix("run once without -offline, or %s", otherwise)
	case offer.Obstacle != nil:
		return fault.Unable("%s cannot be downloaded from %s, because %v", what, offer.From(), offer.Obstacle).
			Fix("%s, or %s", fault.FixOf(offer.Obstacle), otherwise)
	}
	return nil
}
