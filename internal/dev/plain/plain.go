// Package plain builds NCCL as an expert would without this tool, for comparison.
package plain

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"ncclbuild/builder"
)

// Build is a run of `make -j src.build` with a plan's toolchain and only its targets.
type Build struct {
	Plan   *builder.Plan
	Source string // a copy of the source, which make writes into
}

// Command returns the run of make.
func (b Build) Command(ctx context.Context) *exec.Cmd {
	p := b.Plan
	cmd := exec.CommandContext(ctx, "make", fmt.Sprint("-j", p.Jobs), "src.build", "CUDA_HOME="+filepath.Dir(filepath.Dir(p.NVCC)), "NVCC="+p.NVCC,
		"CUDA_INC="+p.Cudart.Headers, "CUDA_LIB="+filepath.Dir(p.Cudart.Path), "CXX="+p.CXX, "NVCC_GENCODE="+p.Gencode.String(), "ONLY_FUNCS="+p.Only)
	// --time only has nvcc write down how long each of its steps takes.
	cmd.Dir, cmd.Env = b.Source, []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "NVCC_APPEND_FLAGS=--time=" + b.times()}
	return cmd
}

func (b Build) times() string { return filepath.Join(b.Source, "times.csv") }

// Library returns the path of the shared library that make leaves.
func (b Build) Library() string { return filepath.Join(b.Source, "build", "lib", "libnccl.so.2") }

// Longest returns the source that took nvcc the most seconds.
func (b Build) Longest() (name string, seconds float64, err error) {
	f, err := os.Open(b.times())
	if err != nil {
		return "", 0, err
	}
	defer f.Close()
	reader := csv.NewReader(f)
	reader.FieldsPerRecord = -1
	rows, err := reader.ReadAll()
	totals := map[string]float64{}
	for _, row := range rows {
		source := strings.TrimSpace(row[0])
		if ms, err := strconv.ParseFloat(strings.TrimSpace(row[max(len(row)-2, 0)]), 64); err == nil && source != "" {
			if totals[source] += ms / 1000; totals[source] > seconds {
				name, seconds = filepath.Base(source), totals[source]
			}
		}
	}
	return name, seconds, err
}
