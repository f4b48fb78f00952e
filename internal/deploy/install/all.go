package install

import (
	"context"
	"fmt"
	"io"
)

// RollbackAll undoes every install, the latest first. It rehearses all the steps before it takes one, so a refusal
// changes nothing. It never discards the kept backups, and so a second call changes nothing.
func (in Installer) RollbackAll(ctx context.Context) (Reversal, error) {
	targets := append([]Target{in.Target}, in.otherRecorded()...)
	if len(targets) > 1 && !in.DryRun {
		trial := in
		trial.DryRun, trial.Notes = true, io.Discard
		if _, err := trial.RollbackAll(ctx); err != nil {
			return Reversal{}, err
		}
	}
	var total Reversal
	for i, target := range targets {
		in.Target = target
		done, err := in.reverse(ctx, func(in Installer, records []*record, done *Reversal) ([]*record, error) {
			return in.undoAllOrNone(ctx, records, done)
		})
		if err != nil {
			return Reversal{}, err
		}
		if i == 0 {
			total = done
			continue
		}
		total.Undone = append(total.Undone, done.Undone...)
		total.Overruled = total.Overruled || done.Overruled
		total.NotRestored += done.NotRestored
	}
	return total, nil
}

func (in Installer) undoAllOrNone(ctx context.Context, records []*record, done *Reversal) ([]*record, error) {
	if len(records) > 1 && !in.rehearsing() {
		trial := in.rehearsed()
		trial.Notes = io.Discard
		if _, err := trial.undoAllOrNone(ctx, records, &Reversal{}); err != nil {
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
		case in.rehearsing():
			return nil, fmt.Errorf("the earlier install of NCCL %s cannot be undone: %w", installs[undone].Tag, err)
		default:
			return nil, fmt.Errorf("the later installs (%d) were undone, but not that of NCCL %s: %w", undone, installs[undone].Tag, err)
		}
	}
	done.Undone = installs // as they were before any merge
	return nil, nil
}
