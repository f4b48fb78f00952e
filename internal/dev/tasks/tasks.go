// Package tasks is the work behind the Mage targets for developing ncclbuild.
package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/commands"
	"ncclbuild/internal/dev/bench"
	"ncclbuild/internal/dev/dist"
	"ncclbuild/internal/dev/gpu"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/dev/release"
	"ncclbuild/internal/verify/compare"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Value returns an optional Mage flag, or its default.
func Value(flag *string, otherwise string) string {
	if flag == nil {
		return otherwise
	}
	return *flag
}

func show(ctx context.Context, env []string, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdout, os.Stderr
	return cmd.Run()
}

// Generate writes the Mage targets of the commands.
func Generate() error {
	source, err := commands.MageTargets()
	if err != nil {
		return err
	}
	return errors.Join(files.Write("targets/generated.go", source), files.Write("docs/reference/commands.md", commands.Reference()))
}

// Lint runs go vet and golangci-lint on all the Go, the magefile included, and ruff and mypy on the Python.
func Lint(ctx context.Context) error {
	forGo, err := parts.GoLinter.Get(ctx)
	if err != nil {
		return err
	}
	forPython, err := parts.PythonLinters.Get(ctx)
	if err != nil {
		return err
	}
	return errors.Join(
		show(ctx, nil, "go", "vet", "-tags", "mage,crashtest", "./..."),
		show(ctx, nil, forGo+"/bin/golangci-lint", "run", "./..."),
		show(ctx, nil, forPython+"/bin/ruff", "check", "--no-cache"),
		show(ctx, nil, forPython+"/bin/mypy"),
	)
}

var fuzzName = regexp.MustCompile(`(?m)^((?:Fuzz\w+\n)+)ok\s+(\S+)`)

// Fuzz runs every fuzz test for a time such as "30s".
func Fuzz(ctx context.Context, each string) error {
	list, err := run.Command("go", "test", "-list", "^Fuzz", "./...").Output(ctx)
	for _, m := range fuzzName.FindAllStringSubmatch(list.Stdout, -1) {
		for name := range strings.FieldsSeq(m[1]) {
			fmt.Println(name, "in", m[2])
			err = errors.Join(err, show(ctx, nil, "go", "test", "-run", "^$", "-fuzz", "^"+name+"$", "-fuzztime", each, "-fuzzminimizetime", "1s", m[2]))
		}
	}
	return err
}

// Compare tells whether two NCCL libraries are equal in all that `verify -plain` compares.
func Compare(ctx context.Context, first, second string) error {
	machine, err := toolchain.Local()
	if err != nil {
		return err
	}
	toolkits, _ := machine.Toolkits(ctx, files.Glob(string(parts.Home()), "toolchains/*")...)
	toolkits = slices.DeleteFunc(toolkits, func(t toolchain.Toolkit) bool { return t.Program("cuobjdump") == "" })
	if len(toolkits) == 0 {
		return errors.New("no toolkit has cuobjdump; set CUDA_HOME to one that does")
	}
	// Each toolkit reads only the targets that it can compile for, so try until one can.
	scratch, err := os.MkdirTemp("", "ncclbuild-compare-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	var report compare.Report
	for _, t := range toolkits {
		tools := compare.Tools{Cuobjdump: t.Program("cuobjdump"), CXX: machine.Env.Find("g++")}
		report, err = compare.Libraries(ctx, tools, scratch, compare.Library{Name: "the first", Shared: first}, compare.Library{Name: "the second", Shared: second})
		if err == nil {
			break
		}
	}
	for _, outcome := range report {
		fmt.Printf("%-29s %s\n", outcome.Check, outcome.Summary())
	}
	if differences := report.Differences(); len(differences) > 0 {
		return errors.New(strings.Join(differences, "\n"))
	}
	return err
}

// Bench runs the benchmark for two targets, given as plain numbers.
func Bench(ctx context.Context, cuda, first, second, only, secondOnly, cases string) error {
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "ncclbuild-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := bench.Bench{Binary: filepath.Join(dir, "ncclbuild"), First: first, Second: second, SecondOnly: secondOnly, Cases: cases, Dir: dir, Out: os.Stdout, Plan: &builder.Plan{}}
	if err := errors.Join(os.Chmod(dir, 0o755), parts.Binary(ctx, b.Binary)); err != nil {
		return err
	}
	toolkit, source, err := parts.Toolkit(ctx, b.Binary, cuda)
	if err != nil {
		return err
	}
	b.Source = source
	plan, err := run.Cmd{
		Path: b.Binary, Args: []string{"plan", "-json", "-cuda=" + toolkit, "-source=" + source, "-arch=" + first, "-only=" + only},
		Env: []string{"PATH=" + os.Getenv("PATH"), "NCCLBUILD_HOME=" + string(parts.Home())},
	}.Output(ctx)
	if err := errors.Join(err, json.Unmarshal([]byte(plan.Stdout), b.Plan)); err != nil {
		return err
	}
	return b.Run(ctx)
}

// Release writes the catalog's rows for a tag in a clone of NCCL to dir, and shows them.
func Release(ctx context.Context, clone, tag, dir string) error {
	tables, err := release.Read(ctx, recipes.Catalog{}, clone, tag)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		fmt.Printf("%s:\n%s\n", filepath.Join(dir, name), tables[name])
	}
	return tables.Write(dir)
}

// Dist writes ncclbuild's binaries and packages to dir.
func Dist(ctx context.Context, dir string) error { return dist.Write(ctx, dir, os.Stdout) }

// GPU writes the folder for proving ncclbuild on a GPU machine that has the same kind of CPU as this one.
func GPU(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	revision, err := dist.ReadRevision(ctx, ".", dir)
	if err != nil {
		return err
	}
	if err := dist.Compile(ctx, revision, cpu.Own, filepath.Join(dir, "ncclbuild")); err != nil {
		return err
	}
	return gpu.Write(ctx, dir)
}
