package commands

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/system/cache"
)

// envOutput is a set of changes to the environment.
type envOutput struct {
	Set     map[string]string `json:"set"`
	Prepend map[string]string `json:"prepend"`          // to lists separated by colons
	Append  map[string]string `json:"append,omitempty"` // to flags separated by spaces

	isModule bool
	title    string
}

// prepend puts a folder at the front of a list.
func (o envOutput) prepend(name, dir string) {
	o.Prepend[name] = strings.TrimSuffix(dir+":"+o.Prepend[name], ":")
}

// envSubject is the NCCL that env describes.
type envSubject struct {
	prefix   string
	lib      string // the library's folder below the prefix
	title    string
	partial  bool
	manifest *artifact.Manifest // nil if it is not known
}

func (n envSubject) libDir() string { return filepath.Join(n.prefix, n.lib) }

func (s *session) env(ctx context.Context) (output, error) {
	format := s.text(optEnvFormat)
	if format != "" && format != "sh" && format != "module" {
		return nil, fault.Usage("-format is %q, which env cannot write", format).Fix("use -format=sh or -format=module")
	}
	find := s.builtSubject
	if s.has(optEnvPrefix) {
		find = s.installedSubject
	}
	subject, err := find(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkListable(subject.prefix); err != nil {
		return nil, err
	}
	if subject.partial {
		fmt.Fprintln(s.notes, "warning: this library was built with -only; the kernels left out do nothing, silently")
	}
	o := subject.settings()
	o.isModule = format == "module"
	// A folder of the system's in LD_LIBRARY_PATH would override the search paths of every program's own libraries.
	if !s.has(optEnvPrefix) || !s.machine.Loader(ctx).IsDefault(subject.libDir()) {
		o.prepend("LD_LIBRARY_PATH", subject.libDir())
	}
	layout := artifact.Layout{Prefix: subject.prefix, Lib: subject.lib}
	if s.has(optToolchain) {
		chain, err := s.addToolchain(ctx, o, subject)
		if err != nil {
			return nil, err
		}
		layout.CUDAInclude, layout.CUDALib = chain.Runtime.Headers, filepath.Dir(chain.Runtime.Path)
	}
	// A prefix has its own build files, but they do not name the toolkit's headers.
	if !s.has(optEnvPrefix) || s.has(optToolchain) {
		s.addBuildFiles(ctx, o, *subject.manifest, layout)
	}
	if !o.isModule {
		return o, nil
	}
	if err := o.checkForModule(); err != nil {
		return nil, err
	}
	if !s.has(optEnvPrefix) {
		fmt.Fprintln(s.notes, "warning: this modulefile points into the cache, which `clean` may empty. For one that lasts, "+
			"run `install -prefix=DIR`, and then `env -prefix=DIR -format=module`")
	}
	return o, nil
}

func (s *session) builtSubject(ctx context.Context) (envSubject, error) {
	if s.machine.Home == "" {
		return envSubject{}, cache.ErrNone
	}
	result, err := s.builder.Build(ctx, s.request)
	if err != nil {
		return envSubject{}, err
	}
	if result.NVCC != "" {
		s.request.CUDA = result.NVCC // of several equal toolkits, -toolchain then names the one that the planner chose
	}
	a, err := artifact.ReadManifest(result.Dir)
	return envSubject{prefix: a.Dir, lib: "lib", title: "NCCL " + result.Tag, partial: result.Partial, manifest: &a.Manifest}, err
}

func (n envSubject) settings() envOutput {
	return envOutput{
		Set: map[string]string{
			"USE_SYSTEM_NCCL": "1", "NCCL_ROOT": n.prefix, "NCCL_HOME": n.prefix,
			"NCCL_INCLUDE_DIR": filepath.Join(n.prefix, "include"), "NCCL_LIB_DIR": n.libDir(),
		},
		Prepend: map[string]string{"CMAKE_PREFIX_PATH": n.prefix, "PKG_CONFIG_PATH": n.libDir() + "/pkgconfig"},
		Append:  map[string]string{},
		title:   n.title,
	}
}

// checkListable refuses a folder that would turn into two in a variable such as LD_LIBRARY_PATH.
func checkListable(dir string) error {
	if strings.ContainsAny(dir, ":;") {
		return fault.Usage("%s has a colon or a semicolon in its path, so it cannot be put in LD_LIBRARY_PATH", dir).
			Fix("install with -prefix into a folder whose path has neither")
	}
	return nil
}
