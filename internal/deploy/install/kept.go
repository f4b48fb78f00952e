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

// kept lists the backups that outlived their installs. Each has its hash in its name, which shows whose it is.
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
		kept := in.keptPath(c.Path, content)
		for !holds(kept, nil) && !holds(kept, content) {
			kept += "_"
		}
		files.Checkpoint()
		if err := os.Rename(r.old(i), kept); err != nil {
			return err
		}
		fmt.Fprintf(in.Notes, "the backup of %s was not restored, and is kept as %s\n", c.Path, kept)
	}
	return nil
}

// discardKept removes the kept backups, except any that no longer has the hash in its name. It returns their number.
func (in Installer) discardKept() (count int, err error) {
	for _, path := range in.kept() {
		content, err := describe(path)
		if err != nil || content == nil || !strings.HasPrefix(filepath.Base(path), "kept-"+content.SHA256.Short()) {
			continue
		}
		if !in.DryRun {
			if err := os.Remove(path); err != nil {
				return count, err
			}
		}
		count++
	}
	return count, nil
}
