package method

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
)

// Plain is a run of `make src.build` as an expert would start it: with the spec's source, toolchain, targets and
// options, and with no shim between make and the compilers. It is what our builds are compared with.
type Plain struct{ w *Workspace }

// PreparePlain makes the folder in which plain make builds a spec.
func PreparePlain(ctx context.Context, s spec.Spec, materials Materials, site Site) (Plain, error) {
	w, err := newWorkspace(ctx, s, materials, site)
	if err != nil {
		return Plain{}, err
	}
	// The shim only guards make, so these links take the place of its folder on PATH.
	bin := w.path("plain-bin")
	err = os.Mkdir(bin, 0o755)
	for _, name := range []string{"make", "python3", "which"} {
		err = errors.Join(err, os.Symlink(w.path("bin", name), filepath.Join(bin, name)))
	}
	if archiver := materials.Toolchain.Archiver; filepath.IsAbs(archiver) {
		err = errors.Join(err, os.Symlink(archiver, filepath.Join(bin, "ar")))
	}
	path := bin + strings.TrimPrefix(w.env.Get("PATH"), w.path("bin"))
	// --time only has nvcc write down how long each of its steps takes.
	nvccFlags := "--time=" + w.path("times.csv")
	if standard := w.shimConfig().Standard; standard != "" {
		nvccFlags += " -std=" + standard
		w.env = w.env.With("CXXFLAGS=-std=" + standard)
	}
	w.env = w.env.With("PATH="+path, "NVCC_APPEND_FLAGS="+nvccFlags)

	w.variables = slices.Concat([]string{
		"BUILDDIR=" + w.path("build"), "CUDA_HOME=" + w.cudaHome(), "CUDA_INC=" + w.tools.Include, "CUDA_LIB=" + w.tools.Lib,
		"NVCC=" + w.tools.NVCC, "CXX=" + w.tools.CXX, "NVCC_GENCODE=" + w.settings.Targets.String(), "ONLY_FUNCS=" + w.settings.Only,
	}, spec.MakeWords(w.settings.Make))
	if w.settings.Toolchain.SharedRuntime {
		w.variables = append(w.variables, "CUDARTLIB=cudart")
		err = errors.Join(err, os.Symlink(w.tools.Runtime, filepath.Join(w.tools.Lib, "libcudart.so")))
	}
	return Plain{w}, err
}

// Make builds the library, and returns its path.
func (p Plain) Make(ctx context.Context, job Job) (string, error) {
	return p.w.path("build", "lib", artifact.Soname), p.w.make(ctx, job.Log, nil, fmt.Sprint("-j", job.Parallel))
}

// LongestSeconds returns the time that nvcc took for the slowest source, or zero if it did not say.
func (p Plain) LongestSeconds() (longest float64) {
	f, err := os.Open(p.w.path("times.csv"))
	if err != nil {
		return 0
	}
	defer f.Close()
	reader := csv.NewReader(f)
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	rows, _ := reader.ReadAll()
	// Each run of nvcc adds its rows together, and ends them with one for itself.
	var total float64
	for _, row := range rows {
		milliseconds, _ := strconv.ParseFloat(strings.TrimSpace(row[max(len(row)-2, 0)]), 64)
		total += milliseconds / 1000
		if len(row) > 1 && strings.Contains(row[1], "nvcc (driver)") {
			longest, total = max(longest, total), 0
		}
	}
	return longest
}
