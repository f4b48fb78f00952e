package source

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/recipes"
)

// Limits bounds a source tree. NCCL 2.29.7 has under 1,000 files and 10 MB.
var Limits = archive.Limits{Bytes: 256 << 20, Entries: 20000}

// Tree is a source in a folder.
type Tree struct {
	Dir     string
	Files   files.Tree
	Digest  files.Digest
	Version dotted.Version  // what the source says of itself
	Commit  string          // if it has just been cloned
	Release recipes.Release // the pinned one with that digest, or else one with only that version
	// MentionsNVPrune is set if one of its makefiles or scripts names that program.
	MentionsNVPrune bool
}

// notSource names git's own files, and the folder in which a plain make leaves its output.
func notSource(rel string) bool { return rel == "build" || filepath.Base(rel) == ".git" }

var versionLine = regexp.MustCompile(`(?m)^NCCL_(MAJOR|MINOR|PATCH)\s*[:?]?=\s*(\d+)`)

var nvprune = regexp.MustCompile(`nvprune|NVPRUNE`)

// MentionsNVPrune reports whether a patch names that program.
func (p Patch) MentionsNVPrune() bool { return nvprune.MatchString(string(p.Text())) }

// read hashes the source in a folder.
func (f Fetcher) read(dir string) (Tree, error) {
	if _, err := os.Stat(filepath.Join(dir, "Makefile")); files.Unreadable(err) {
		return Tree{}, err
	} else if err != nil {
		return Tree{}, fault.Usage("the source has no Makefile at its top").Fix("point -source at the top folder of NCCL's source")
	}
	left := Limits
	err := files.Walk(dir, notSource, func(_ string, d fs.DirEntry) error {
		info, err := d.Info()
		if err != nil {
			return err
		}
		if left.Bytes, left.Entries = left.Bytes-info.Size(), left.Entries-1; left.Bytes < 0 || left.Entries < 0 {
			return fault.Usage("the source holds more than the limit of %d MiB or %d files", Limits.Bytes>>20, Limits.Entries).
				Fix("point -source at a clean copy of NCCL's source")
		}
		return nil
	})
	if err != nil {
		return Tree{}, err
	}
	if err := checkLinks(dir); err != nil {
		return Tree{}, err
	}
	t := Tree{Dir: dir}
	if t.Files, err = files.ReadTree(dir, notSource); err != nil {
		return Tree{}, err
	}
	t.Digest = t.Files.Digest()
	t.Version = statedVersion(dir)
	t.MentionsNVPrune = slices.ContainsFunc(t.Files, func(e files.Entry) bool {
		if !slices.Contains([]string{".mk", ".sh"}, filepath.Ext(e.Path)) && filepath.Base(e.Path) != "Makefile" {
			return false
		}
		data, _ := files.Read(filepath.Join(dir, e.Path))
		return nvprune.Match(data)
	})
	t.Release.Version = t.Version
	if release, pinned := f.Catalog.ByTree(t.Digest); pinned {
		t.Release = release
	}
	return t, nil
}

func statedVersion(dir string) dotted.Version {
	data, _ := files.Read(filepath.Join(dir, "makefiles", "version.mk"))
	var parts []string
	for _, m := range versionLine.FindAllSubmatch(data, 3) {
		parts = append(parts, string(m[2]))
	}
	return dotted.Find(strings.Join(parts, "."))
}

// CopyTo copies the source into another folder, and makes sure that it did not change on the way.
func (t Tree) CopyTo(dir string) error {
	if err := t.Files.CopyTo(t.Dir, dir); err != nil {
		return err
	}
	copied, err := files.ReadTree(dir, nil)
	if changed := t.Files.Differing(copied); err == nil && len(changed) > 0 {
		err = fmt.Errorf("%s changed while the source was being copied", filepath.Join(t.Dir, changed[0]))
	}
	return err
}

// match checks that the tree is the release that was asked for, as far as that release is known.
func (t Tree) match(want recipes.Release, from Location) error {
	const own = "to build these files as they are, leave out -tag; to build a tag or a branch of your repository that has this name, use -tag=tags/NAME or -tag=heads/NAME"
	switch {
	case want.Pinned() && want.Tree != t.Digest:
		found := "files with tree hash " + string(t.Digest)
		if t.Release.Pinned() {
			found = t.Release.Tag
		}
		return fault.Failed("%s holds %s, not %s (tree hash %s)", from, found, want.Name(), want.Tree).Fix(own)
	case want.Version.Known() && !want.Version.Equal(t.Release.Version):
		return fault.Failed("%s holds NCCL %s, not %s", from, t.Release.Name(), want.Name()).Fix(own)
	}
	return nil
}
