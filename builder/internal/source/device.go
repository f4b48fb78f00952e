package source

import (
	"regexp"
	"slices"

	"ncclbuild/internal/base/files"
)

// deviceFiles matches the paths of the GPU code: the folder with the kernels, their generator and their makefile, and
// the headers outside it that hold device functions or lay out what the host passes to them.
var deviceFiles = regexp.MustCompile(`^src/(device/|collectives/device/|include/(nccl_device|(device|devcomm|collectives|sym_kernels|symmetric|bitops)\.h$))`)

// DeviceDigest hashes the files of the GPU code in the same way as the whole tree. An edit of the host code leaves it alone.
func (t Tree) DeviceDigest() files.Digest {
	return slices.DeleteFunc(slices.Clone(t.Files), func(e files.Entry) bool { return !deviceFiles.MatchString(e.Path) }).Digest()
}

// ChangesDeviceCode reports whether the patch touches a file of the GPU code.
func (p Patch) ChangesDeviceCode() bool {
	return slices.ContainsFunc(p.changes, func(c change) bool { return deviceFiles.MatchString(c.OldName) || deviceFiles.MatchString(c.NewName) })
}
