package source

import (
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
)

// isDeviceFile reports whether a path in the source belongs to the GPU code: the folder with the kernels, their generator
// and their makefile, or the header that lays out what the host passes to them.
func isDeviceFile(path string) bool {
	return strings.HasPrefix(path, "src/device/") || strings.HasPrefix(path, "src/collectives/device/") ||
		path == "src/include/device.h" || path == "src/include/devcomm.h"
}

// DeviceDigest hashes the files of the GPU code in the same way as the whole tree. An edit of the host code leaves it alone.
func (t Tree) DeviceDigest() files.Digest {
	return slices.DeleteFunc(slices.Clone(t.Files), func(e files.Entry) bool { return !isDeviceFile(e.Path) }).Digest()
}

// ChangesDeviceCode reports whether the patch touches a file of the GPU code.
func (p Patch) ChangesDeviceCode() bool {
	return slices.ContainsFunc(p.changes, func(c change) bool { return isDeviceFile(c.OldName) || isDeviceFile(c.NewName) })
}
