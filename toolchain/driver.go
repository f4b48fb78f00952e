package toolchain

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
)

// driverLibrary is the name that libcuda.so.1 links to. A toolkit's stub and WSL's library have no version in theirs.
var driverLibrary = regexp.MustCompile(`^libcuda\.so\.(\d{3,}(?:\.\d+)+)$`)

// withLoadedDriver judges a running driver by the libcuda.so.1 that programs would load. NVIDIA's forward-compatibility
// packages bring a newer one than the kernel's module, and it is the library that decides which CUDA can run.
func (m Machine) withLoadedDriver(ctx context.Context, h Hardware) Hardware {
	if !h.Driver.Known() {
		return h
	}
	process := loader.Start(m.Loader(ctx), "", m.Env)
	library, _ := process.Open("libcuda.so.1", process.Main, loader.Local)
	if library == nil {
		return h
	}
	path := files.Real(library.Path)
	name := driverLibrary.FindStringSubmatch(filepath.Base(path))
	if name == nil || dotted.Find(name[1]).Equal(h.Driver) {
		return h
	}
	if dotted.Find(name[1]).Less(h.Driver) {
		// No choice of toolkit would help, so this says nothing about which to use.
		h.Notes = append(h.Notes, fmt.Sprintf("warning: programs load %s, which is older than the kernel's driver %s, and CUDA will not start with it", path, h.Driver))
		return h
	}
	h.Notes = append(h.Notes, fmt.Sprintf("the kernel's driver is %s, but programs load %s, so ncclbuild goes by driver %s", h.Driver, path, name[1]))
	h.Driver = dotted.Find(name[1])
	return h
}

// Loader returns the settings of the machine's dynamic loader.
func (m Machine) Loader(ctx context.Context) loader.System {
	system := loader.ReadSystem(ctx, m.path("/"))
	for i, dir := range system.Defaults {
		system.Defaults[i] = m.path(dir)
	}
	return system
}

// Glibc returns the version of the machine's C library, or zero if it cannot be told.
func (m Machine) Glibc() Version {
	ask := run.Cmd{Path: m.Env.Find("getconf"), Args: []string{"GNU_LIBC_VERSION"}, Env: m.Env, Timeout: 5 * time.Second}
	if ask.Path == "" {
		return Version{}
	}
	out, _ := ask.Output(context.Background())
	return dotted.Find(out.Stdout)
}
