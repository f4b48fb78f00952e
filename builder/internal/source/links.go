package source

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// checkLinks refuses a source with a link that leads out of its folder. The tree hash covers only the text of a link,
// so the file behind such a link could change while the key did not, and a build could write to it.
func checkLinks(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return files.Walk(dir, notSource, func(rel string, d fs.DirEntry) error {
		if d.Type()&fs.ModeSymlink == 0 {
			return nil
		}
		_, err := root.Stat(rel)
		if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
			return nil // it leads to a file of the source, or nowhere
		}
		if files.Unreadable(err) {
			return err
		}
		target, _ := root.Readlink(rel)
		return fault.Usage("%s in the source is a link to %s, which is absolute or leads outside the source", rel, target).
			Fix("replace the link by a copy of what it leads to, or remove it if the build does not need it")
	})
}
