package method

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// Collect makes an artifact in the empty folder out from what make left. It runs none of that, and Check must follow.
func (w *Workspace) Collect(out string) (artifact.Artifact, error) {
	if w.selftestErr != nil {
		return artifact.Artifact{}, fmt.Errorf("the self-test does not compile: %w", w.selftestErr)
	}
	library := files.Real(w.path("build", "lib", artifact.Soname))
	if versioned := files.Glob(w.path("build", "lib"), artifact.Soname+".*"); len(versioned) > 0 {
		library = versioned[0]
	}
	if !files.Exists(library) {
		return artifact.Artifact{}, errors.New("make left no lib/" + artifact.Soname)
	}
	m := w.manifest(filepath.Base(library))
	if err := w.copyOutputs(m, out); err != nil {
		return artifact.Artifact{}, err
	}
	if err := errors.Join(linkLibrary(m, out), writePkgConfig(m, out), w.copyLicences(out), w.copyRuntime(out)); err != nil {
		return artifact.Artifact{}, err
	}
	return artifact.Seal(out, m)
}

// copyOutputs leaves out make's own links and nccl.pc, which differ between releases.
func (w *Workspace) copyOutputs(m artifact.Manifest, out string) error {
	made, err := files.ReadTree(w.path("build"), func(rel string) bool {
		top, _, _ := strings.Cut(rel, "/")
		isLink := rel == "lib/"+artifact.LinkName || rel == "lib/"+artifact.Soname && rel != m.Library
		return top != "lib" && top != "include" && top != "bin" || rel == artifact.PkgConfig || isLink
	})
	if err != nil {
		return err
	}
	return made.CopyTo(w.path("build"), out)
}

func linkLibrary(m artifact.Manifest, out string) error {
	if name := filepath.Base(m.Library); name != artifact.Soname {
		if err := os.Symlink(name, filepath.Join(out, "lib", artifact.Soname)); err != nil {
			return err
		}
	}
	return os.Symlink(artifact.Soname, filepath.Join(out, "lib", artifact.LinkName))
}

func writePkgConfig(m artifact.Manifest, out string) error {
	path := filepath.Join(out, artifact.PkgConfig)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return files.Write(path, artifact.PkgConfigText("${pcfiledir}/../..", m.Version))
}

func (w *Workspace) copyLicences(out string) error {
	for _, pattern := range []string{"LICENSE*", "ThirdPartyNotices*"} {
		for _, notice := range files.Glob(w.path("nccl"), pattern) {
			if err := files.Copy(notice, filepath.Join(out, filepath.Base(notice)), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyRuntime adds the CUDA runtime, if the library is linked to a shared one.
func (w *Workspace) copyRuntime(out string) error {
	if !w.settings.Toolchain.SharedRuntime {
		return nil
	}
	dir := filepath.Join(out, artifact.RuntimeDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return files.Copy(w.tools.Runtime, filepath.Join(dir, filepath.Base(w.tools.Runtime)), 0o755)
}

//go:embed selftest.cu
var selftestSource []byte

const selftestObject = "build/selftest/selftest.o"

func (w *Workspace) buildSelftest(ctx context.Context) error {
	if err := os.MkdirAll(w.path("build", "bin"), 0o755); err != nil {
		return err
	}
	compile := append(strings.Fields(w.settings.Targets.String()), "-O2", "-Xcompiler", "-fPIC", "-c", "selftest.cu", "-o", "selftest.o")
	link := []string{"selftest.o", "-o", w.path("build", artifact.Selftest), "-s", "-lcudart_static", "-lpthread", "-lrt", "-ldl"}
	return w.buildOwn(ctx, "selftest/selftest.cu", selftestSource, run.Command(shim.NVCC, compile...), run.Command(shim.CXX, link...))
}

// buildOwn writes a source file of ours below the build folder, and runs the shim's compilers beside it.
func (w *Workspace) buildOwn(ctx context.Context, rel string, content []byte, steps ...run.Cmd) error {
	path := w.path("build", rel)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	for _, step := range steps {
		step.Path, step.Dir, step.Env = w.path("bin", step.Path), filepath.Dir(path), w.env
		if _, err := step.Output(ctx); err != nil {
			return err
		}
	}
	return nil
}
