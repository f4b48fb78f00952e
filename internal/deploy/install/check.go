package install

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// refuse returns a refusal, or with -force only tells of it.
func (in Installer) refuse(problem, remedy string) error {
	if in.Force {
		fmt.Fprintln(in.Notes, "warning (continuing because of -force):", problem)
		return nil
	}
	return fault.Unable("%s", problem).Fix("%s (-force installs anyway)", remedy)
}

// CheckTarget refuses a target that no library can serve. It needs no artifact, so it can come before a build.
func (in Installer) CheckTarget() error {
	existing := files.Nearest(in.Base)
	if !files.IsDir(existing) {
		return fault.Usage("%s is not a folder", existing).Fix("name a folder to install into")
	}
	// An environment that has the library already may well be read-only.
	if err := unix.Access(existing, unix.W_OK); err != nil && !in.DryRun && !files.IsDir(in.path(stateDir)) {
		return fault.Unable("cannot write to %s: %w", existing, err).Fix("run as its owner, or install into an environment of your own")
	}
	if in.Env == nil {
		return nil
	}
	if torch := in.Env.Torch(); torch != nil && torch.Library != "" && !torch.SharedNCCL {
		return in.refuse(fmt.Sprintf("torch %s links NCCL statically, or was built without it: it never loads %s, so installing one would change nothing", torch.Version, artifact.Soname),
			"install a torch that loads NCCL as a library (2.2 or later, or conda-forge's), or build torch with the settings that `ncclbuild env` prints")
	}
	return nil
}

// Offer is what is known of a library before it is built.
type Offer struct {
	recipes.Library
	Name        string
	IsStock     bool   // it is a pinned release with no patch
	TargetsFrom string // what chose its GPU code
}

// CheckOffer refuses a library that is known beforehand not to suit the GPUs, the driver or the environment.
func (in Installer) CheckOffer(o Offer) error {
	if in.Force {
		return nil // Install will tell of each problem
	}
	if o.IsStock {
		release := recipes.Release{Version: o.Version}
		if err := in.checkSymbols(o.Name, func(symbols []string) []string { return in.Catalog.Lacks(release, symbols) }); err != nil {
			return err
		}
	}
	return in.checkRules(o)
}

// checkRules refuses a library that breaks one of the catalog's rules here.
func (in Installer) checkRules(o Offer) error {
	host := recipes.Host{GPUs: in.Hardware.Capabilities(), Driver: in.Hardware.Driver}
	if in.Env != nil {
		if torch := in.Env.Torch(); torch != nil {
			host.Headers = torch.NCCL
		}
	}
	for _, p := range in.Catalog.Problems(o.Library, host) {
		if err := in.refuse(in.explain(p, o)); err != nil {
			return err
		}
	}
	return nil
}

func (in Installer) explain(p recipes.Problem, o Offer) (problem, remedy string) {
	switch p.Kind {
	case recipes.NoCode:
		return fmt.Sprintf("the library has no code for %s: %s, %s", in.Hardware.NameOf(p.GPU), p.What, o.TargetsFrom),
			"build for this machine's GPUs, with -arch=native"
	case recipes.BrokenOnGPU:
		return fmt.Sprintf("NCCL %s for %s does not work on %s: %s", o.Name, o.Code.Names(), in.Hardware.NameOf(p.GPU), p.What),
			"let ncclbuild choose the release and the code for this machine: use -arch=native, with no -tag, -lock or -from"
	case recipes.DriverTooOld:
		return "the library cannot run here: " + p.What, "build with an older toolkit (-cuda), or update the driver"
	}
	return fmt.Sprintf("NCCL %s does not suit the environment: %s", o.Name, p.What), "leave out -tag, so that torch's own release is built"
}

func (in Installer) checkSymbols(name string, lacks func(symbols []string) []string) error {
	if in.Env == nil {
		return nil
	}
	for _, consumer := range pyenv.Consumers(in.Env.Libraries()) {
		lacking := lacks(consumer.Symbols)
		if len(lacking) == 0 {
			continue
		}
		remedy := "use a release that has it"
		if first, known := in.Catalog.FirstWithAll(lacking); known {
			remedy = fmt.Sprintf("use -tag=%s or later, or leave out -tag", first.Version)
		}
		if err := in.refuse(fmt.Sprintf("%s needs %s, which NCCL %s lacks", consumer.Path, strings.Join(lacking, ", "), name), remedy); err != nil {
			return err
		}
	}
	return nil
}

// check makes every check that needs the artifact itself. It also tells whether its copy of a shared runtime is needed.
func (in Installer) check(ctx context.Context, a artifact.Artifact, targetsFrom string) (withRuntime bool, err error) {
	if a.Partial() && !in.Partial {
		return false, artifact.RefusePartial("install")
	}
	exports, err := elfx.Exports(a.LibraryPath())
	if err != nil {
		return false, fault.Unable("%w", err).Fix("use an artifact that was built for this sort of machine")
	}
	if err := in.checkSymbols(a.Tag, func(symbols []string) []string {
		return slices.DeleteFunc(slices.Clone(symbols), func(symbol string) bool {
			_, public := in.Catalog.FirstWith(symbol)
			return exports[symbol] || !public // a library may name functions of its own nccl…
		})
	}); err != nil {
		return false, err
	}
	if err := in.checkRules(Offer{Library: a.Describe(), Name: a.Tag, TargetsFrom: targetsFrom}); err != nil {
		return false, err
	}
	if len(a.Targets()) == 0 && len(in.Hardware.GPUs) > 0 {
		if err := in.refuse("no GPU code was found in the library", "give -from a complete NCCL library; `ncclbuild inspect` shows what a library holds"); err != nil {
			return false, err
		}
	}
	in.tellOfLeftovers(a)
	for _, gpu := range in.Hardware.Capabilities() {
		if a.Targets().Serves(gpu) == gencode.OnlyPTX {
			fmt.Fprintf(in.Notes, "warning: for capability %s the library has only PTX (%s), which the driver takes minutes to compile\n", gpu, targetsFrom)
		}
	}
	return in.checkNeeded(ctx, a)
}

// checkNeeded finds each library that the artifact needs as the target's programs would, and checks its symbol versions.
func (in Installer) checkNeeded(ctx context.Context, a artifact.Artifact) (withRuntime bool, err error) {
	program := ""
	if in.Env != nil {
		program = in.Env.Python
	}
	process := loader.Start(loader.ReadSystem(ctx, "/"), program, in.Environ)
	if in.Env != nil && in.Env.Conda {
		process.Open(in.Env.Prefix+"/lib/libstdc++.so.6", process.Main, loader.Local) // as conda's torch does
	}
	before := process.Fork()
	library, failures := process.Open(a.LibraryPath(), process.Main, loader.Local)
	if len(failures) > 0 {
		return false, in.refuse(fmt.Sprintf("the library needs %s: %v", failures[0].Name, failures[0].Err), "install that library")
	}
	unmet, err := library.UnmetVersions()
	if err != nil {
		return false, err
	}
	if len(unmet) > 0 {
		need := unmet[len(unmet)-1]
		if err := in.refuse(fmt.Sprintf("the library needs %s, which %s lacks", need.Version, library.Deps[need.Library].Path),
			"build it on this machine, or with a toolchain that ncclbuild downloads, which builds libraries that work with glibc 2.28 and later"); err != nil {
			return false, err
		}
	}
	runtimes := files.Glob(a.Dir, artifact.RuntimeDir+"/*")
	if len(runtimes) == 0 {
		return false, nil
	}
	return in.checkRuntime(before, library, filepath.Base(runtimes[0]), a.CUDA())
}

// checkRuntime decides about our copy of a shared CUDA runtime. Every CUDA 11 runtime has one soname, and the first
// that a process loads serves all of it, so ours is installed only where there is none as new.
func (in Installer) checkRuntime(process *loader.Process, library *loader.Object, soname string, ours dotted.Version) (bool, error) {
	placed := &loader.Object{File: new(*library.File)}
	placed.Path = in.LibraryPath()
	for _, c := range process.Candidates(soname, placed) {
		path := filepath.Clean(c.Path)
		if !files.Exists(path) || strings.Contains(path, filepath.Base(artifact.RuntimeDir)) {
			continue
		}
		theirs := toolchain.RuntimeVersion(path)
		if !theirs.Less(ours) {
			return false, nil
		}
		if c.Reason.Rule == loader.ByCache || c.Reason.Rule == loader.ByDefault {
			return true, nil // ours comes before the system's, and is newer
		}
		needed, _ := elfx.Imports(library.Path, "cuda")
		has, _ := elfx.Exports(path)
		if i := slices.IndexFunc(needed, func(symbol string) bool { return !has[symbol] }); i >= 0 {
			return false, in.refuse(fmt.Sprintf("the environment loads %s (CUDA %s), which lacks %s", path, theirs, needed[i]),
				fmt.Sprintf("build with -cuda=%s, or with a toolkit that has libcudart_static.a", theirs))
		}
		return false, nil
	}
	return true, nil
}
