package method

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbuild/builder/internal/makeopt"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/elfx"
)

// Check decides whether a fresh artifact may be kept. It loads the library.
func (w *Workspace) Check(ctx context.Context, a artifact.Artifact) error {
	if w.hasFallback() && !artifact.HasPoolFallback(a.LibraryPath()) {
		return errors.New("its makefiles did not compile the fallback for memory pools")
	}
	if _, has := a.Files.Find(artifact.DeviceBitcode); !has && makeopt.WantsBitcode(w.settings.Make) {
		return errors.New("its makefiles did not write " + artifact.DeviceBitcode)
	}
	for _, check := range []func(artifact.Artifact) error{checkNames, checkExports, checkCode} {
		if err := check(a); err != nil {
			return err
		}
	}
	if makeopt.Sanitized(w.settings.Make) {
		return nil // the test program could not load it
	}
	// Nothing of the toolchain or of the user's environment may serve it.
	load := run.Command(w.path("build", artifact.Selftest), a.LibraryPath())
	load.Env = []string{"LD_LIBRARY_PATH=" + filepath.Join(a.Dir, artifact.RuntimeDir)}
	load.Timeout = time.Minute
	out, err := load.Output(ctx)
	if err != nil {
		return fmt.Errorf("it does not load: %w", err)
	}
	if got, want := strings.TrimSpace(out.Stdout), fmt.Sprint("version ", artifact.VersionCode(a.Version)); got != want {
		return fmt.Errorf("ncclGetVersion gives %s, and NCCL %s should give %s", got, a.Version, want)
	}
	return nil
}

func checkNames(a artifact.Artifact) error {
	file, err := elfx.Read(a.LibraryPath())
	if err != nil {
		return err
	}
	if file.Soname != artifact.Soname {
		return fmt.Errorf("its soname is %q, not %s", file.Soname, artifact.Soname)
	}
	for _, entry := range slices.Concat(file.RPath, file.RunPath) {
		if !slices.Contains(shim.RunPath, entry) {
			return fmt.Errorf("its search path holds %s", entry)
		}
	}
	for _, name := range file.Needed {
		if strings.Contains(name, "/") {
			return fmt.Errorf("it needs a library by its path, %s", name)
		}
	}
	return nil
}

// publicFunctions lists the functions that a library must export if its nccl.h declares them. It is not the catalog's list, since a
// new row there must not fail an old lock.
//
//go:embed functions.txt
var publicFunctions string

var declaration = regexp.MustCompile(`(?m)^(?:ncclResult_t|const char\s*\*|void)\s*(nccl\w+)\s*\(`)

// checkExports demands every public function that nccl.h declares, and none of the CUDA runtime's.
func checkExports(a artifact.Artifact) error {
	exports, err := elfx.Exports(a.LibraryPath())
	if err != nil {
		return err
	}
	header, err := os.ReadFile(filepath.Join(a.Dir, "include", "nccl.h"))
	if err != nil {
		return err
	}
	for _, m := range declaration.FindAllSubmatch(header, -1) {
		if slices.Contains(strings.Fields(publicFunctions), string(m[1])) && !exports[string(m[1])] {
			return fmt.Errorf("it does not export %s, which its nccl.h declares", m[1])
		}
	}
	if exports["cudaGetLastError"] {
		return fmt.Errorf("it exports functions of the CUDA runtime, which would hide the real ones")
	}
	return nil
}

func checkCode(a artifact.Artifact) error {
	found, err := artifact.CodeIn(a.LibraryPath(), true)
	if err != nil {
		return err
	}
	for _, want := range a.Targets() {
		// Old toolkits leave the variant of a target out of its header.
		if !slices.ContainsFunc(found, func(c gencode.Code) bool { return c.PTX == want.PTX && c.Arch.Capability == want.Arch.Capability }) {
			return fmt.Errorf("it has no code for %s, only for %s", want.Name(), found.Names())
		}
	}
	return nil
}
