package builder

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

//go:embed selftest.cu
var selftestSource []byte

// collect makes an artifact in out from what make left.
func (w *workspace) collect(ctx context.Context, out string) (artifact.Artifact, error) {
	p := w.plan
	if err := w.buildSelftest(ctx); err != nil {
		return artifact.Artifact{}, fmt.Errorf("the self-test does not compile: %w", err)
	}
	library := files.Real(w.path("build", "lib", artifact.Soname))
	if versioned := files.Glob(w.path("build", "lib"), artifact.Soname+".*"); len(versioned) > 0 {
		library = versioned[0]
	}
	if !files.Exists(library) {
		return artifact.Artifact{}, errors.New("make left no lib/" + artifact.Soname)
	}
	m := artifact.Manifest{Inputs: p.inputs, Tag: p.Tag, Pinned: p.Pinned, Library: "lib/" + filepath.Base(library), Version: p.release.Version}
	if named := dotted.Find(strings.TrimPrefix(filepath.Base(library), artifact.LinkName)); !m.Version.Known() || len(p.patches) > 0 {
		m.Version = named
	}
	var flaws []string
	for _, event := range shim.Events(w.root) {
		if event.Flaw != "" {
			flaws = append(flaws, filepath.Base(event.Output)+": "+event.Flaw)
		}
	}
	if m.Reproducible = flaws == nil; !m.Reproducible {
		m.Reason = slices.Min(flaws)
	}
	made, err := files.ReadTree(w.path("build"), func(rel string) bool {
		top, _, _ := strings.Cut(rel, "/")
		isLink := rel == "lib/"+artifact.LinkName || rel == "lib/"+artifact.Soname && rel != m.Library
		return top != "lib" && top != "include" && top != "bin" || rel == artifact.PkgConfig || isLink
	})
	if err != nil {
		return artifact.Artifact{}, err
	}
	err = errors.Join(made.CopyTo(w.path("build"), out), os.Symlink(artifact.Soname, filepath.Join(out, "lib", artifact.LinkName)),
		os.MkdirAll(filepath.Join(out, filepath.Dir(artifact.PkgConfig)), 0o755),
		files.Write(filepath.Join(out, artifact.PkgConfig), artifact.PkgConfigText("${pcfiledir}/../..", m.Version)))
	if filepath.Base(library) != artifact.Soname {
		err = errors.Join(err, os.Symlink(filepath.Base(library), filepath.Join(out, "lib", artifact.Soname)))
	}
	for _, notice := range append(files.Glob(w.path("nccl"), "LICENSE*"), files.Glob(w.path("nccl"), "ThirdPartyNotices*")...) {
		err = errors.Join(err, files.Copy(notice, filepath.Join(out, filepath.Base(notice)), 0o644))
	}
	if !p.chain.Runtime.Static {
		dir := filepath.Join(out, artifact.RuntimeDir)
		err = errors.Join(err, os.MkdirAll(dir, 0o755), files.Copy(w.tools.Runtime, filepath.Join(dir, filepath.Base(w.tools.Runtime)), 0o755))
	}
	if err != nil {
		return artifact.Artifact{}, err
	}
	return artifact.Seal(out, m)
}

func (w *workspace) buildSelftest(ctx context.Context) error {
	dir := w.path("build", "selftest")
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.MkdirAll(w.path("build", "bin"), 0o755), os.WriteFile(dir+"/selftest.cu", selftestSource, 0o644)); err != nil {
		return err
	}
	for _, step := range []run.Cmd{
		run.Command(w.path("bin", shim.NVCC), append(strings.Fields(w.plan.Gencode.String()), "-O2", "-Xcompiler", "-fPIC", "-c", "selftest.cu", "-o", "selftest.o")...),
		run.Command(w.path("bin", shim.CXX), "selftest.o", "-o", w.path("build", artifact.Selftest), "-s", "-lcudart_static", "-lpthread", "-lrt", "-ldl"),
	} {
		step.Dir, step.Env = dir, w.env
		if _, err := step.Output(ctx); err != nil {
			return err
		}
	}
	return nil
}
