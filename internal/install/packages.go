package install

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

// packages returns the packages that may own NCCL in the target.
func (t Target) packages() []pyenv.Package {
	list := pyenv.NCCLPackages(t.Base)
	for i, p := range list {
		list[i].Record = t.overlay.at(p.Record)
	}
	return list
}

// owners hashes the records of the packages that own NCCL in the target. It changes when pip or conda touch them.
func (t Target) owners() files.Digest {
	var words []string
	for _, p := range t.packages() {
		sum, _ := files.Hash(p.Record)
		words = append(words, p.String(), string(sum))
	}
	return files.HashWords(words...)
}

// isRecord reports whether a change is to a wheel's list of its files.
func (c change) isRecord() bool { return strings.HasSuffix(c.Path, ".dist-info/RECORD") }

// orphaned reports whether a change is to the RECORD of a package that is gone.
func (t Target) orphaned(c change) bool {
	return c.isRecord() && !files.IsDir(filepath.Dir(t.path(c.Path)))
}

// overruled reports whether a package manager has replaced or removed the library since an install. A change to the
// packages' records alone does not show that.
func (t Target) overruled(r *record) bool {
	i := slices.IndexFunc(r.Changes, func(c change) bool { return filepath.Base(c.Path) == artifact.Soname && c.After != nil })
	if i < 0 || r.Phase == installed && r.Owners == t.owners() {
		return false
	}
	library, packageGone := r.Changes[i], slices.ContainsFunc(r.Changes, t.orphaned)
	switch path := t.at(library.Path); {
	case holds(path, library.After):
		return t.takenOver(r, library)
	case r.Phase != installed:
		return packageGone // an unfinished install has no hash of the owners, but it names their records
	case holds(path, nil):
		return packageGone || !slices.ContainsFunc(r.Changes, change.isRecord)
	}
	return true
}

// takenOver reports whether a package that came after an install has the very same library, as an exported wheel does.
func (t Target) takenOver(r *record, library change) bool {
	return !same(library.Before, library.After) && slices.ContainsFunc(t.packages(), func(p pyenv.Package) bool {
		known := slices.ContainsFunc(r.Changes, func(c change) bool { return t.at(c.Path) == p.Record })
		return !known && p.Files()[library.Path] == pyenv.RecordHash(library.After.SHA256)
	})
}

// abandon drops the installs that a package manager has overruled. Its files stay, so only those that the installs
// added, and that no package now owns, are taken away. The backups are kept. With discard, those that a package can
// restore are not, and the result is their number.
func (in Installer) abandon(records []*record, discard bool) (discarded int, _ error) {
	fmt.Fprintf(in.Notes, "a package manager has changed NCCL since %s was installed; the package manager's files are kept\n", latest(records).Tag)
	owned := map[string]bool{}
	for _, p := range in.packages() {
		for path := range p.Files() {
			owned[path] = true
		}
	}
	imported := importedFiles(records)
	for _, r := range records { // the oldest first, so that a kill leaves the record that shows the overruling
		for i, c := range slices.Backward(r.Changes) {
			if files.Checkpoint(); c.Before == nil && !owned[c.Path] {
				if err := in.undoChange(r, i, false); err != nil {
					return 0, err
				}
			}
		}
		var expendable map[string]bool
		if isUninstalled := len(pyenv.NCCLPackages(in.Base)) == 0; discard || isUninstalled { // then the user has asked pip to delete them
			expendable = r.packagesOwn(imported)
		}
		if discard {
			discarded += len(expendable)
		}
		if err := in.forget(r, func(c change) bool { return c.isRecord() || expendable[c.Path] }); err != nil {
			return 0, err
		}
	}
	return discarded, nil
}

// importedFiles returns the hashes of what installs took from elsewhere. They put those into a RECORD too, but no package has them.
func importedFiles(records []*record) (sums []files.Digest) {
	for _, r := range records {
		for _, c := range r.Changes {
			if c.After != nil && (r.Build == nil || r.Build.Imported) {
				sums = append(sums, c.After.SHA256)
			}
		}
	}
	return sums
}

// packagesOwn returns the paths whose backups are the unedited files of a wheel, as its RECORD of the time shows.
func (r *record) packagesOwn(imported []files.Digest) map[string]bool {
	paths := map[string]bool{}
	for i, list := range r.Changes {
		if !list.isRecord() || !r.sound(i) {
			continue
		}
		hashes := pyenv.Package{Record: r.old(i)}.Files()
		for _, c := range r.Changes {
			hash, listed := hashes[c.Path]
			if listed && c.Before != nil && (c.Before.Kind == files.Link || hash == pyenv.RecordHash(c.Before.SHA256) && !slices.Contains(imported, c.Before.SHA256)) {
				paths[c.Path] = true
			}
		}
	}
	return paths
}
