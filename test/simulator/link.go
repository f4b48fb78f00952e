// Package simulator lets tests run a real NCCL with no GPU. It links an artifact's static library against a stand-in for
// CUDA, whose kernels run on an interpreter of PTX. docs/reference/diagnosis.md says what a pass shows, and what it cannot.
//
// native/cuda is the runtime, the driver and NVML: memory, streams, graphs and a card's limits. native/ptx is the interpreter.
// It has only the instructions that NCCL's kernels have been seen to run, and names any other that it meets. machine.go describes
// the cards, faults.go plants faults, and exercise.py is a program that uses NCCL. It needs x86-64, g++ 11 and CUDA 11.8 or 12.
//
// Three things matter when a run fails:
//   - A kernel that -only has left out does nothing, which shows as a wrong result. NCCL may choose one, unless NCCL_ALGO is set.
//   - A simulator that is stricter than hardware finds NCCL's own latent faults. Before 2.29.7, NCCL takes memory from cuMemCreate to
//     start as zeros, and 2.21.5 has a race that the delay of a global load hides. Memory is ordered as on x86, and lanes that
//     branch apart take turns as from Volta on, whatever the card.
//   - It is assumed that cudaFree waits for the device, and that Kepler and Maxwell report 48 KB as their opt-in limit of shared
//     memory. If they report 0, NCCL 2.29.7 fails on them even with the fallback.
package simulator

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/memo"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
)

//go:embed native exercise.py
var sources embed.FS

// Binary is a library or a program that is linked against the stand-in. It lasts for all the tests of a package.
type Binary struct {
	// Path is the linked file. A copy of it works anywhere, in the environment of a Machine.
	Path string

	driver  string // the folder of libcuda.so.1
	ptx     string
	kernels string // the list of what each kernel's machine code needs
}

// Link makes a libnccl.so.2 of the artifact in a folder, once in a run of the tests. The toolkit is the folder that holds
// bin/cuobjdump, of the CUDA that built the artifact. The artifact needs PTX beside its machine code, as from -arch=5.2+PTX.
func Link(t testing.TB, artifact, toolkit string) *Binary {
	t.Helper()
	return linkOnce(t, artifact, toolkit, "libnccl.so.2", func(b *Binary) error { return b.linkLibrary(artifact, toolkit) })
}

// LinkProgram makes a program of an object file that nvcc compiled, with both machine code and PTX.
func LinkProgram(t testing.TB, object, toolkit string) *Binary {
	t.Helper()
	return linkOnce(t, object, toolkit, "program", func(b *Binary) error {
		_, err := tool("", "g++", "-o", b.Path, object, filepath.Join(b.driver, "libcuda.so.1"))
		return errors.Join(err, b.extractKernels(toolkit, object, object))
	})
}

var binaries memo.Table[string, func() (*Binary, error)] // by their inputs

func linkOnce(t testing.TB, input, toolkit, name string, link func(*Binary) error) *Binary {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		kit.Missing(t, "x86-64, on whose ordering of memory the simulator relies")
	}
	kit.Program(t, "g++")
	return kit.Must(once(&binaries, input, func() (*Binary, error) {
		driver, err := once(&drivers, toolkit, func() (string, error) { return buildDriver(toolkit) })
		if err != nil {
			return nil, err
		}
		dir, err := newFolder()
		if err != nil {
			return nil, err
		}
		b := &Binary{Path: filepath.Join(dir, name), driver: driver, ptx: dir + "/kernels.ptx", kernels: dir + "/kernels.txt"}
		return b, link(b)
	}))(t)
}

// once does the work for a key only the first time, and does not hold up the work for other keys.
func once[T any](table *memo.Table[string, func() (T, error)], key string, work func() (T, error)) (T, error) {
	return table.Get(key, func() func() (T, error) { return sync.OnceValues(work) })()
}

// newFolder makes a folder that every user can read, as the users of a Slurm job must.
func newFolder() (string, error) {
	if kit.Shared == "" {
		return "", errors.New("the package's TestMain must call kit.Main")
	}
	dir, err := os.MkdirTemp(kit.Shared, "simulator")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

// tool runs a program of the system or of a toolkit, and returns its standard output.
func tool(input, program string, args ...string) (string, error) {
	env := run.Env{"PATH=" + kit.SystemPath}
	if !filepath.IsAbs(program) {
		program = env.Find(program)
	}
	cmd := run.Cmd{Path: program, Args: args, Env: env, Stdin: strings.NewReader(input)}
	var stdout, stderr strings.Builder // Output would cut the PTX of a whole library short
	if err := cmd.Stream(context.Background(), &stdout, &stderr); err != nil {
		return "", fmt.Errorf("%w\n%s", err, stderr.String())
	}
	return stdout.String(), nil
}

var unpackedSources = sync.OnceValues(func() (string, error) {
	dir, err := newFolder()
	if err != nil {
		return "", err
	}
	return dir, os.CopyFS(dir, sources)
})

// compile makes one object of all the files in a folder of native, which takes a third of the time of one for each.
func compile(folder, object string, flags ...string) error {
	root, err := unpackedSources()
	if err != nil {
		return err
	}
	names, _ := fs.Glob(sources, "native/"+folder+"/*.cc")
	var unit strings.Builder
	for _, name := range names {
		fmt.Fprintf(&unit, "#include %q\n", filepath.Join(root, name))
	}
	_, err = tool(unit.String(), "g++", append(flags, "-std=c++17", "-fPIC", "-c", "-x", "c++", "-", "-o", object)...)
	return err
}

// interpreter returns the object of the interpreter, which does not depend on the toolkit.
var interpreter = sync.OnceValues(func() (string, error) {
	dir, err := newFolder()
	if err != nil {
		return "", err
	}
	object := filepath.Join(dir, "ptx.o")
	return object, compile("ptx", object, "-O2", "-ftree-vectorize", "-fvect-cost-model=dynamic", "-march=native", "-fvisibility=hidden")
})

var drivers memo.Table[string, func() (string, error)] // by their toolkits

// buildDriver returns a folder with one library that is the runtime of a toolkit, the driver and NVML.
func buildDriver(toolkit string) (string, error) {
	headers := slices.Concat(files.Glob(toolkit, "include/cuda_runtime_api.h"), files.Glob(toolkit, "targets/*/include/cuda_runtime_api.h"))
	if len(headers) == 0 {
		return "", fmt.Errorf("the toolkit %s has no cuda_runtime_api.h", toolkit)
	}
	dir, err := newFolder()
	if err != nil {
		return "", err
	}
	standIn := filepath.Join(dir, "cuda.o")
	var meanwhile errgroup.Group
	meanwhile.Go(func() error { return compile("cuda", standIn, "-I"+filepath.Dir(headers[0])) })
	ptx, err := interpreter()
	if err := errors.Join(err, meanwhile.Wait()); err != nil {
		return "", err
	}
	_, err = tool("", "g++", "-shared", "-Wl,-soname,libcuda.so.1,-Bsymbolic,--no-undefined", "-o", dir+"/libcuda.so.1",
		ptx, standIn, "-pthread", "-ldl")
	return dir, errors.Join(err, os.Symlink("libcuda.so.1", dir+"/libnvidia-ml.so.1"))
}

func (b *Binary) linkLibrary(artifact, toolkit string) error {
	static, driver := filepath.Join(artifact, "lib/libnccl_static.a"), filepath.Join(b.driver, "libcuda.so.1")
	archive := b.Path + ".a"
	defer os.Remove(archive)
	if err := files.Copy(static, archive, 0o644); err != nil {
		return err
	}
	// NCCL's weak stubs for new functions of the runtime would hide those of any shared runtime.
	if _, err := tool("", "ar", "d", archive, "enhcompat.o"); err != nil {
		return err
	}
	stubs, err := stubsForLacking(archive, driver)
	if err != nil {
		return err
	}
	_, err = tool(stubs, "g++", "-shared", "-fPIC", "-Wl,-soname,libnccl.so.2,--no-undefined,--wrap=sched_yield,--strip-debug",
		"-o", b.Path, "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", driver, "-x", "c", "-", "-pthread", "-lrt", "-ldl")
	// Only the shared library has the machine code as nvlink left it.
	return errors.Join(err, b.extractKernels(toolkit, static, filepath.Join(artifact, "lib/libnccl.so.2")))
}

var runtimeSymbol = regexp.MustCompile(`(?m)^((?:__)?cuda\w+) (\w)`)

// stubsForLacking returns C for the functions of the runtime that an archive names and the stand-in lacks. Each is then an
// error only if it is called.
func stubsForLacking(archive, driver string) (string, error) {
	listing, err := tool("", "nm", "--portability", archive, driver)
	symbols := runtimeSymbol.FindAllStringSubmatch(listing, -1)
	defined := map[string]bool{}
	for _, symbol := range symbols {
		defined[symbol[1]] = defined[symbol[1]] || symbol[2] != "U"
	}
	code := "void simulatorLacks(const char *name);\n"
	for _, symbol := range symbols {
		if name := symbol[1]; !defined[name] {
			code += fmt.Sprintf("void %s(void) { simulatorLacks(%[1]q); }\n", name)
			defined[name] = true
		}
	}
	return code, err
}

// usageEntry matches either the target of the entries that follow, or one function's entry.
var usageEntry = regexp.MustCompile(`arch = sm_(\d+)|Function (\S+):\s+REG:(\d+) STACK:(\w+) SHARED:(\d+)`)

// extractKernels writes the PTX of one file, and the list of what each kernel needs in the machine code of another.
func (b *Binary) extractKernels(toolkit, withPTX, withMachineCode string) error {
	cuobjdump := filepath.Join(toolkit, "bin/cuobjdump")
	ptx, err := tool("", cuobjdump, "-ptx", withPTX)
	if err != nil {
		return err
	}
	if !strings.Contains(ptx, "\n.target ") {
		return fmt.Errorf("%s has no PTX; build it with +PTX", withPTX)
	}
	usage, err := tool("", cuobjdump, "-res-usage", withMachineCode)
	if err != nil {
		return err
	}
	var list strings.Builder
	var capability string
	for _, m := range usageEntry.FindAllStringSubmatch(usage, -1) {
		if m[1] != "" {
			capability = m[1]
			continue
		}
		name, registers, stack, shared := m[2], m[3], strings.Replace(m[4], "UNKNOWN", "0", 1), m[5]
		fmt.Fprintln(&list, capability, name, registers, stack, shared)
	}
	return errors.Join(os.WriteFile(b.ptx, []byte(ptx), 0o644), os.WriteFile(b.kernels, []byte(list.String()), 0o644))
}
