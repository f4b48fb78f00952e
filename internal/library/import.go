package library

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// Import lays a library that is no artifact out as one, in a new folder, so that it can be installed.
func (f Found) Import(dir string) (artifact.Artifact, error) {
	if !f.Version.Known() {
		return artifact.Artifact{}, fault.Failed("%s does not say which release of NCCL it is", f.Path).
			Fix("copy it under its full name, as in libnccl.so.2.21.5, and give that")
	}
	m := artifact.Manifest{Tag: f.Version.String(), Version: f.Version, Library: "lib/" + artifact.LinkName + "." + f.Version.String()}
	if err := os.MkdirAll(dir+"/lib", 0o755); err != nil {
		return artifact.Artifact{}, err
	}
	if err := f.copyTo(dir, m.Library); err != nil {
		return artifact.Artifact{}, err
	}
	sum, err := files.Hash(filepath.Join(dir, m.Library))
	if err != nil {
		return artifact.Artifact{}, err
	}
	settings := spec.Settings{Imported: sum, Targets: f.Code, PoolFallback: f.PoolFallback, Toolchain: spec.Toolchain{CUDA: f.CUDA}}
	if f.Partial {
		settings.Only = "unknown"
	}
	m.Spec = spec.New(settings)
	return artifact.Seal(dir, m)
}

// copyTo lays the library out as an artifact, with those of the files around it that belong to it.
func (f Found) copyTo(dir, library string) error {
	err := errors.Join(files.Copy(f.Path, filepath.Join(dir, library), 0o755),
		os.Symlink(filepath.Base(library), filepath.Join(dir, "lib", artifact.Soname)), os.Symlink(artifact.Soname, filepath.Join(dir, "lib", artifact.LinkName)))
	// The library finds a shared CUDA runtime beside itself, whatever its own folder is called.
	if runtimes := filepath.Join(filepath.Dir(f.Path), filepath.Base(artifact.RuntimeDir)); files.IsDir(runtimes) {
		err = errors.Join(err, copyFiles(runtimes, filepath.Join(dir, artifact.RuntimeDir)))
	}
	top := artifact.PrefixOf(f.Path)
	if header := filepath.Join(top, artifact.Header); top != "" && files.Size(files.Real(header)) > artifact.MaxHeader {
		return fault.Usage("%s is larger than the limit of %d KiB", header, artifact.MaxHeader>>10).Fix("restore that header, or give a copy of the library alone")
	}
	if err != nil || top == "" || !artifact.HeaderVersion(top).Equal(f.Version) {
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
