package toolchain

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// wellKnown lists the folders, below the machine's root, that may hold a toolkit.
var wellKnown = []string{
	"usr/local/cuda", "usr/local/cuda*", "opt/cuda*", "opt/cuda/*", "opt/*/cuda*", "opt/conda", "usr",
	"opt/nvidia/hpc_sdk/Linux_*/*/cuda/*", "opt/spack/opt/spack/*/*/cuda-*", "opt/spack/opt/spack/*/cuda-*",
}

// inPrefix lists the places of nvcc below a folder that a person or a variable names.
var inPrefix = []string{
	"bin/nvcc",
	"nvcc",
	"lib/python3*/site-packages/nvidia/cu[0-9]*/bin/nvcc", // pip, from CUDA 13
	"../nvidia-cuda-toolkit/bin/nvcc",                     // Debian's /usr/lib/cuda is nearly empty
}

// CUDAVariables are the conventional variables that name a toolkit, in the order in which they count.
var CUDAVariables = []string{"CUDA_HOME", "CUDA_PATH", "CUDACXX"}

func nvccIn(path string) string {
	if run.IsProgram(path) {
		return path
	}
	for _, pattern := range inPrefix {
		matches := files.Glob(path, pattern)
		if filepath.Base(path) == "cuda" && !filepath.IsLocal(pattern) {
			matches = []string{filepath.Join(path, pattern)}
		}
		if i := slices.IndexFunc(matches, run.IsProgram); i >= 0 {
			return matches[i]
		}
	}
	return ""
}

// ToolkitAt reads the toolkit in a folder, or of an nvcc. FoundBy names the option or variable that gave the path.
func (m Machine) ToolkitAt(ctx context.Context, path, foundBy string) (Toolkit, error) {
	const remedy = "point %s at a folder that holds bin/nvcc, or use -cuda=12.6 to have ncclbuild find or download that version"
	if onPath := m.Env.Find(path); filepath.Base(path) == path && onPath != "" {
		path = onPath
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return Toolkit{}, err
	}
	nvcc := nvccIn(abs)
	if nvcc == "" {
		return Toolkit{}, fault.Usage("%s names %s, where there is no nvcc", foundBy, path).Fix(remedy, foundBy)
	}
	toolkit, err := m.readToolkit(ctx, nvcc, foundBy)
	if err != nil {
		return Toolkit{}, fault.Unable("%s: %w", foundBy, err).Fix(remedy, foundBy)
	}
	return toolkit, nil
}

// Toolkits returns every toolkit, the more deliberately placed first, and says why any nvcc was passed over.
// Prefixes are further folders to look in, such as a Python environment.
func (m Machine) Toolkits(ctx context.Context, prefixes ...string) (found []Toolkit, skipped []string) {
	type place struct{ nvcc, foundBy string }
	var places []place
	add := func(foundBy string, paths ...string) {
		for _, path := range slices.DeleteFunc(paths, func(p string) bool { return !filepath.IsAbs(p) }) {
			nvcc := nvccIn(path)
			if nvcc != "" && !slices.ContainsFunc(places, func(p place) bool { return files.Real(p.nvcc) == files.Real(nvcc) }) {
				places = append(places, place{nvcc, foundBy})
			}
		}
	}
	for _, name := range CUDAVariables {
		add(name, m.Env.Get(name))
	}
	for _, dir := range m.Env.Folders("PATH") {
		add("PATH", filepath.Join(dir, "nvcc"))
	}
	add("the Python environment", slices.Concat(prefixes, []string{m.Env.Get("VIRTUAL_ENV"), m.Env.Get("CONDA_PREFIX")})...)
	for _, pattern := range wellKnown {
		matches := m.glob(pattern)
		slices.Reverse(matches) // the newest first, as far as names tell
		add("a standard install folder", matches...)
	}
	add(foundInCache, m.downloaded()...)

	toolkits, errs := make([]Toolkit, len(places)), make([]error, len(places))
	var group sync.WaitGroup
	for i, p := range places {
		group.Go(func() { toolkits[i], errs[i] = m.readToolkit(ctx, p.nvcc, p.foundBy) })
	}
	group.Wait()
	for i, t := range toolkits {
		if errs[i] != nil {
			skipped = append(skipped, fmt.Sprintf("skipped a toolkit: %v", errs[i]))
		} else if !slices.ContainsFunc(found, func(other Toolkit) bool { return other.Root == t.Root }) {
			found = append(found, t)
		}
	}
	return found, skipped
}

var versionForm = regexp.MustCompile(`^(?:cuda[ -]?|v)?(\d{1,2})(?:\.(\d{1,2})(?:\.\d+)?)?$|^cu(\d\d)(\d)?$`)

// ParseCUDAVersion reads a version of the toolkit (12, 12.6, 12.6.3 or cu126) and returns the constraint that it sets.
func ParseCUDAVersion(value string) (constraint string, isVersion bool) {
	m := versionForm.FindStringSubmatch(strings.ToLower(text.Value(value)))
	if m == nil {
		return "", false
	}
	major, minor := m[1]+m[3], m[2]+m[4]
	if minor == "" {
		return "~> " + major + ".0", true
	}
	return "= " + major + "." + minor, true
}
