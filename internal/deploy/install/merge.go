package install

import (
	"fmt"
	"os"
	"slices"
)

// giveUp leaves all the files of the latest install in place, because the library before it cannot be restored.
// If that library came from an earlier install, the two become one, so that the next rollback still reaches the
// original. Damaged lists the paths whose backups are of no use.
func (in Installer) giveUp(records []*record, damaged []string) error {
	r := latest(records)
	var moved []string
	if len(records) > 1 {
		earlier := records[len(records)-2]
		fmt.Fprintf(in.Notes, "the next rollback brings back what was there before NCCL %s\n", earlier.Tag)
		var err error
		if moved, err = in.merge(r, earlier); err != nil {
			return err
		}
	}
	return in.forget(r, func(c change) bool { return slices.Contains(damaged, c.Path) || slices.Contains(moved, c.Path) })
}

// merge makes an earlier record describe the way from its own start to the end of r. It can be repeated after a kill.
// It returns the paths whose backups the earlier record has taken over.
func (t Target) merge(r, earlier *record) (moved []string, err error) {
	merged := *r
	merged.dir, merged.Phase, merged.Owners = earlier.dir, installed, t.owners()
	merged.Changes, merged.Folders = slices.Clone(earlier.Changes), slices.Concat(earlier.Folders, r.Folders)
	for i, c := range r.Changes {
		if j := slices.IndexFunc(merged.Changes, func(other change) bool { return other.Path == c.Path }); j >= 0 {
			merged.Changes[j].After = c.After
			continue
		}
		if c.Before != nil && r.sound(i) {
			backup := merged.old(len(merged.Changes))
			_ = os.Remove(backup) // a killed merge may have left it
			if err := backUp(r.old(i), backup, c.Before, nil); err != nil {
				return nil, err
			}
			moved = append(moved, c.Path)
		}
		merged.Changes = append(merged.Changes, c)
	}
	return moved, t.save(&merged)
}
