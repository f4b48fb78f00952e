package commands

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/system/cache"
)

// installedSubject describes the NCCL in the prefix, whether `install` or a package put it there.
func (s *session) installedSubject(ctx context.Context) (envSubject, error) {
	if err := s.refuseBuildChoices(); err != nil {
		return envSubject{}, err
	}
	target, err := install.Locate(ctx, install.Place{Prefix: s.text(optEnvPrefix)}, s.machine.Env, install.Recorded)
	if err != nil {
		return envSubject{}, err
	}
	installAgain := fmt.Sprintf("%sinstall -prefix=%s", s.frontEnd, text.Quote(target.Base))
	status, err := target.Status()
	if err != nil {
		return envSubject{}, err
	}
	if status.State == install.Running || status.State == install.Interrupted {
		return envSubject{}, status.Problem()
	}
	library := artifact.LibraryIn(target.Base)
	if library == "" {
		return envSubject{}, fault.Failed("there is no NCCL in %s", target.Base).Fix("install it with `%s`", installAgain)
	}
	if problem := status.Problem(); problem != nil {
		fmt.Fprintln(s.notes, "warning:", problem)
	}
	lib, err := filepath.Rel(target.Base, filepath.Dir(library))
	if err != nil {
		return envSubject{}, err
	}
	subject := envSubject{prefix: target.Base, lib: lib, title: "NCCL", partial: status.Partial}
	if status.Installed {
		subject.title = "NCCL " + status.Tag
		if files.Exists(filepath.Join(target.Base, artifact.Header)) && !files.IsDir(subject.libDir()+"/cmake/NCCL") {
			fmt.Fprintf(s.notes, "this prefix has no CMake package; running the same `%s` again adds it\n", installAgain)
		}
	}
	if subject.manifest = manifestOf(library, s.manifestsNear(target.Base, status.Key)); subject.manifest != nil {
		subject.partial = subject.manifest.Partial()
	} else if s.has(optToolchain) {
		return envSubject{}, fault.Unable("nothing records which toolchain built %s", library).
			Fix("install it again with `%s`, or leave out -toolchain", installAgain)
	}
	return subject, nil
}

// refuseBuildChoices refuses the typed options that would choose a library, since -prefix has chosen it already.
// Variables do not count, since they may be set for the builds of a whole shell.
func (s *session) refuseBuildChoices() error {
	choices := []*option{optArch, optTag, optSource, optPatch, optOnly, optMake, optFast, optSymbols, optPython}
	if !s.has(optToolchain) {
		choices = append(choices, optCUDA, optCXX, optLock)
	}
	if i := slices.IndexFunc(choices, func(o *option) bool { return s.typed.has(o) && s.has(o) }); i >= 0 {
		return fault.Usage("env -prefix describes what is installed, so it cannot use -%s", choices[i].name).Fix("leave out -%s", choices[i].name)
	}
	return nil
}

// manifestsNear returns the manifests that may describe the library in a prefix. Key is that of its install, if it has one.
func (s *session) manifestsNear(prefix string, key files.Digest) (list []artifact.Manifest) {
	// An install and a package have it among their documents, and a tarball at its top. The first release installed
	// none, but its artifact may still be in the cache.
	for _, dir := range append(files.Glob(prefix, "share/doc/*nccl*"), prefix, s.machine.Home.Path(cache.Artifacts, string(key))) {
		if a, err := artifact.ReadManifest(dir); err == nil {
			list = append(list, a.Manifest)
		}
	}
	return list
}

// manifestOf returns the one of some manifests that describes exactly this library, or nil.
func manifestOf(library string, manifests []artifact.Manifest) *artifact.Manifest {
	sum, _ := files.Hash(library)
	if i := slices.IndexFunc(manifests, func(m artifact.Manifest) bool { return m.SHA256() == sum }); i >= 0 {
		return &manifests[i]
	}
	return nil
}
