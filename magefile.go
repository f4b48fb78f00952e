//go:build mage

// The Mage targets of ncclbuild. Give options as -name=value, as in `mage nccl:build -arch=v100`.
package main

import (
	"context"
	"os"

	"github.com/magefile/mage/mg"

	"ncclbuild/internal/commands"
	"ncclbuild/internal/dev/tasks"

	//mage:import
	_ "ncclbuild/targets"
)

func init() { os.Args = commands.Program().PrepareForMage(os.Args, "test", "dist", "dev") }

// Test runs the main tests, and sets up the real parts that they use.
func Test(ctx context.Context, run *string) error { return tasks.Test(ctx, tasks.Value(run, ".")) }

// Dist writes ncclbuild as static binaries, wheels, debs and rpms for amd64 and arm64, with checksums.
func Dist(ctx context.Context, out *string) error { return tasks.Dist(ctx, tasks.Value(out, "dist")) }

// Dev holds the targets for working on ncclbuild.
type Dev mg.Namespace

// CI runs the further tests that CI runs after those of `test`, and the race detector.
func (Dev) CI(ctx context.Context, run *string) error { return tasks.CI(ctx, tasks.Value(run, ".")) }

// Slow runs the tests that are too long for CI, and no others.
func (Dev) Slow(ctx context.Context, run *string) error {
	return tasks.Slow(ctx, tasks.Value(run, "."))
}

// Generate writes the nccl: targets and the reference of commands from the option table.
func (Dev) Generate() error { return tasks.Generate() }

// Lint runs go vet, golangci-lint, ruff and mypy.
func (Dev) Lint(ctx context.Context) error { return tasks.Lint(ctx) }

// Fuzz runs each fuzz test for a time.
func (Dev) Fuzz(ctx context.Context, time *string) error {
	return tasks.Fuzz(ctx, tasks.Value(time, "30s"))
}

// Compare tells whether two NCCL libraries are equal in all that `verify -plain` compares.
func (Dev) Compare(ctx context.Context, first, second string) error {
	return tasks.Compare(ctx, first, second)
}

// Bench runs plain make and ncclbuild side by side.
func (Dev) Bench(ctx context.Context, cuda, first, second, only, secondonly, cases *string) error {
	return tasks.Bench(ctx, tasks.Value(cuda, "12.6"), tasks.Value(first, "70"), tasks.Value(second, "80"),
		tasks.Value(only, ""), tasks.Value(secondonly, ""), tasks.Value(cases, ""))
}

// Release works out the catalog's rows for a tag, from a clone of NCCL.
func (Dev) Release(ctx context.Context, clone, tag string, out *string) error {
	return tasks.Release(ctx, clone, tag, tasks.Value(out, "dist/catalog-"+tag))
}

// GPU writes a small folder whose script builds, installs and tests NCCL on a GPU machine with no network.
func (Dev) GPU(ctx context.Context, out *string) error {
	return tasks.GPU(ctx, tasks.Value(out, "dist/gpu"))
}
