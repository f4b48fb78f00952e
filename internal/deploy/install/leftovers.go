package install

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
)

// leftovers lists the files of another release that would stay beside ours, by their paths below the target's top.
// They must match the library, and programs that used them would be built for the wrong one.
func (t Target) leftovers(a artifact.Artifact) []string {
	top := t.path(t.Top)
	paths := []string{artifact.DeviceBitcode}
	if _, hasHeaders := a.Files.Find(artifact.Header); hasHeaders && t.Top != "torch" { // whose headers are not replaced
		paths = append(paths, "include/nccl_net.h", "include/nccl_device.h", "include/nccl_device_wrapper.h")
		_ = files.Walk(filepath.Join(top, "include/nccl_device"), nil, func(rel string, _ fs.DirEntry) error {
			if slices.Contains([]string{".h", ".cuh", ".hpp"}, filepath.Ext(rel)) {
				paths = append(paths, "include/nccl_device/"+rel)
			}
			return nil
		})
	}
	return slices.DeleteFunc(paths, func(rel string) bool {
		_, isOurs := a.Files.Find(rel)
		info, err := os.Lstat(filepath.Join(top, rel))
		return isOurs || err != nil || info.IsDir()
	})
}

// tellOfLeftovers says what the user loses with the files that an install takes away.
func (in Installer) tellOfLeftovers(a artifact.Artifact) {
	if _, hasHeaders := a.Files.Find(artifact.Header); !hasHeaders && files.Exists(in.path(filepath.Join(in.Top, artifact.Header))) {
		fmt.Fprintf(in.Notes, "the library comes with no headers, so the existing headers are kept, and they may not match %s\n", a.Tag)
	}
	headers := in.leftovers(a)
	if len(headers) > 0 && headers[0] == artifact.DeviceBitcode {
		headers = headers[1:]
		fmt.Fprintf(in.Notes, "the install removes %s, which belongs to the previous NCCL and is not part of this build. Kernels that call "+
			"NCCL's device API through LLVM bitcode cannot be compiled without it; a rollback brings it back\n", artifact.DeviceBitcode)
	}
	if len(headers) > 0 {
		fmt.Fprintf(in.Notes, "the install removes the headers of the previous NCCL that %s does not have (%s). Code that includes them "+
			"will no longer compile; a rollback brings them back\n", a.Tag, some(headers))
	}
}
