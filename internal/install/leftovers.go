package install

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
)

// ncclFiles are the patterns of the files, besides its headers, that a build of NCCL may have below a target's top.
var ncclFiles = []string{
	artifact.DeviceBitcode, artifact.StaticLibrary, "lib/libnccl.a", artifact.RuntimeDir + "/libcudart.so*",
	artifact.PkgConfig, "lib/pkgconfig/nccl-static.pc", "lib/cmake/NCCL/NCCL*.cmake",
	"bin/ncclras", "bin/ncclparam", artifact.Selftest, docDir + "/" + artifact.ManifestFile,
	// torch may preload any other version in place of ours, and ldconfig points the soname at the highest.
	"lib/" + artifact.Soname + ".*[0-9]",
}

// ncclFilesThere lists the files of any build of NCCL, by their paths below the target's top.
func (t Target) ncclFilesThere(withHeaders bool) (paths []string) {
	top, patterns := t.path(t.Top), ncclFiles
	if t.Kind == Wheel { // elsewhere, another major version may be some other program's
		patterns = append(slices.Clone(patterns), "lib/"+artifact.LinkName+".*[0-9]")
	}
	for _, pattern := range patterns {
		for _, path := range files.Glob(top, pattern) {
			paths = append(paths, strings.TrimPrefix(path, top+"/"))
		}
	}
	if withHeaders {
		paths = append(paths, headersIn(top)...)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths))), func(rel string) bool {
		info, err := os.Lstat(filepath.Join(top, rel))
		return err != nil || info.IsDir()
	})
}

// leftovers lists the files of another build that would stay beside ours. Programs that used them would be built for, or
// linked with, the wrong NCCL.
func (t Target) leftovers(a artifact.Artifact, withRuntime bool) []string {
	written := t.written(a, withRuntime, "")
	withHeaders := t.Top != "torch" && !t.keepsHeaders(a) // torch's own headers are not replaced
	return slices.DeleteFunc(t.ncclFilesThere(withHeaders), func(rel string) bool {
		return slices.ContainsFunc(written, func(it item) bool { return it.path == filepath.Join(t.Top, rel) })
	})
}

// headersIn lists the headers that NCCL may have below a folder.
func headersIn(top string) []string {
	paths := []string{artifact.Header, "include/nccl_net.h", "include/nccl_device.h", "include/nccl_device_wrapper.h"}
	_ = files.Walk(filepath.Join(top, "include/nccl_device"), nil, func(rel string, _ fs.DirEntry) error {
		if slices.Contains([]string{".h", ".cuh", ".hpp"}, filepath.Ext(rel)) {
			paths = append(paths, "include/nccl_device/"+rel)
		}
		return nil
	})
	return paths
}

func hasHeaders(a artifact.Artifact) bool {
	_, has := a.Files.Find(artifact.Header)
	return has
}

// keepsHeaders reports whether a library comes with no headers, and those in the target are of its release.
func (t Target) keepsHeaders(a artifact.Artifact) bool {
	return !hasHeaders(a) && artifact.HeaderVersion(t.path(t.Top)).Equal(a.Version)
}

// tellOfLeftovers says what the user loses with the files that an install takes away.
func (in Installer) tellOfLeftovers(a artifact.Artifact, withRuntime bool) {
	leftovers := in.leftovers(a, withRuntime)
	if slices.Contains(leftovers, artifact.DeviceBitcode) {
		fmt.Fprintf(in.Notes, "the install removes %s, which belongs to the previous NCCL and is not part of this build. Kernels that call "+
			"NCCL's device API through LLVM bitcode cannot be compiled without it; a rollback brings it back\n", artifact.DeviceBitcode)
	}
	if slices.Contains(leftovers, artifact.StaticLibrary) {
		fmt.Fprintf(in.Notes, "the install removes %s, which belongs to the previous NCCL; a rollback brings it back\n", artifact.StaticLibrary)
	}
	if headers := slices.DeleteFunc(leftovers, func(rel string) bool { return !files.Within(rel, "include") }); len(headers) > 0 {
		fmt.Fprintf(in.Notes, "the install removes the headers of the previous NCCL that %s does not come with (%s). Code that includes them "+
			"will no longer compile; a rollback brings them back\n", a.Tag, some(headers))
	}
}
