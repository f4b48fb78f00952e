package builder

import (
	"context"

	"ncclbuild/internal/deploy/install"
)

// Place is a Python environment or a plain prefix. The zero value is the active Python environment.
type Place struct{ Python, Prefix string }

// RollbackRequest says where to undo an install.
type RollbackRequest struct {
	Place
	Force  bool // go on even if that loses an edit or a backup, or leaves a file unrestored
	DryRun bool
	All    bool // undo every install, or none if one of them would be refused
}

// RolledBack says what Rollback did.
type RolledBack struct {
	Changed bool   `json:"changed"`
	Library string `json:"library"`
	Tag     string `json:"tag,omitempty"`    // of the latest install that was undone
	Loaded  string `json:"loaded,omitempty"` // always empty
	// Build says what the latest install that was undone had been built from. It is nil if that was not recorded.
	Build *InstalledBuild `json:"build,omitempty"`
	// Overruled means that a package manager had replaced or removed NCCL, so its files stay and nothing was restored.
	Overruled bool `json:"overruled,omitempty"`
	// NotRestored is the number of paths that Force left as they were, because they could not be restored.
	NotRestored int `json:"not_restored,omitempty"`
	// Discarded is the number of kept backups that Force removed, when there was no install to undo.
	Discarded int `json:"discarded,omitempty"`
	// Undone is the number of installs that were undone, forgotten or given up, and Remaining of those that are left.
	Undone    int `json:"undone"`
	Remaining int `json:"remaining"`
	// InPlace is the library that is there afterwards, or that would be after a dry run.
	InPlace *InPlace `json:"in_place"`
}

// InPlace describes the library that a rollback leaves. Its From is "install", "package", "other" or "nothing".
type InPlace = install.InPlace

// Rollback undoes the latest install, or all of them. With nothing to undo it changes nothing.
func (b *Builder) Rollback(ctx context.Context, request RollbackRequest) (*RolledBack, error) {
	target, err := install.Locate(ctx, install.Place(request.Place), b.machine.Env, install.Recorded)
	if err != nil {
		return nil, err
	}
	in := b.installer(target)
	in.Force, in.DryRun = request.Force, request.DryRun
	rollback := in.Rollback
	if request.All {
		rollback = in.RollbackAll
	}
	done, err := rollback(ctx)
	if err != nil {
		return nil, err
	}
	result := &RolledBack{
		Changed: len(done.Undone) > 0 || done.Discarded > 0, Library: done.Library,
		Overruled: done.Overruled, NotRestored: done.NotRestored, Discarded: done.Discarded,
		Undone: len(done.Undone), Remaining: done.Remaining, InPlace: &done.InPlace,
	}
	if len(done.Undone) > 0 {
		result.Tag, result.Build = done.Undone[0].Tag, done.Undone[0].Build
	}
	return result, nil
}

// InstallStatus has the fields that `ncclbuild status -json` prints, such as Installed, Intact, Tag and Library.
// Its Problem method returns an error unless the install is intact, or there is none.
type InstallStatus = install.Status

// Status says what is installed in a place, and checks its files and backups. It changes nothing.
func (b *Builder) Status(ctx context.Context, place Place) (InstallStatus, error) {
	target, err := install.Locate(ctx, install.Place(place), b.machine.Env, install.Recorded)
	if err != nil {
		return InstallStatus{}, err
	}
	return target.Status()
}
