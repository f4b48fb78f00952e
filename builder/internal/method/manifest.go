package method

import (
	"cmp"
	_ "embed"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
)

// namedInManifests lists the releases that were pinned when method 1 was released. A manifest is one of an artifact's
// files, so it must stay the same when the catalog later pins its source.
//
//go:embed releases.tsv
var namedInManifests string

// unknownTag names a source that states no version.
const unknownTag = "unknown"

func tagInManifest(tree files.Digest) (tag string, pinned bool) {
	for _, row := range text.Table(namedInManifests) {
		if files.Digest(row[1]) == tree {
			return row[0], true
		}
	}
	return "", false
}

// manifest describes the artifact whose shared library has that file name.
func (w *Workspace) manifest(library string) artifact.Manifest {
	version := w.materials.Source.Version
	tag, pinned := tagInManifest(w.settings.Source)
	m := artifact.Manifest{
		Spec:    w.spec,
		Tag:     cmp.Or(tag, version.String(), unknownTag),
		Pinned:  pinned,
		Version: version,
		Library: "lib/" + library,
	}
	// A patch may change the version.
	if !version.Known() || len(w.settings.Patches) > 0 {
		m.Version = versionInName(library)
	}
	var flaws []string
	for _, event := range shim.Events(w.root) {
		if event.Flaw != "" {
			flaws = append(flaws, filepath.Base(event.Output)+": "+event.Flaw)
		}
	}
	m.Reproducible = len(flaws) == 0
	if !m.Reproducible {
		m.Reason = slices.Min(flaws)
	}
	return m
}

// CheckManifest makes sure that a manifest says what a build would have written for its inputs and its files.
func CheckManifest(m artifact.Manifest) error {
	settings := m.Spec.Settings()
	if filepath.Dir(m.Library) != "lib" || !m.Version.Equal(versionInName(filepath.Base(m.Library))) {
		return fmt.Errorf("its version, %s, does not match the library's name, %s", m.Version, m.Library)
	}
	tag, pinned := tagInManifest(settings.Source)
	switch {
	case pinned:
	case m.Tag == unknownTag, len(settings.Patches) > 0 && m.Tag == dotted.Find(m.Tag).String():
		tag = m.Tag // the source stated no version, or a patch may have changed it
	default:
		tag = m.Version.String()
	}
	if m.Tag != tag || m.Pinned != pinned {
		return fmt.Errorf("it says %s, pinned: %t, and its source is %s, pinned: %t", m.Tag, m.Pinned, tag, pinned)
	}
	return nil
}

func versionInName(library string) dotted.Version {
	return dotted.Find(strings.TrimPrefix(library, artifact.LinkName))
}
