package method

import (
	"cmp"
	_ "embed"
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
//go:embed method1.tsv
var namedInManifests string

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
		Inputs:  w.spec.Lines(),
		Tag:     cmp.Or(tag, version.String(), "unknown"),
		Pinned:  pinned,
		Version: version,
		Library: "lib/" + library,
	}
	// A patch may change the version.
	if !version.Known() || len(w.settings.Patches) > 0 {
		m.Version = dotted.Find(strings.TrimPrefix(library, artifact.LinkName))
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
