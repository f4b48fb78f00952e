package install

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
)

// Rollback undoes the latest install, after checking that it can. With nothing to undo it changes nothing, except
// that Force then discards the kept backups.
func (in Installer) Rollback(ctx context.Context) (Outcome, error) {
	outcome := Outcome{Library: in.LibraryPath()}
	records, err := in.records()
	if err != nil {
		return outcome, err
	}
	if len(records) == 0 && !isFolder(in.path(stateDir)) {
		return outcome, nil
	}
	work := func(records []*record) (err error) {
		if len(records) == 0 {
			if in.Force {
				outcome.Discarded, err = in.discardKept()
			}
			outcome.Changed = outcome.Discarded > 0
			return err
		}
		outcome.Changed, outcome.Tag = true, latest(records).Tag
		outcome.Overruled = in.overruled(latest(records))
		switch {
		case !outcome.Overruled:
			outcome.NotRestored, err = in.takeBack(records)
		case !in.DryRun:
			err = in.abandon(records, in.Force)
		}
		return err
	}
	if !in.DryRun {
		err = in.locked(ctx, work)
	} else if err = in.checkStateDir(); err == nil {
		err = work(records)
	}
	return outcome, err
}

// takeBack undoes the latest install, or refuses before it has touched anything. It returns the number of paths that Force
// made it leave as they are.
func (in Installer) takeBack(records []*record) (left int, err error) {
	r := latest(records)
	for i := range r.Changes {
		if err := r.unreadable(i); err != nil {
			return 0, err
		}
	}
	damaged := in.damaged(r)
	var blocked, edited []string
	if r.Phase == installed {
		blocked, edited = in.obstacles(r)
	}
	switch {
	case in.Force:
	case len(damaged) > 0:
		return 0, fault.Failed("the backup of %s in %s is missing or damaged, so nothing was changed", some(damaged), r.dir).
			Fix(damagedRemedy)
	case len(blocked) > 0:
		return 0, fault.Failed("%s in %s is now a folder or lies behind a link, so nothing was changed", some(blocked), in.Base).
			Fix("put the folders back as the install left them, or add -force to leave those paths as they are")
	case len(edited) > 0:
		return 0, fault.Failed("%s in %s changed since the install, and a rollback would lose that", some(edited), in.Base).
			Fix("copy away what you want to keep, and add -force")
	}
	stuck := slices.Compact(slices.Sorted(slices.Values(slices.Concat(damaged, blocked))))
	for _, path := range stuck {
		fmt.Fprintf(in.Notes, "warning, forced: %s cannot be restored\n", path)
	}
	// Half of a library's names would not load, so the whole install stays if any of them cannot be restored.
	if slices.ContainsFunc(r.Changes, func(c change) bool { return c.neededToLoad() && slices.Contains(stuck, c.Path) }) {
		fmt.Fprintf(in.Notes, "warning, forced: the earlier library is lost, so all the files of NCCL %s stay\n", r.Tag)
		if in.DryRun {
			return len(r.Changes), nil
		}
		return len(r.Changes), in.giveUp(records, damaged)
	}
	if in.DryRun {
		return len(stuck), nil
	}
	if r.Phase != installed {
		fmt.Fprintf(in.Notes, "undoing the interrupted install of NCCL %s\n", r.Tag)
	}
	return len(stuck), in.undo(r, r.Phase == installed)
}

const damagedRemedy = "reinstall the package that NCCL came from, or put a good copy in the backup's place; " +
	"`ncclbuild rollback -force` gives up on what is damaged"

// neededToLoad reports whether the library may fail to load unless a change is undone together with the others.
func (c change) neededToLoad() bool {
	return c.Mirror || strings.HasPrefix(filepath.Base(c.Path), artifact.Soname) || strings.Contains(c.Path, artifact.RuntimeDir)
}

// obstacles lists the paths that undoing an install cannot reach, and the files that it would lose because they are
// neither ours nor in the backups.
func (t Target) obstacles(r *record) (blocked, edited []string) {
	for _, c := range r.Changes {
		path := t.path(c.Path)
		switch {
		case t.blocked(c), c.Mirror && !isFolder(path) && !holds(path, nil) && !holds(path, c.Before):
			blocked = append(blocked, c.Path)
		case c.Mirror:
			edited = append(edited, t.addedToMirror(r, c)...)
		case !holds(path, c.After, c.Before, nil):
			edited = append(edited, c.Path)
		}
	}
	return blocked, edited
}

// settle undoes an install that was interrupted, and drops those that a package manager has overruled.
// It returns the records that remain.
func (in Installer) settle(records []*record) ([]*record, error) {
	in.Force = false // an install's -force is about the new library, and gives up no backup
	if len(records) > 0 && latest(records).Phase != installed && !in.overruled(latest(records)) {
		if _, err := in.takeBack(records); err != nil {
			return nil, err
		}
		records = records[:len(records)-1]
	}
	if len(records) > 0 && in.overruled(latest(records)) {
		return nil, in.abandon(records, false)
	}
	return records, nil
}
