package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// ReadyFile marks a toolchain's folder as complete, and lists its files. Conda writes a prefix's path into its files, so a toolchain
// cannot be published by rename.
const ReadyFile = ".ncclbuild-ready"

// claimPrefix starts the name of the file that marks a toolchain as being downloaded. The file lies beside the folder,
// because conda wants to make the folder itself.
const claimPrefix = ".ncclbuild-claim-"

func (d Dir) claimPath(name string) string { return d.Path(Toolchains, claimPrefix+name) }

func (d Dir) isClaimed(name string) bool { return files.Exists(d.claimPath(name)) }

func (d Dir) isReady(name string) bool { return files.Exists(d.Path(Toolchains, name, ReadyFile)) }

// Claim is the right to fill the folder of one toolchain.
type Claim struct {
	Prefix string // the folder, which does not exist yet
	mark   string
}

// ClaimToolchain records that the folder of a toolchain is ncclbuild's, and removes what a killed download left there.
// It refuses if something else has that name. The caller holds the toolchain's LockPath until it has called Finish or Abandon.
func (d Dir) ClaimToolchain(name string) (Claim, error) {
	if _, err := d.Make(Toolchains); err != nil {
		return Claim{}, err
	}
	c := Claim{Prefix: d.Path(Toolchains, name), mark: d.claimPath(name)}
	info, err := os.Lstat(c.Prefix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Claim{}, err
	}
	if err == nil && !d.owns(Toolchains, info) {
		return Claim{}, fault.Unable("%s is in the way of a download, and nothing shows that ncclbuild made it", c.Prefix).
			Fix("remove it if an interrupted download left it; otherwise move it, or set NCCLBUILD_HOME to another folder")
	}
	if err := files.Write(c.mark, nil); err != nil {
		return Claim{}, err
	}
	return c, files.Discard(c.Prefix)
}

// Finish marks the filled folder as complete.
func (c Claim) Finish() error {
	files.ShareFolders(c.Prefix, filepath.Dir(c.Prefix))
	if err := ListFiles(c.Prefix); err != nil {
		return err
	}
	return os.Remove(c.mark)
}

// Abandon removes what a failed download made. If it cannot, the claim stays, so that clean tries again.
func (c Claim) Abandon() {
	if os.RemoveAll(c.Prefix) == nil {
		_ = os.Remove(c.mark)
	}
}

// ListFiles writes the ReadyFile of a toolchain's folder.
func ListFiles(prefix string) error {
	return files.Write(filepath.Join(prefix, ReadyFile), []byte(strings.Join(filesIn(prefix), "\n")))
}

func filesIn(prefix string) (paths []string) {
	isPassing := func(rel string) bool { return filepath.Base(rel) == "__pycache__" || strings.HasPrefix(rel, ".") }
	_ = files.Walk(prefix, isPassing, func(rel string, _ fs.DirEntry) error {
		paths = append(paths, rel)
		return nil
	})
	return paths
}

// Listed returns the paths in the ReadyFile of a toolchain's folder. Version 0.1 left that file empty.
func Listed(prefix string) []string {
	data, _ := files.Read(filepath.Join(prefix, ReadyFile))
	return strings.FieldsFunc(string(data), func(c rune) bool { return c == '\n' })
}

// FirstMissing returns one of some paths that a folder lacks, or "". It reads folders, which on a shared file system is much
// quicker than asking for each file.
func FirstMissing(prefix string, paths []string) string {
	there := map[string]bool{}
	for _, rel := range filesIn(prefix) {
		there[rel] = true
	}
	for _, rel := range paths {
		if !there[rel] {
			if _, err := os.Lstat(filepath.Join(prefix, rel)); errors.Is(err, fs.ErrNotExist) {
				return rel
			}
		}
	}
	return ""
}

// Unfinish turns a toolchain back into a download that was not completed. Nothing uses it then, and the next download or clean
// removes it.
func (d Dir) Unfinish(name string) error {
	if err := files.Write(d.claimPath(name), nil); err != nil {
		return err
	}
	return os.RemoveAll(d.Path(Toolchains, name, ReadyFile))
}
