//go:build mage

// The Mage targets of ncclbuild. Give options as -name=value, as in `mage nccl:build -arch=v100`.
package main

import (
	"context"

	"github.com/magefile/mage/mg"

	"ncclbuild/internal/commands"
	"ncclbuild/internal/dev/tasks"
)

// Nccl holds the commands, which the ncclbuild binary has too.
type Nccl mg.Namespace

// Detect lists GPUs, driver, toolkits, compilers and the Python environment.
func (Nccl) Detect(ctx context.Context, cuda, cxx, python *string, offline, force, json *bool) {
	commands.Mage(ctx, "detect",
		commands.Given{}.Text("cuda", cuda).Text("cxx", cxx).Text("python", python), always(offline, force, json))
}

// Gencode prints the value of NVCC_GENCODE.
func (Nccl) Gencode(ctx context.Context, arch, cuda *string, offline, force, json *bool) {
	commands.Mage(ctx, "gencode",
		commands.Given{}.Text("arch", arch).Text("cuda", cuda), always(offline, force, json))
}

// Releases lists the pinned releases, and which suit this machine.
func (Nccl) Releases(ctx context.Context, arch, cuda, python *string, offline, force, json *bool) {
	commands.Mage(ctx, "releases",
		commands.Given{}.Text("arch", arch).Text("cuda", cuda).Text("python", python), always(offline, force, json))
}

// Plan shows what would be built, and why.
func (Nccl) Plan(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store *string, partial, symbols, verbose, offline, force, json *bool) {
	commands.Mage(ctx, "plan", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols),
		commands.Given{}.Flag("verbose", verbose), always(offline, force, json))
}

// Build builds NCCL, or finds it in the cache or a store.
func (Nccl) Build(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store *string, partial, symbols, offline, force, json *bool) {
	commands.Mage(ctx, "build", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols), always(offline, force, json))
}

// Env prints shell settings for PyTorch's build, CMake and pkg-config.
func (Nccl) Env(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store *string, partial, symbols, offline, force, json *bool) {
	commands.Mage(ctx, "env", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols), always(offline, force, json))
}

// Install builds if needed, and installs where Python loads it.
func (Nccl) Install(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, prefix, from *string, partial, symbols, dryrun, offline, force, json *bool) {
	commands.Mage(ctx, "install", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols),
		commands.Given{}.Text("prefix", prefix).Text("from", from).Flag("dryrun", dryrun), always(offline, force, json))
}

// Rollback undoes the latest install.
func (Nccl) Rollback(ctx context.Context, python, prefix *string, dryrun, offline, force, json *bool) {
	commands.Mage(ctx, "rollback",
		commands.Given{}.Text("python", python).Text("prefix", prefix).Flag("dryrun", dryrun), always(offline, force, json))
}

// Status says what is installed, and whether it is intact.
func (Nccl) Status(ctx context.Context, python, prefix *string, offline, force, json *bool) {
	commands.Mage(ctx, "status",
		commands.Given{}.Text("python", python).Text("prefix", prefix), always(offline, force, json))
}

// Selftest loads the library, and checks an all-reduce on the GPUs.
func (Nccl) Selftest(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, prefix *string, partial, symbols, offline, force, json *bool) {
	commands.Mage(ctx, "selftest", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols),
		commands.Given{}.Text("prefix", prefix), always(offline, force, json))
}

// Lock writes a lock file.
func (Nccl) Lock(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store *string, partial, symbols, offline, force, json *bool) {
	commands.Mage(ctx, "lock", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols), always(offline, force, json))
}

// Verify rebuilds with no cache, and compares.
func (Nccl) Verify(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store *string, partial, symbols, offline, force, json *bool) {
	commands.Mage(ctx, "verify", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols), always(offline, force, json))
}

// Doctor finds what is wrong with a Python environment.
func (Nccl) Doctor(ctx context.Context, python *string, offline, force, json *bool) {
	commands.Mage(ctx, "doctor",
		commands.Given{}.Text("python", python), always(offline, force, json))
}

// Explain names the cause in a build log or a traceback.
func (Nccl) Explain(ctx context.Context, log *string, offline, force, json *bool) {
	commands.Mage(ctx, "explain",
		commands.Given{}.Text("log", log), always(offline, force, json))
}

// Export writes a tarball or a wheel.
func (Nccl) Export(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, format, out *string, partial, symbols, offline, force, json *bool) {
	commands.Mage(ctx, "export", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols),
		commands.Given{}.Text("format", format).Text("out", out), always(offline, force, json))
}

// Cluster surveys, builds and installs across Slurm nodes.
func (Nccl) Cluster(ctx context.Context, arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, prefix, nodes, partition, slurm *string, partial, symbols, dryrun, rollback, offline, force, json *bool) {
	commands.Mage(ctx, "cluster", planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store, partial, symbols),
		commands.Given{}.Text("prefix", prefix).Text("nodes", nodes).Text("partition", partition).Text("slurm", slurm).Flag("dryrun", dryrun).Flag("rollback", rollback), always(offline, force, json))
}

// Clean trims the cache.
func (Nccl) Clean(ctx context.Context, age, size *string, offline, force, json *bool) {
	commands.Mage(ctx, "clean",
		commands.Given{}.Text("age", age).Text("size", size), always(offline, force, json))
}

func planning(arch, tag, source, cuda, cxx, python, jobs, only, fast, patch, lock, store *string, partial, symbols *bool) commands.Given {
	return commands.Given{}.Text("arch", arch).Text("tag", tag).Text("source", source).Text("cuda", cuda).Text("cxx", cxx).
		Text("python", python).Text("jobs", jobs).Text("only", only).Text("fast", fast).Text("patch", patch).
		Text("lock", lock).Text("store", store).Flag("partial", partial).Flag("symbols", symbols)
}

func always(offline, force, json *bool) commands.Given {
	return commands.Given{}.Flag("offline", offline).Flag("force", force).Flag("json", json)
}

// Test runs the tests, and sets up the real parts that they use.
func Test(ctx context.Context, run *string) error {
	return tasks.Test(ctx, "real", tasks.Value(run, "."))
}

// Dist writes static binaries for amd64 and arm64, with checksums.
func Dist(ctx context.Context, out *string) error { return tasks.Dist(ctx, tasks.Value(out, "dist")) }

// Dev holds the targets for working on ncclbuild.
type Dev mg.Namespace

// Slow runs the tests that are too long for CI, as well as the others.
func (Dev) Slow(ctx context.Context, run *string) error {
	return tasks.Test(ctx, "slow", tasks.Value(run, "."))
}

// Lint runs go vet and golangci-lint.
func (Dev) Lint(ctx context.Context) error { return tasks.Lint(ctx) }

// Fuzz runs each fuzz test for a time.
func (Dev) Fuzz(ctx context.Context, time *string) error {
	return tasks.Fuzz(ctx, tasks.Value(time, "30s"))
}

// Compare tells whether two NCCL libraries have the same machine code and exported symbols.
func (Dev) Compare(ctx context.Context, first, second string) error {
	return tasks.Compare(ctx, first, second)
}

// Bench runs plain make and ncclbuild side by side.
func (Dev) Bench(ctx context.Context, cuda, first, second, only, secondonly, cases *string) error {
	return tasks.Bench(ctx, tasks.Value(cuda, "12.6"), tasks.Value(first, "70"), tasks.Value(second, "80"), tasks.Value(only, ""), tasks.Value(secondonly, ""), tasks.Value(cases, ""))
}
