// Package verify compares a rebuild with the earlier copies of its artifact, and with what plain make builds.
package verify

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/verify/compare"
	"ncclbuild/toolchain"
)

// Report is the outcome of rebuilding an artifact.
type Report struct {
	Key    files.Digest `json:"key"`
	SHA256 files.Digest `json:"sha256"` // of the rebuilt library
	Files  int          `json:"files"`
	// Against names what the rebuild was compared with.
	Against []string `json:"against"`
	// Differences name each file that differs, and then the object or section. There are none if all is equal.
	Differences []string `json:"differences"`
	// Plain is the comparison with plain make's library. It is nil unless that was asked for.
	Plain *Comparison `json:"plain,omitempty"`
}

// Earlier is what a rebuild is compared with. Each part may be empty.
type Earlier struct {
	Cached        string // the folder of the cache's copy
	Stored, Store string // the folder of a store's copy, and the store's name
	Lock          lockfile.File
	LockPath      string
}

// Compare compares every file of a rebuild. If anything differs, there is both a report and an error.
func Compare(rebuilt artifact.Artifact, earlier Earlier, plain *Comparison) (*Report, error) {
	r := &Report{Key: rebuilt.Key, SHA256: rebuilt.SHA256(), Files: len(rebuilt.Files) + 1, Against: []string{}, Differences: []string{}, Plain: plain}
	var err error
	if files.Exists(earlier.Cached) {
		err = r.compare(earlier.Cached, earlier.Cached, rebuilt, "")
	}
	if earlier.Stored != "" && err == nil {
		err = r.compare(earlier.Store, earlier.Stored, rebuilt, "in the store, ")
	}
	if err != nil {
		return nil, err
	}
	if lock := earlier.Lock; lock.Files != "" {
		r.Against = append(r.Against, earlier.LockPath)
		if lock.Library != rebuilt.SHA256() {
			r.Differences = append(r.Differences, fmt.Sprintf("%s: the lock has %s", rebuilt.Library, lock.Library))
		} else if lock.Files != rebuilt.Files.Digest() {
			r.Differences = append(r.Differences, "the lock's hash of all the files differs, though that of the library is equal")
		}
	}
	switch {
	case len(r.Differences) > 0:
		return r, mismatch(rebuilt)
	case plain.differs():
		return r, differsFromPlain(rebuilt.Spec.Settings().Fast)
	}
	return r, plain.incomplete()
}

// compare adds the differences between an earlier copy, which is in a folder, and the rebuild. Each starts with lead.
func (r *Report) compare(name, dir string, rebuilt artifact.Artifact, lead string) error {
	differences, err := compare.Folders(dir, rebuilt.Dir)
	r.Against = append(r.Against, name)
	for _, difference := range differences {
		r.Differences = append(r.Differences, lead+difference)
	}
	return err
}

func mismatch(rebuilt artifact.Artifact) error {
	if !rebuilt.Reproducible {
		return fault.Failed("the rebuild differs, and is marked as not reproducible: %s", rebuilt.Reason).Fix("correct that, and build again")
	}
	return fault.Failed("the rebuild differs").Fix("do not trust the earlier artifact: remove it from the cache and the store, and build it again with -store=, " +
		"so that none of a store's compiled objects go into it")
}

// Comparison is the outcome of comparing our build with plain make's.
type Comparison struct {
	Checks []compare.Result `json:"checks"`
	// DeviceSHA256 is the hash of the GPU code's sources, as the catalog's fast.tsv names them.
	DeviceSHA256 files.Digest `json:"device_sha256"`
	// Ours and Plain are what the two builds cost. They run at the same time, so that their ratio does not depend on how
	// fast the machine is at that hour.
	Ours  Effort `json:"ours"`
	Plain Effort `json:"plain"`
}

// Effort is what a build cost.
type Effort struct {
	CPUSeconds     float64 `json:"cpu_seconds"`     // of make and all that it ran
	LongestSeconds float64 `json:"longest_seconds"` // the wall time of the slowest compile
	PeakBytes      int64   `json:"peak_bytes"`      // of the largest process
}

// EffortOf returns what a meter has counted.
func EffortOf(meter *run.Meter, longestSeconds float64) Effort {
	usage := meter.Usage()
	return Effort{usage.CPUSeconds, longestSeconds, usage.PeakBytes}
}

// FindTools finds the programs that the comparison needs, before anything is compiled for it.
func FindTools(chain toolchain.Toolchain, env run.Env) (compare.Tools, error) {
	cuobjdump := cmp.Or(chain.Toolkit.Program("cuobjdump"), env.Find("cuobjdump"))
	beside := run.Env{"PATH=" + filepath.Dir(cuobjdump) + ":/usr/bin:/bin"}
	if cuobjdump == "" || beside.Find("nvdisasm") == "" {
		return compare.Tools{}, fault.Unable("-plain needs cuobjdump and nvdisasm to read GPU code, and %s does not have both", chain.Toolkit).
			Fix("put them on PATH; conda-forge's packages are cuda-cuobjdump and cuda-nvdisasm, and their version must know your GPU")
	}
	return compare.Tools{Cuobjdump: cuobjdump, CXX: chain.Compiler.Path}, nil
}

func (c *Comparison) differs() bool {
	return c != nil && slices.ContainsFunc(c.Checks, func(check compare.Result) bool { return len(check.Differences) > 0 })
}

func differsFromPlain(isFast bool) error {
	remedy := "do not use this library, and report the differences above"
	if isFast {
		remedy = "build with -fast=off, and report the differences above"
	}
	return fault.Failed("the library differs from plain make's").Fix("%s", remedy)
}

// incomplete returns an error if a check was skipped, since the libraries have then not been shown to be equal.
func (c *Comparison) incomplete() error {
	if c == nil {
		return nil
	}
	for _, check := range c.Checks {
		if check.Skipped != "" {
			return fault.Failed("no difference was found, but the %s could not be compared: %s", check.Check, check.Skipped).
				Fix("if the build has a sanitizer, compare one without it")
		}
	}
	return nil
}
