package install

import (
	"context"
	"fmt"
	"io"
)

// RollbackAll undoes every install, the latest first. It makes a dry run of all the steps before it takes one, so a refusal
// changes nothing. A second call changes nothing.
func (in Installer) RollbackAll(ctx context.Context) (RolledBack, error) {
	targets := append([]Target{in.Target}, in.otherRecorded()...)
	if len(targets) > 1 && !in.DryRun {
		trial := in
		trial.DryRun, trial.Notes = true, io.Discard
		if _, err := trial.RollbackAll(ctx); err != nil {
			return RolledBack{}, err
		}
	}
	var total RolledBack
	for i, target := range targets {
		in.Target = target
		done, err := in.reverse(ctx, func(in Installer, records []*record, done *RolledBack) ([]*record, error) {
			return in.undoAllOrNone(ctx, records, done)
		})
		if err != nil {
			return RolledBack{}, err
		}
		if i == 0 {
			total = done
			continue
		}
		total.count(done.Undone, done.Tag, done.Build)
		total.Overruled = total.Overruled || done.Overruled
		total.NotRestored += done.NotRestored
		total.Discarded += done.Discarded
	}
	return total, nil
}

func (in Installer) undoAllOrNone(ctx context.Context, records []*record, done *RolledBack) ([]*record, error) {
	if len(records) > 1 && !in.isDryRun() {
		trial := in.withOverlay()
		trial.Notes = io.Discard
		if _, err := trial.undoAllOrNone(ctx, records, &RolledBack{}); err != nil {
			return nil, err
		}
	}
	installs := history(records)
	for len(records) > 0 {
		undone, counted := len(installs)-len(records), done.NotRestored
		err := ctx.Err()
		if err == nil {
			records, err = in.undoLatest(records, done)
		}
		switch {
		case err == nil && done.libraryLost && len(records) > 0:
			done.NotRestored = counted // it was merged into the install before it, so the next step restores its files
		case err == nil:
		case undone == 0:
			return nil, err
		case in.isDryRun():
			return nil, fmt.Errorf("the earlier install of NCCL %s cannot be undone: %w", installs[undone].Tag, err)
		default:
			return nil, fmt.Errorf("the later installs (%d) were undone, but not that of NCCL %s: %w", undone, installs[undone].Tag, err)
		}
	}
	done.Undone = len(installs) // as they were before any merge
	return nil, nil
}
