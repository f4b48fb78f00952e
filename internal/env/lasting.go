package env

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/provenance"
	"ncclbuild/toolchain"
)

// Linkers write the folders of NCCL and of the toolchain into programs, and build systems remember them. So env names nothing in the
// cache, which clean may empty at any time. It names copies in the user's folder for data, which only the user removes. A copy is made
// of hard links where it can be, and is named by its content.

func (r Request) dataDir() (string, error) {
	if dir := r.Machine.Env.Get("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "ncclbuild"), nil
	}
	if home := r.Machine.Env.Get("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".local/share/ncclbuild"), nil
	}
	return "", fault.Usage("neither XDG_DATA_HOME nor HOME is set, so there is no lasting place for what programs will be linked with").
		Fix("set XDG_DATA_HOME to a folder")
}

// keep returns a lasting copy of a folder. It makes one unless isWhole approves of the one that is there. Finish may change a new copy
// before it gets its path.
func (r Request) keep(from, name string, isWhole func(dir string) bool, finish func(staged, dir string) error) (string, error) {
	parent, err := r.dataDir()
	dir := filepath.Join(parent, name)
	if err != nil || isWhole(dir) {
		return dir, err
	}
	staged := files.TempName(parent)
	defer os.RemoveAll(staged)
	err = files.Walk(from, nil, func(rel string, d fs.DirEntry) error {
		return linkOrCopy(filepath.Join(from, rel), filepath.Join(staged, rel), d)
	})
	if err == nil {
		err = finish(staged, dir)
	}
	if err == nil && !isWhole(dir) { // another command may have just made it
		if err = files.Discard(dir); err == nil {
			err = files.Publish(staged, dir)
		}
	}
	if err != nil {
		return "", fault.Unable("cannot keep a copy in %s: %w", dir, err).Fix("set XDG_DATA_HOME to a folder that has room, and that can be written to")
	}
	fmt.Fprintf(r.Notes, "programs will be linked with the copy in %s, which `clean` leaves alone; delete it when none needs it\n", dir)
	return dir, nil
}

func linkOrCopy(from, to string, d fs.DirEntry) error {
	info, err := d.Info()
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(to), 0o755)); err != nil {
		return err
	}
	if d.Type()&fs.ModeSymlink != 0 {
		return files.CopyEntry(from, to, files.Link)
	}
	if os.Link(from, to) == nil {
		return nil
	}
	return files.Copy(from, to, info.Mode().Perm())
}

// keepArtifact returns a lasting prefix with an artifact, and with its files for CMake and pkg-config.
func (r Request) keepArtifact(a artifact.Artifact, layout artifact.Layout) (string, error) {
	name := fmt.Sprintf("nccl-%s-%s", a.Version, files.HashWords(string(a.Files.Digest()), fmt.Sprint(a.BuildFiles(layout))).Short())
	isWhole := func(dir string) bool {
		sum, _ := files.Hash(filepath.Join(dir, a.Library))
		return sum == a.SHA256()
	}
	return r.keep(a.Dir, name, isWhole, func(staged, dir string) (err error) {
		layout.Prefix = dir
		for _, f := range a.BuildFiles(layout) {
			path := filepath.Join(staged, f.Path)
			if err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o755)); f.Link != "" {
				err = cmp.Or(err, os.Symlink(f.Link, path))
			} else {
				err = cmp.Or(err, files.Write(path, f.Data))
			}
		}
		// As in an install, the manifest then describes the library, and does not make the folder an artifact.
		documents := filepath.Join(staged, provenance.Folder)
		if err = cmp.Or(err, os.MkdirAll(documents, 0o755)); err == nil {
			err = provenance.Write(documents, a)
		}
		return cmp.Or(err, os.Remove(filepath.Join(staged, artifact.ManifestFile)))
	})
}

// ownSearchPath is the option by which conda's g++ has every program search the prefix that it was installed in, on whatever machine.
var ownSearchPath = regexp.MustCompile(`-rpath /.*?/toolchains/[\w.-]+/lib\b`)

// keepToolchain returns a toolchain whose downloaded parts are lasting copies.
func (r Request) keepToolchain(chain toolchain.Toolchain) (toolchain.Toolchain, error) {
	toolkit, compiler := chain.Prefixes()
	for _, prefix := range []string{toolkit, compiler} {
		if prefix == "" {
			continue
		}
		name := "toolchain-" + files.HashWords(fmt.Sprint(r.Machine.Receipt(prefix))).Short()
		dir, err := r.keep(prefix, name, files.IsDir, func(staged, dir string) (err error) {
			for _, path := range files.Glob(staged, "lib/gcc/*/*/specs") {
				specs, readErr := files.Read(path)
				quoted := strings.NewReplacer(" ", `\ `, "%", "%%").Replace(dir)
				err = cmp.Or(err, readErr, files.Write(path, ownSearchPath.ReplaceAllLiteral(specs, []byte("-rpath "+quoted+"/lib"))))
			}
			return err
		})
		if err != nil {
			return chain, err
		}
		for _, path := range []*string{&chain.Toolkit.Root, &chain.Toolkit.NVCC, &chain.Runtime.Path, &chain.Runtime.Headers, &chain.Compiler.Path} {
			for _, top := range []string{prefix, files.Real(prefix)} {
				if files.Within(*path, top) {
					*path = dir + strings.TrimPrefix(*path, top)
				}
			}
		}
	}
	return chain, nil
}
