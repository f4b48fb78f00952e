// Package env works out the variables with which make, CMake, pkg-config and PyTorch's build find an NCCL and its toolchain.
package env

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/install"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// Request says which NCCL to describe: the one in Prefix, or else the build that Build describes.
type Request struct {
	Builder *builder.Builder
	Machine toolchain.Machine
	Notes   io.Writer
	Command string // how the user starts a command, for remedies

	Build     builder.Request
	Prefix    string
	Toolchain bool // also describe the toolchain that built it
	Module    bool // for a modulefile, and not for a shell
}

// Settings is a set of changes to the environment.
type Settings struct {
	Set     map[string]string `json:"set"`
	Prepend map[string]string `json:"prepend"`          // to lists separated by colons
	Append  map[string]string `json:"append,omitempty"` // to flags separated by spaces

	isModule bool
	title    string
}

// prepend puts a folder at the front of a list.
func (o Settings) prepend(name, dir string) {
	o.Prepend[name] = strings.TrimSuffix(dir+":"+o.Prepend[name], ":")
}

// subject is the NCCL that env describes.
type subject struct {
	prefix   string
	lib      string // the library's folder below the prefix
	title    string
	manifest *artifact.Manifest // nil if it is not known
}

func (n subject) libDir() string { return filepath.Join(n.prefix, n.lib) }

// Describe returns the settings with which programs are built against an NCCL, and find it when they run.
func Describe(ctx context.Context, r Request) (*Settings, error) {
	find := r.builtSubject
	if r.Prefix != "" {
		find = r.installedSubject
	}
	nccl, err := find(ctx)
	if err != nil {
		return nil, err
	}
	if err := install.CheckListable(nccl.prefix); err != nil {
		return nil, err
	}
	o := nccl.settings()
	o.isModule = r.Module
	// A folder of the system's in LD_LIBRARY_PATH would override the search paths of every program's own libraries.
	if r.Prefix == "" || !r.Machine.Loader(ctx).IsDefault(nccl.libDir()) {
		o.prepend("LD_LIBRARY_PATH", nccl.libDir())
	}
	layout := artifact.Layout{Prefix: nccl.prefix, Lib: nccl.lib}
	if r.Toolchain {
		chain, err := r.addToolchain(ctx, o, nccl)
		if err != nil {
			return nil, err
		}
		layout.CUDAInclude, layout.CUDALib = chain.Runtime.Headers, filepath.Dir(chain.Runtime.Path)
	}
	if r.Prefix != "" {
		r.addToolkitPaths(ctx, o, layout)
	} else {
		r.addBuildFiles(ctx, o, *nccl.manifest, layout)
	}
	if !o.isModule {
		return &o, nil
	}
	if err := o.checkForModule(); err != nil {
		return nil, err
	}
	if r.Prefix == "" {
		fmt.Fprintln(r.Notes, "warning: this modulefile points into the cache, which `clean` may empty. For one that lasts, "+
			"run `install -prefix=DIR`, and then `env -prefix=DIR -format=module`")
	}
	return &o, nil
}

func (r *Request) builtSubject(ctx context.Context) (subject, error) {
	if r.Machine.Home == "" {
		return subject{}, cache.ErrNone
	}
	result, err := r.Builder.BuildFor(ctx, r.Build, builder.ToLinkWith)
	if err != nil {
		return subject{}, err
	}
	if result.NVCC != "" {
		r.Build.CUDA = result.NVCC // of several equal toolkits, -toolchain then names the one that the planner chose
	}
	a, err := result.Artifact()
	return subject{prefix: a.Dir, lib: "lib", title: "NCCL " + result.Tag, manifest: &a.Manifest}, err
}

func (n subject) settings() Settings {
	o := Settings{
		Set: map[string]string{
			"USE_SYSTEM_NCCL": "1", "NCCL_ROOT": n.prefix, "NCCL_HOME": n.prefix,
			"NCCL_LIB_DIR": n.libDir(),
		},
		Prepend: map[string]string{"CMAKE_PREFIX_PATH": n.prefix, "PKG_CONFIG_PATH": n.libDir() + "/pkgconfig"},
		Append:  map[string]string{},
		title:   n.title,
	}
	if files.Exists(filepath.Join(n.prefix, artifact.Header)) {
		o.Set["NCCL_INCLUDE_DIR"] = filepath.Join(n.prefix, "include")
	}
	if shared := filepath.Join(n.prefix, "share/pkgconfig"); files.Exists(shared + "/nccl.pc") { // as in an unpacked tarball
		o.prepend("PKG_CONFIG_PATH", shared)
	}
	return o
}

// addBuildFiles keeps the CMake package and pkg-config's files in a folder of their own in the cache, since an
// artifact cannot be added to, and puts that folder first in the search paths.
func (r Request) addBuildFiles(ctx context.Context, o Settings, m artifact.Manifest, layout artifact.Layout) {
	lease := &cache.Lease{Dir: r.Machine.Home}
	defer lease.Close()
	// The folder is named by its content, so that a later release that writes other files gets another folder.
	layout.Apart = r.Machine.Home.Path(cache.BuildFiles)
	name := files.HashWords(fmt.Sprint(m.BuildFiles(layout)))
	layout.Apart = lease.Hold(ctx, cache.BuildFiles, string(name))
	if !files.IsDir(layout.Apart) {
		if err := publishBuildFiles(ctx, lease, m.BuildFiles(layout), layout.Apart); err != nil {
			fmt.Fprintf(r.Notes, "warning: the files for CMake and pkg-config cannot be written to the cache, and are left out: %v\n", err)
			return
		}
	}
	o.prepend("CMAKE_PREFIX_PATH", layout.Apart)
	o.prepend("PKG_CONFIG_PATH", filepath.Join(layout.Apart, layout.Lib, "pkgconfig"))
}

func publishBuildFiles(ctx context.Context, lease *cache.Lease, list []artifact.BuildFile, dir string) error {
	staged, err := lease.Stage(ctx, cache.BuildFiles)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	for _, f := range list {
		path := filepath.Join(staged, f.Path)
		if err := files.MkdirShared(filepath.Dir(path)); err != nil {
			return err
		}
		if f.Link != "" {
			err = os.Symlink(f.Link, path)
		} else {
			err = files.Write(path, f.Data)
		}
		if err != nil {
			return err
		}
	}
	return files.Publish(staged, dir)
}
