package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/files"
)

var keptName = regexp.MustCompile(`^kept-[0-9a-f]{12}-`)

// kept lists the backups that outlived their installs, and the edited files that a rollback replaced. Only the user removes
// them. Each has its hash in its name, which shows whose it is.
func (t Target) kept() []string { return named(t.path(stateDir), keptName) }

func (t Target) keptPath(rel string, content *files.Entry) string {
	name := strings.ReplaceAll(filepath.Base(rel), ".", "_")
	return filepath.Join(t.path(stateDir), "kept-"+content.SHA256.Short()+"-"+name)
}

// keepUnrestored sets aside each backup that is left in an install's folder, unless an equal file is in its place
// or the backup is expendable.
func (in Installer) keepUnrestored(r *record, expendable func(change) bool) error {
	for i, c := range r.Changes {
		if c.Before == nil || r.inMirror(c) || !isFolder(filepath.Dir(r.old(i))) || isFolder(r.old(i)) {
			continue
		}
		content, err := describe(r.old(i))
		if err != nil {
			return err
		}
		if content == nil || holds(in.path(c.Path), content) || expendable(c) {
			continue
		}
		if err := in.keep(r.old(i), c.Path, content, os.Rename); err != nil {
			return err
		}
	}
	return nil
}

// keep gives a file a name among the kept backups, by a rename or by a second link to it, and says so.
func (in Installer) keep(file, rel string, content *files.Entry, name func(from, to string) error) error {
	kept := in.keptPath(rel, content)
	for !holds(kept, nil) && !holds(kept, content) {
		kept += "_"
	}
	files.Checkpoint()
	if holds(kept, nil) {
		if err := name(file, kept); err != nil {
			return err
		}
	}
	fmt.Fprintf(in.Notes, "what was at %s is kept as %s\n", rel, kept)
	return nil
}

// keepEdited sets aside the files that a forced rollback is about to replace or remove, since they are nobody's but the user's.
func (in Installer) keepEdited(r *record, edited []string) error {
	for _, rel := range edited {
		content, err := describe(in.path(rel))
		if err == nil && content != nil && !in.isDryRun() {
			err = in.keep(in.path(rel), rel, content, func(from, to string) error { return copyWhole(from, files.TempName(r.dir), to, content) })
		}
		if err != nil {
			return fmt.Errorf("nothing was changed, because no copy of %s can be kept: %w", rel, err)
		}
	}
	return nil
}

// copyWhole never leaves half a file under the new name.
func copyWhole(from, temp, to string, content *files.Entry) error {
	defer os.Remove(temp)
	if err := backUp(from, temp, content, nil); err != nil {
		return err
	}
	return os.Rename(temp, to)
}
