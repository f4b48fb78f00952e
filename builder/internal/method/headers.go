package method

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/files"
)

// A cached object records the files that its compile read, but not those that it looked for in vain. So the names of the source's headers
// are part of every step's key. A patch that adds a header would then have everything compiled again, though hardly any new header
// can reach a file that the patch does not change.

var (
	makefileName  = regexp.MustCompile(`^(Makefile|CMakeLists\.txt|.*\.(mk|cmake))$`)
	hasInclude    = regexp.MustCompile(`(?i)has_include`)
	nameCharacter = regexp.MustCompile(`\w`)
)

// withoutHarmless takes the names of the patched source's headers, and leaves out the added ones that no compile can have looked for.
func (w *Workspace) withoutHarmless(names []string) []string {
	tree := w.materials.Source
	isAdded := func(name string) bool { _, found := tree.Files.Find(name); return !found }
	testsForHeaders := slices.ContainsFunc(w.materials.Patches, func(p source.Patch) bool { return hasInclude.Match(p.Text()) })
	if testsForHeaders || !slices.ContainsFunc(names, isAdded) {
		return names
	}
	unchanged := slices.Clone(w.materials.Fingerprint.Headers)
	for _, e := range tree.Files {
		unchanged = append(unchanged, filepath.Join(tree.Dir, e.Path))
	}
	var harmless []string
	for _, name := range names {
		base := filepath.Base(name)
		isNamesake := func(other string) bool { return other != name && filepath.Base(other) == base }
		if isAdded(name) && !slices.ContainsFunc(names, isNamesake) && !slices.ContainsFunc(unchanged, isNamesake) && !w.hidesSystemHeader(name) {
			harmless = append(harmless, name)
		}
	}
	for _, path := range unchanged {
		content, _ := files.Read(path)
		harmless = slices.DeleteFunc(harmless, func(name string) bool { return mentions(content, filepath.Base(name)) })
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.Contains(harmless, name) || isAdded(name) && makefileName.MatchString(filepath.Base(name))
	})
}

// hidesSystemHeader reports whether the end of a path names a file in one of the compiler's own folders.
func (w *Workspace) hidesSystemHeader(name string) bool {
	for more := true; more; _, name, more = strings.Cut(name, "/") {
		if slices.ContainsFunc(w.materials.Fingerprint.HeaderFolders, func(dir string) bool { return files.Exists(filepath.Join(dir, name)) }) {
			return true
		}
	}
	return false
}

// mentions reports whether a text has a file's name, other than as the end of a longer one.
func mentions(content []byte, name string) bool {
	for {
		before, after, found := bytes.Cut(content, []byte(name))
		if !found || len(before) == 0 || !nameCharacter.Match(before[len(before)-1:]) {
			return found
		}
		content = after
	}
}
