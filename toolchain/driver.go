package toolchain

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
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
	if len(h.GPUs) == 0 && !h.Driver.Known() {
		return h
	}
	process := loader.Start(m.Loader(ctx), "", m.Env)
	library, failures := process.Open("libcuda.so.1", process.Main, loader.Local)
	if fault, cannotLoad := driverCannotLoad(h, library, failures); cannotLoad {
		h.Faults = append(h.Faults, fault)
		return h
	}
	path := files.Real(library.Path)
	name := driverLibrary.FindStringSubmatch(filepath.Base(path))
	isAnotherSystems := library.Reason.Rule == loader.ByDefault && !files.Within(library.Path, m.path("/"))
	if name == nil || isAnotherSystems || dotted.Find(name[1]).Equal(h.Driver) {
		return h
	}
	version := dotted.Find(name[1])
	if fault, mismatched := driverMismatch(h, path, version); mismatched && !h.has(DriverMismatch) {
		h.Faults = append(h.Faults, fault)
	}
	// No choice of toolkit helps with an older library, so that says nothing about which to use.
	if h.Driver.Less(version) {
		h.Notes = append(h.Notes, fmt.Sprintf("the kernel's driver is %s, but programs load %s, so ncclbuild goes by driver %s", h.Driver, path, version))
		h.Driver = version
	}
	return h
}

// Loader returns the settings of the machine's dynamic loader. The default folders below the root come before the real
// ones, which supply what such a root lacks, as the C library.
func (m Machine) Loader(ctx context.Context) loader.System {
	system := loader.ReadSystem(ctx, m.path("/"))
	if m.path("/") == "/" {
		return system
	}
	var rooted []string
	for _, dir := range system.Defaults {
		rooted = append(rooted, m.path(dir))
	}
	system.Defaults = append(rooted, system.Defaults...)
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

// BootID tells this machine from any other, even one that was made from the same image.
func BootID() (string, error) {
	id, err := files.Read("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}
