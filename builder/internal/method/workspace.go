package method

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/toolchain"
)

// Materials are the files that a spec names by their hashes.
type Materials struct {
	Source      source.Tree
	Patches     []source.Patch
	Toolchain   toolchain.Toolchain
	Fingerprint Fingerprint
}

// match makes sure that the materials are those of a spec.
func (m Materials) match(s spec.Spec) error {
	actual := s.Settings()
	actual.Source = m.Source.Digest
	actual.Patches = source.Digests(m.Patches)
	actual.Toolchain = m.Fingerprint.Identify(m.Toolchain)
	if differences := s.Diff(spec.New(actual)); differences != "" {
		return fmt.Errorf("the files on this machine differ from those that the build was planned with (- planned, + found):\n%s", differences)
	}
	return nil
}

// Site is where a build runs. Nothing in it changes the artifact.
type Site struct {
	Env   run.Env // the user's
	Root  string  // an empty folder with a plain path
	Steps string  // the folder in which the shim keeps finished work
	// FromStore, if set, is a folder with the objects of a related build.
	FromStore string
	// Program returns the path of make or python3.
	Program func(ctx context.Context, name string) (string, error)
}

// Workspace is the private folder of one run of make:
//
//	nccl/   a copy of the source
//	build/  BUILDDIR
//	tools/  links to the toolchain
//	bin/    the shim, first on PATH
//	tmp/
type Workspace struct {
	method    method
	spec      spec.Spec
	settings  spec.Settings
	materials Materials

	root      string
	tools     shim.Tools
	env       run.Env
	variables []string // make's arguments
	objects   objects

	selftestErr error // of compiling the self-test
}

func (w *Workspace) path(parts ...string) string {
	return filepath.Join(append([]string{w.root}, parts...)...)
}

// Prepare makes the workspace in which the spec's method builds it, and lists what will be compiled.
func Prepare(ctx context.Context, s spec.Spec, materials Materials, site Site) (*Workspace, error) {
	w, err := newWorkspace(ctx, s, materials, site)
	if err != nil {
		return nil, err
	}
	w.variables = w.makeVariables()
	return w, w.listObjects(ctx)
}

// newWorkspace puts the source and the tools in place.
func newWorkspace(ctx context.Context, s spec.Spec, materials Materials, site Site) (*Workspace, error) {
	w := &Workspace{spec: s, settings: s.Settings(), materials: materials, root: site.Root}
	if !Exists(w.settings.Method) {
		return nil, fmt.Errorf("there is no build method %d", w.settings.Method)
	}
	w.method = all[w.settings.Method-1]
	if err := materials.match(s); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(w.path("tmp"), 0o755), files.MkdirShared(site.Steps)); err != nil {
		return nil, err
	}
	headerNames, err := w.placeSource(ctx, site)
	if err != nil {
		return nil, err
	}
	if err := w.placeTools(ctx, site, headerNames); err != nil {
		return nil, err
	}
	if files.Exists(w.path("nccl", generator)) {
		if err := w.placePython(ctx, site); err != nil {
			return nil, err
		}
	}
	return w, w.checkOptions(ctx)
}

// placeTools links the toolchain, the shim and make into the workspace, and sets make's environment.
func (w *Workspace) placeTools(ctx context.Context, site Site, headerNames []string) (err error) {
	chain := w.materials.Toolchain
	if w.tools, err = linkTools(chain, w.path("tools")); err != nil {
		return err
	}
	makeProgram, err := site.Program(ctx, "make")
	if err != nil {
		return err
	}
	config := w.shimConfig()
	config.Tools, config.Linker, config.Archiver = w.tools, chain.Linker, chain.Archiver
	config.Make, config.Cache, config.FromStore = w.path("bin", "make"), site.Steps, site.FromStore
	// A new header could hide one that a cached step read, so their names count too.
	options := []string{fmt.Sprint(w.settings.Method), map[bool]string{true: "on", false: "off"}[w.settings.Symbols]}
	compilers := w.spec.Settings().Toolchain
	compilers.Parts = slices.DeleteFunc(compilers.Parts, func(p spec.Part) bool { return p.Name == spec.ClangPart })
	config.Salt = files.HashWords(slices.Concat(options, compilers.Lines(), w.withoutHarmless(headerNames))...)
	marker, err := shim.Install(w.root, config, w.materials.Fingerprint.Headers)
	if err != nil {
		return err
	}
	if err := os.Symlink(makeProgram, config.Make); err != nil {
		return err
	}

	env := environment(site.Env, w.path("tmp"))
	w.env = env.With(marker, "PATH="+w.path("bin")+":"+env.Get("PATH")).With(makeEnvironment...)
	if w.method.neverPrunes {
		if err := w.disablePruning(); err != nil {
			return err
		}
	}
	trial := run.Cmd{Path: w.path("bin", "which"), Env: w.env}
	if _, err := trial.Output(ctx); errors.Is(err, fs.ErrPermission) {
		return fault.Unable("NCCL's build has to run scripts in %s, and that is not permitted; the folder may be mounted noexec", filepath.Dir(w.root)).
			Fix("set NCCLBUILD_HOME to a folder on another file system")
	}
	return nil
}

// generator is the script that writes the kernels, from 2.19.
const generator = "src/device/generate.py"

// placeSource copies and patches the source, and returns the names of the files in it that could be included.
func (w *Workspace) placeSource(ctx context.Context, site Site) (names []string, err error) {
	dir := w.path("nccl")
	if err := w.materials.Source.CopyPatched(ctx, site.Env, dir, w.materials.Patches); err != nil {
		return nil, err
	}
	err = files.Walk(dir, nil, func(rel string, d fs.DirEntry) error {
		switch path := filepath.Join(dir, rel); filepath.Ext(rel) {
		case ".cc", ".cu", ".cpp", ".md":
		case ".py", ".sh":
			// A source that came through a zip file or Windows has lost its execute bits.
			if data, _ := os.ReadFile(path); d.Type().IsRegular() && bytes.HasPrefix(data, []byte("#!")) {
				return os.Chmod(path, 0o755)
			}
		default:
			names = append(names, rel)
		}
		return nil
	})
	return names, err
}

// placePython links the interpreter itself, since a launcher such as pyenv's needs the user's environment.
func (w *Workspace) placePython(ctx context.Context, site Site) error {
	python, err := site.Program(ctx, "python3")
	if err != nil {
		return err
	}
	args := []string{"-I", "-S", "-c", "import sys; print(sys.executable)"}
	out, err := run.Cmd{Path: python, Args: args, Env: site.Env, Timeout: time.Minute}.Output(ctx)
	if err != nil || !run.IsProgram(text.LastLine(out.Stdout)) {
		return fault.Unable("NCCL's kernel generator needs python3, and %s does not run: %v", python, err).Fix("put a working python3 first on PATH")
	}
	return os.Symlink(files.Real(text.LastLine(out.Stdout)), w.path("bin", "python3"))
}
