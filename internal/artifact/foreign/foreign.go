// Package foreign opens an NCCL in whatever form people have it: an export of ours, a plain library, a prefix, a wheel or
// another archive.
package foreign

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/export"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/recipes"
)

// Found is an NCCL on the disk.
type Found struct {
	Path string // of the shared library
	recipes.Library
	// ArtifactDir is set if the library lies in an artifact of ours, which has not been checked yet.
	ArtifactDir string
	Partial     bool // it is known to have been built with few kernels
}

const remedy = "give a libnccl.so, a folder that has one, NVIDIA's wheel, or a tarball that `ncclbuild export` wrote"

// Find returns the NCCL at a path. An archive is unpacked into scratch, which is an empty folder.
func Find(path, scratch string) (Found, error) {
	top, err := unpacked(path, scratch)
	if err != nil {
		return Found{}, err
	}
	found := Found{Path: top}
	if files.IsDir(top) {
		found.Path = artifact.LibraryIn(top)
	}
	for _, dir := range []string{top, filepath.Dir(filepath.Dir(files.Real(found.Path)))} {
		if m, err := artifact.ReadManifest(dir); err == nil {
			return Found{m.LibraryPath(), m.Describe(), dir, m.Partial()}, nil
		} else if dir == top && files.Exists(filepath.Join(dir, artifact.ManifestFile)) {
			return Found{}, notIntact(path, err)
		}
	}
	if found.Path == "" {
		return Found{}, fault.Failed("%s holds no libnccl.so", path).Fix(remedy)
	}
	if found.Library, err = artifact.ReadLibrary(found.Path); err != nil {
		return Found{}, fault.Failed("%s cannot be read as a library for this machine: %w", path, err).Fix(remedy)
	}
	if exports, _ := elfx.Exports(found.Path); !exports["ncclGetVersion"] {
		return Found{}, fault.Failed("%s is not NCCL 2: it has no function ncclGetVersion", path).Fix(remedy)
	}
	for _, info := range files.Glob(top, "*.dist-info") {
		_, found.Partial = artifact.ReadWheelVersion(info)
	}
	found.Partial = found.Partial || export.IsFromPartialPackage(found.Path)
	return found, nil
}

func notIntact(path string, err error) error {
	return fault.Failed("%s is not an intact export, wheel or library: %w", path, err).Fix(remedy)
}

// unpacked returns the folder or the library at a path, or the top of the archive there.
func unpacked(path, scratch string) (string, error) {
	if !files.Exists(path) {
		return "", fault.Usage("there is no file %s", path).Fix(remedy)
	}
	path, err := filepath.Abs(path)
	if err != nil || files.IsDir(path) {
		return files.Real(path), err
	}
	if _, err := elfx.Read(path); err == nil || errors.Is(err, elfx.ErrForeign) || strings.Contains(filepath.Base(path), ".so") {
		return path, nil
	}
	if err := refusePackage(path); err != nil {
		return "", err
	}
	if err := archive.UnpackFile(path, scratch, artifact.Limits); err != nil {
		return "", notIntact(path, err)
	}
	return archive.Top(scratch), nil
}

// Open returns the NCCL at a path as an artifact that can be installed. Scratch is an empty folder.
func Open(path, scratch string) (artifact.Artifact, error) {
	unpackDir, dir := filepath.Join(scratch, "unpacked"), filepath.Join(scratch, "artifact")
	if err := errors.Join(os.Mkdir(unpackDir, 0o755), os.MkdirAll(dir+"/lib", 0o755)); err != nil {
		return artifact.Artifact{}, err
	}
	found, err := Find(path, unpackDir)
	if err != nil {
		return artifact.Artifact{}, err
	}
	if found.ArtifactDir != "" {
		a, err := export.Open(found.ArtifactDir)
		if err != nil {
			return a, notIntact(path, err)
		}
		return a, nil
	}
	if !found.Version.Known() {
		return artifact.Artifact{}, fault.Failed("%s does not say which release of NCCL it is", found.Path).
			Fix("copy it under its full name, as in libnccl.so.2.21.5, and give that")
	}
	m := artifact.Manifest{Tag: found.Version.String(), Version: found.Version, Library: "lib/" + artifact.LinkName + "." + found.Version.String()}
	if err := found.copyTo(dir, m.Library); err != nil {
		return artifact.Artifact{}, err
	}
	sum, err := files.Hash(filepath.Join(dir, m.Library))
	if err != nil {
		return artifact.Artifact{}, err
	}
	m.Inputs = found.inputs(sum)
	return artifact.Seal(dir, m)
}

func (f Found) inputs(sum files.Digest) (lines artifact.Inputs) {
	lines.Add(artifact.Imported, string(sum))
	lines.Add(artifact.CUDA, f.CUDA.String())
	for _, code := range f.Code {
		lines.Add(artifact.Gencode, gencode.List{code}.String())
	}
	if f.Partial {
		lines.Add(artifact.Only, "unknown")
	}
	if f.PoolFallback {
		lines.Add(artifact.PoolFallback, "on")
	}
	return lines
}

// copyTo lays the library out as an artifact, with those of the files around it that belong to it.
func (f Found) copyTo(dir, library string) error {
	err := errors.Join(files.Copy(f.Path, filepath.Join(dir, library), 0o755),
		os.Symlink(filepath.Base(library), filepath.Join(dir, "lib", artifact.Soname)), os.Symlink(artifact.Soname, filepath.Join(dir, "lib", artifact.LinkName)))
	// The library finds a shared CUDA runtime beside itself, whatever its own folder is called.
	if runtimes := filepath.Join(filepath.Dir(f.Path), filepath.Base(artifact.RuntimeDir)); files.IsDir(runtimes) {
		err = errors.Join(err, copyFiles(runtimes, filepath.Join(dir, artifact.RuntimeDir)))
	}
	top := f.prefix()
	if err != nil || top == "" {
		return err
	}
	for _, pattern := range []string{"include/nccl*", artifact.DeviceBitcode, artifact.Selftest} {
		for _, path := range files.Glob(top, pattern) {
			err = errors.Join(err, copyFiles(path, filepath.Join(dir, strings.TrimPrefix(path, top))))
		}
	}
	return err
}

// copyFiles copies a file, or the files below a folder. A link to a file becomes a file.
func copyFiles(source, target string) error {
	return filepath.WalkDir(source, func(from string, _ fs.DirEntry, err error) error {
		info, statErr := os.Stat(from)
		if err != nil || statErr != nil || !info.Mode().IsRegular() {
			return err
		}
		to := filepath.Join(target, strings.TrimPrefix(from, source))
		return errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), files.Copy(from, to, 0o644|info.Mode()&0o111))
	})
}

var headerVersion = regexp.MustCompile(`#\s*define\s+NCCL_(?:MAJOR|MINOR|PATCH)\s+(\d+)`)

// prefix returns the folder above the library whose nccl.h is of the same release, or "".
func (f Found) prefix() string {
	lib := filepath.Dir(f.Path)
	candidates := []string{filepath.Dir(lib), filepath.Dir(filepath.Dir(lib))} // the second is for lib/x86_64-linux-gnu
	i := slices.IndexFunc(candidates, func(top string) bool {
		header, _ := os.ReadFile(filepath.Join(top, artifact.Header))
		m := headerVersion.FindAllSubmatch(header, 3)
		return len(m) == 3 && dotted.Find(fmt.Sprintf("%s.%s.%s", m[0][1], m[1][1], m[2][1])).Equal(f.Version)
	})
	if i < 0 {
		return ""
	}
	return candidates[i]
}
