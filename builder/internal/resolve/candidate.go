package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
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
	constraint, _ := toolchain.ParseCUDAVersion(named.Value)
	for _, t := range found.Installed {
		if t.Version.Satisfies(constraint) {
			cuda := r.catalog.AboutCUDA(t.Version)
			cuda.Version, cuda.Abilities = t.Version, t.Abilities
			list = append(list, candidate{cuda: cuda, toolkit: &t})
		}
	}
	for _, offer := range found.Offers {
		if offer.CUDA().Satisfies(constraint) {
			list = append(list, candidate{cuda: r.catalog.AboutCUDA(offer.CUDA()), offer: &offer})
		}
	}
	if len(list) == 0 && named.By != "" {
		return nil, fault.Unable("%s asks for CUDA %s, which is not on this machine and cannot be provided", named.By, named.Value).
			Fix("install it from NVIDIA's archive (CUDA 11.8 is also Debian 12's nvidia-cuda-toolkit) and name its folder with -cuda; " +
				"conda-forge has nvcc for CUDA 12.0 to 13.2 only")
	}
	return list, nil
}

// knownVersions lists a candidate for each version of CUDA that meets a constraint, the newest first.
func (r resolver) knownVersions(constraint string) (list []candidate) {
	for _, cuda := range slices.Backward(r.catalog.CUDAs()) {
		if cuda.Version.Satisfies(constraint) {
			list = append(list, candidate{cuda: cuda})
		}
	}
	return list
}

// assessment is what a candidate would build.
type assessment struct {
	candidate
	targets gencode.List
	notes   []string // on the targets that it does not know
	release recipes.Release
}

func (a assessment) setup() recipes.Setup {
	return recipes.Setup{CUDA: a.cuda.Version, Targets: a.targets}
}

// assess works out what a candidate would build, or why it cannot.
func (r resolver) assess(c candidate) (a assessment, err error) {
	a.candidate = c
	if a.targets, a.notes, err = r.targets.Fit(c.cuda.Abilities); err != nil {
		return a, err
	}
	driver := r.facts.Destination.Hardware.Driver
	if r.targets.forOwnGPUs && !c.cuda.RunsOn(driver) && !r.request.Force {
		return a, fmt.Errorf("needs driver %s or later, and the driver is %s (-force builds all the same)", c.cuda.DriverToRun, driver)
	}
	if r.request.FixesRelease() {
		a.release = r.fixedRelease()
		f, fails := r.catalog.Obstacle(a.release, a.setup(), recipes.Fails)
		if fails && a.release.Pinned() && !r.request.Force {
			return a, fmt.Errorf("cannot build NCCL %s: %s (-force tries all the same)", a.release.Name(), f.What)
		}
		return a, nil
	}
	needed := r.facts.Destination.Needed
	if r.request.Origin.Kind == source.Debian {
		needed.Version = r.usualRelease() // the one release that Debian is known to serve
	}
	if a.release, err = r.catalog.Choose(a.setup(), needed); err != nil {
		return a, fmt.Errorf("has no release to build: %w", err)
	}
	return a, nil
}

func (r resolver) usualRelease() recipes.Version { return r.catalog.Default(recipes.Version{}).Version }

// drawbacks lists what may speak against an assessment, the gravest first.
func (r resolver) drawbacks(a assessment) []bool {
	d := r.facts.Destination
	_, knownToFail := r.catalog.Obstacle(a.release, a.setup(), recipes.Fails)
	driverTooOld := !a.cuda.RunsOn(d.Hardware.Driver)
	// Other machines can get only a downloaded toolkit, through the store.
	cannotBeShared := r.request.ForOthers && a.toolkit != nil && !a.toolkit.Provided
	needsDownload := a.toolkit == nil
	otherMajorThanTorch := d.TorchCUDA.Known() && d.TorchCUDA.Major() != a.cuda.Version.Major()
	lacksATarget := len(a.notes) > 0
	otherRelease := !a.release.Version.Equal(cmp.Or(d.Needed.Version, r.usualRelease()))
	otherMinorThanTorch := needsDownload && !d.TorchCUDA.Equal(a.cuda.Version)
	return []bool{knownToFail, driverTooOld, cannotBeShared, needsDownload, otherMajorThanTorch, lacksATarget, otherRelease, otherMinorThanTorch}
}

// compare puts the assessment with the lighter drawbacks first.
func (r resolver) compare(a, b assessment) int {
	weight := map[bool]int{true: 1}
	return slices.CompareFunc(r.drawbacks(a), r.drawbacks(b), func(x, y bool) int { return weight[x] - weight[y] })
}

var errCannotDownload = errors.New("cannot be provided")

// canDownload says why a candidate that is not installed cannot be had, or returns nil.
func (r resolver) canDownload(c candidate) error {
	remedy := fmt.Sprintf("install the CUDA %s toolkit with g++ %d or older, and name it with -cuda", c.cuda.Version, c.cuda.MaxGCC)
	switch obstacle := c.offer.Obstacle; {
	case r.request.Lock != nil && r.request.TrustsStore():
		return nil // the store may have it
	case r.request.Offline:
		return fault.Unable("%s %w with -offline", c, errCannotDownload).Fix("run once without -offline, or %s", remedy)
	case obstacle != nil:
		return fault.Unable("%s %w, as %v", c, errCannotDownload, obstacle).Fix("%s, or %s", fault.FixOf(obstacle), remedy)
	}
	return nil
}
