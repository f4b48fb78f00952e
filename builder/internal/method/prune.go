package method

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/files"
)

// Later makefiles of NCCL's pass their objects through nvprune if the toolkit has it, which many do not. The key does not cover that
// program, so a build never uses it.

// cudaHome returns the toolkit as make sees it.
func (w *Workspace) cudaHome() string {
	if w.method.neverPrunes {
		return w.path("tools", "unpruned")
	}
	return w.tools.Home
}

// disablePruning sets the switch that is known, and for any other makefile puts the shim's nvprune, which only copies, into a
// toolkit of links. That is first on PATH too.
func (w *Workspace) disablePruning() error {
	home := w.cudaHome()
	w.env = w.env.With("NCCL_PRUNE_SHARED_RELOCATABLE=0")
	err := errors.Join(os.MkdirAll(home+"/bin", 0o755),
		os.Symlink("shim", w.path("bin", shim.NVPrune)), os.Symlink(w.path("bin", shim.NVPrune), filepath.Join(home, "bin", shim.NVPrune)))
	for _, path := range slices.Concat(files.Glob(w.tools.Home, "*"), files.Glob(w.tools.Home, "bin/*")) {
		if link := home + path[len(w.tools.Home):]; !files.Exists(link) {
			err = errors.Join(err, os.Symlink(path, link))
		}
	}
	return err
}
