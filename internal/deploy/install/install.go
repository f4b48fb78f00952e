package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Installer installs into one target.
type Installer struct {
	Target
	Hardware       toolchain.Hardware
	Catalog        recipes.Catalog
	Environ        run.Env // of the programs that will load the library
	Notes          io.Writer
	Force, Partial bool
	DryRun         bool // check and report, but change nothing
}

// Outcome says what an install or a rollback did.
type Outcome struct {
	Changed bool   `json:"changed"`
	Library string `json:"library"`
	Tag     string `json:"tag,omitempty"`
	// Loaded is the file that the environment's interpreter loaded afterwards.
	Loaded string `json:"loaded,omitempty"`
}

// Install checks that an artifact suits the target, puts it there and proves that it is loaded. If that fails it
// is taken back. TargetsFrom says what chose the artifact's GPU targets.
func (in Installer) Install(ctx context.Context, a artifact.Artifact, targetsFrom string) (Outcome, error) {
	outcome := Outcome{Library: in.LibraryPath(), Tag: a.Tag}
	withRuntime, err := in.check(ctx, a, targetsFrom)
	if err != nil {
		return outcome, err
	}
	current := func(records []*record) bool {
		if len(records) == 0 {
			return false
		}
		r := records[len(records)-1]
		return r.Phase == installed && r.Files == a.Files.Digest() && r.Top == in.Top && len(in.drift(r)) == 0
	}
	if records, err := in.records(); err != nil || current(records) {
		return outcome, err
	}
	if in.DryRun {
		outcome.Changed = true
		return outcome, nil
	}
	err = in.locked(ctx, func(records []*record, _ bool) error {
		if current(records) {
			return nil // another install has just done it
		}
		number := 1
		if len(records) > 0 {
			number = records[len(records)-1].number() + 1
		}
		r := &record{
			Format: Format, Phase: unfinished, Key: a.Key, Files: a.Files.Digest(), Tag: a.Tag, Version: a.Version,
			Gencode: a.Targets(), Partial: a.Partial(), Top: in.Top, dir: in.path(stateDir + "/" + strconv.Itoa(number)),
		}
		if err := in.stage(r, in.items(a, withRuntime)); err != nil {
			return errors.Join(fmt.Errorf("nothing was installed: %w", err), files.Discard(r.dir))
		}
		err := r.save()
		if err == nil {
			err = in.apply(r)
		}
		if err == nil {
			outcome.Loaded, err = in.prove(ctx, a)
		}
		if err == nil {
			r.Phase, r.Owners = installed, in.owners()
			err = r.save()
		}
		if err != nil {
			if undoErr := in.undo(r, false); undoErr != nil {
				return fault.Failed("%w; and undoing the install failed: %w", err, undoErr).Fix("run `ncclbuild rollback`")
			}
			return fmt.Errorf("the install was undone: %w", err)
		}
		outcome.Changed = true
		return nil
	})
	return outcome, err
}

// Rollback undoes the latest install. With nothing to undo it changes nothing.
func (in Installer) Rollback(ctx context.Context) (Outcome, error) {
	outcome := Outcome{Library: in.LibraryPath()}
	if !files.IsDir(in.path(stateDir)) {
		return outcome, nil
	}
	if in.DryRun {
		status, err := in.Status()
		return Outcome{Changed: status.Installed, Library: status.Library, Tag: status.Tag}, err
	}
	err := in.locked(ctx, func(records []*record, settled bool) error {
		if outcome.Changed = settled; settled || len(records) == 0 {
			return nil
		}
		r := records[len(records)-1]
		if lost := in.wouldLose(r); len(lost) > 0 && !in.Force {
			return fault.Failed("%s in %s changed since the install, and a rollback would lose that", some(lost), in.Base).
				Fix("copy away what you want to keep, and add -force")
		}
		outcome.Changed, outcome.Tag = true, r.Tag
		return in.undo(r, true)
	})
	return outcome, err
}

// wouldLose lists the files that are neither ours nor in the backups, and that undoing an install would remove.
func (in Installer) wouldLose(r *record) (lost []string) {
	for _, c := range r.Changes {
		if !c.Mirror {
			if now, _ := describe(in.path(c.Path)); now != nil && !same(now, c.After) && !same(now, c.Before) {
				lost = append(lost, c.Path)
			}
			continue
		}
		_ = files.Walk(in.path(c.Path), nil, func(rel string, d fs.DirEntry) error {
			path := filepath.Join(c.Path, rel)
			if d.Type().IsRegular() && in.direct(path) && !strings.HasSuffix(rel, ".pyc") && !slices.ContainsFunc(r.Changes, func(c change) bool { return c.Path == path }) {
				lost = append(lost, path)
			}
			return nil
		})
	}
	return lost
}

// locked runs work alone in the target, after undoing what was interrupted and dropping what a package manager has overruled.
// Settled tells work whether there was any of that.
func (in Installer) locked(ctx context.Context, work func(records []*record, settled bool) error) error {
	state := in.path(stateDir)
	if err := makeFolder(state); err != nil && !errors.Is(err, fs.ErrNotExist) { // another install may have just removed it
		return err
	}
	lock, err := files.WaitLock(ctx, filepath.Join(state, "lock"), files.Exclusive, func() {
		fmt.Fprintln(in.Notes, "waiting for another install into", in.Base)
	})
	if err != nil {
		return err
	}
	defer func() {
		lock.Remove()
		_ = os.Remove(state) // if it is empty
	}()
	records, err := in.records()
	if err != nil {
		return err
	}
	for _, dir := range files.Glob(state, "*") {
		if files.IsDir(dir) && !slices.ContainsFunc(records, func(r *record) bool { return r.dir == dir }) {
			if err := os.RemoveAll(dir); err != nil {
				return err
			}
		}
	}
	settled := false
	if n := len(records); n > 0 && records[n-1].Phase != installed && !in.overruled(records[n-1]) {
		fmt.Fprintf(in.Notes, "undoing the interrupted install of NCCL %s\n", records[n-1].Tag)
		if err := in.undo(records[n-1], false); err != nil {
			return err
		}
		records, settled = records[:n-1], true
	}
	if n := len(records); n > 0 && in.overruled(records[n-1]) {
		fmt.Fprintf(in.Notes, "a package manager has changed NCCL since %s was installed: its files stay, and the older backups are dropped\n", records[n-1].Tag)
		for _, r := range records { // the oldest first, so that a kill leaves the record that shows the overruling
			if err := in.abandon(r); err != nil {
				return err
			}
		}
		records, settled = nil, true
	}
	return work(records, settled)
}
