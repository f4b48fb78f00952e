package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// outwardLinks lists the links of a source that are absolute or lead out of its folder. The tree hash covers only the
// text of a link, so the file behind such a link could change while the key did not, and a build could write to it.
func outwardLinks(dir string) (links []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	err = files.Walk(dir, notSource, func(rel string, d fs.DirEntry) error {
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
		links = append(links, rel)
		return nil
	})
	return links, err
}

// readByBuilds are the names at the top of a source that NCCL's build reads.
var readByBuilds = []string{"Makefile", "makefiles", "src", "LICENSE.txt", "ThirdPartyNotices.txt"}

// checkLinks refuses a source with an outward link that a build would read. Others, such as a .venv, do no harm.
func checkLinks(dir string) error {
	links, err := outwardLinks(dir)
	for _, rel := range links {
		if top, _, _ := strings.Cut(rel, "/"); slices.Contains(readByBuilds, top) {
			target, _ := os.Readlink(filepath.Join(dir, rel))
			return fault.Usage("%s in the source is a link to %s, which is absolute or leads outside the source", rel, target).
				Fix("replace the link by a copy of what it leads to, or remove it if the build does not need it")
		}
	}
	return err
}

// dropOutwardLinks takes them out of a private copy of the source, so that no fork's build can reach through one.
func dropOutwardLinks(dir string) error {
	links, err := outwardLinks(dir)
	for _, rel := range links {
		err = errors.Join(err, os.Remove(filepath.Join(dir, rel)))
	}
	return err
}
