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

// Reversal says what a rollback did.
type Reversal struct {
	Library     string
	Undone      []Entry // the installs that were undone, forgotten or given up, the latest first
	Overruled   bool    // a package manager had replaced or removed NCCL, and its files stay
	NotRestored int     // how many paths Force left as they were
	Discarded   int     // how many kept backups Force removed
	Remaining   int     // how many installs are left to undo
	InPlace     InPlace

	libraryLost bool // the last step left the install's own library, because the one before it cannot be restored
}

// Rollback undoes the latest install, after checking that it can. With nothing to undo it changes nothing, except
// that Force then discards the kept backups.
func (in Installer) Rollback(ctx context.Context) (Reversal, error) {
	return in.reverse(ctx, func(in Installer, records []*record, done *Reversal) (_ []*record, err error) {
		if len(records) > 0 {
			return in.undoLatest(records, done)
		}
		if in.Force {
			done.Discarded, err = in.discardKept()
		}
		return nil, err
	})
}

// undoer undoes some of the installs, adds them to done, and returns those that remain.
type undoer func(in Installer, records []*record, done *Reversal) ([]*record, error)

// reverse runs an undoer under the target's lock, or rehearses it in a dry run, and then looks at what is in place.
func (in Installer) reverse(ctx context.Context, undo undoer) (Reversal, error) {
	done := Reversal{Library: in.LibraryPath()}
	records, err := in.records()
	if err != nil {
		return done, err
	}
	if in.DryRun {
		in = in.rehearsed()
	}
	work := func(records []*record) error {
		remaining, err := undo(in, records, &done)
		if err != nil {
			return err
		}
		if len(records) > 0 {
			in.Top = records[0].Top
		}
		done.Remaining, done.InPlace = len(remaining), in.inPlace(remaining)
		if done.libraryLost && done.InPlace.From == ByPackage { // the RECORD that says so is the install's
			done.InPlace.From, done.InPlace.Package = ByOther, ""
		}
		return nil
	}
	switch {
	case len(records) == 0 && !isFolder(in.path(stateDir)):
		err = work(nil)
	case !in.DryRun:
		err = in.locked(ctx, work)
	default:
		if err = in.checkStateDir(); err == nil {
			err = work(records)
		}
	}
	return done, err
}

// undoLatest is the undoer for one step. If a package manager has overruled the latest install, it drops them all.
func (in Installer) undoLatest(records []*record, done *Reversal) ([]*record, error) {
	done.libraryLost = false
	if in.overruled(latest(records)) {
		done.Undone, done.Overruled = append(done.Undone, history(records)...), true
		return nil, in.abandon(records, in.Force)
	}
	return in.takeBack(records, done)
}

// takeBack undoes the latest install, or refuses before it has touched anything. It returns the installs that remain.
func (in Installer) takeBack(records []*record, done *Reversal) ([]*record, error) {
	r := latest(records)
	for i := range r.Changes {
		if err := r.unreadable(i); err != nil {
			return nil, err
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
		return nil, fault.Failed("the backup of %s in %s is missing or damaged, so nothing was changed", some(damaged), r.dir).
			Fix("%s", in.damagedRemedy())
	case len(blocked) > 0:
		return nil, fault.Failed("%s in %s is now a folder or its path goes through a symbolic link, so nothing was changed", some(blocked), in.Base).
			Fix("put the folders back as the install left them, or add -force to leave those paths as they are")
	case len(edited) > 0:
		return nil, fault.Failed("%s in %s changed since the install, and a rollback would lose that", some(edited), in.Base).
			Fix("copy away what you want to keep, and add -force")
	}
	done.Undone = append(done.Undone, r.entry())
	stuck := slices.Compact(slices.Sorted(slices.Values(slices.Concat(damaged, blocked))))
	for _, path := range stuck {
		fmt.Fprintf(in.Notes, "warning (continuing because of -force): %s cannot be restored\n", path)
	}
	// Half of a library's names would not load, so the whole install stays if any of them cannot be restored.
	if slices.ContainsFunc(r.Changes, func(c change) bool { return c.neededToLoad() && slices.Contains(stuck, c.Path) }) {
		fmt.Fprintf(in.Notes, "warning (continuing because of -force): the earlier library is lost, so all the files of NCCL %s stay\n", r.Tag)
		done.NotRestored += len(r.Changes)
		done.libraryLost = true
		return in.giveUp(records, damaged)
	}
	done.NotRestored += len(stuck)
	if r.Phase != installed && !in.rehearsing() {
		fmt.Fprintf(in.Notes, "undoing the interrupted install of NCCL %s\n", r.Tag)
	}
	return records[:len(records)-1], in.undo(r, r.Phase == installed)
}

func (t Target) damagedRemedy() string {
	return "reinstall the package that NCCL came from, or replace the backup with a good copy; " +
		"`" + t.command("rollback", "-force") + "` skips the damaged files"
}

// neededToLoad reports whether the library may fail to load unless a change is undone together with the others.
func (c change) neededToLoad() bool {
	return c.Mirror || strings.HasPrefix(filepath.Base(c.Path), artifact.Soname) || strings.Contains(c.Path, artifact.RuntimeDir)
}

// obstacles lists the paths that undoing an install cannot reach, and the files that it would lose because they are
// neither ours nor in the backups.
func (t Target) obstacles(r *record) (blocked, edited []string) {
	for _, c := range r.Changes {
		path := t.at(c.Path)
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
		var err error
		if records, err = in.takeBack(records, &Reversal{}); err != nil {
			return nil, err
		}
	}
	if len(records) > 0 && in.overruled(latest(records)) {
		return nil, in.abandon(records, false)
	}
	return records, nil
}
