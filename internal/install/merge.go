package install

import (
	"fmt"
	"os"
	"slices"
)

// giveUp leaves all the files of the latest install in place, because the library before it cannot be restored.
// If that library came from an earlier install, the two become one, so that the next rollback still reaches the
// original. It returns the installs that remain.
func (in Installer) giveUp(records []*record) (remaining []*record, err error) {
	r := latest(records)
	remaining = slices.Clone(records[:len(records)-1])
	var moved []string
	if len(remaining) > 0 {
		earlier := latest(remaining)
		fmt.Fprintf(in.Notes, "the next rollback brings back what was there before NCCL %s\n", earlier.Tag)
		if remaining[len(remaining)-1], moved, err = in.merge(r, earlier); err != nil {
			return nil, err
		}
	}
	return remaining, in.forget(r, func(c change) bool { return slices.Contains(moved, c.Path) })
}

// merge makes an earlier record describe the way from its own start to the end of r. It can be repeated after a kill.
// It returns that record, and the paths whose backups it has taken over.
func (t Target) merge(r, earlier *record) (_ *record, moved []string, err error) {
	merged := *r
	merged.dir, merged.Phase, merged.Owners = earlier.dir, installed, t.owners()
	merged.Time, merged.borrowed = r.entry().Time, map[int]string{}
	merged.Changes, merged.Folders = slices.Clone(earlier.Changes), slices.Concat(earlier.Folders, r.Folders)
	for i, c := range r.Changes {
		if j := slices.IndexFunc(merged.Changes, func(other change) bool { return other.Path == c.Path }); j >= 0 {
			merged.Changes[j].After = c.After
			continue
		}
		if t.isDryRun() {
			merged.borrowed[len(merged.Changes)] = r.old(i)
		} else if c.Before != nil && r.sound(i) {
			backup := merged.old(len(merged.Changes))
			_ = os.Remove(backup) // a killed merge may have left it
			if err := backUp(r.old(i), backup, c.Before, nil); err != nil {
				return nil, nil, err
			}
			moved = append(moved, c.Path)
		}
		merged.Changes = append(merged.Changes, c)
	}
	if t.isDryRun() {
		return &merged, nil, nil
	}
	return &merged, moved, t.save(&merged)
}
