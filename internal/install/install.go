package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository"
	"ncclbuild/recipes"
)

// Installer installs into one target.
type Installer struct {
	Target
	Host           library.Host // that the library must serve
	Catalog        recipes.Catalog
	Environ        run.Env // of the programs that will load the library
	CUDALib        string  // the folder of the CUDA runtime that built the library, if it is known
	Notes          io.Writer
	Force, Partial bool
	DryRun         bool // check and report, but change nothing

	root     string    // stands for /
	consumer *consumer // nil unless a system install is asked for
}

// Result says what an install did.
type Result struct {
	Changed bool   `json:"changed"`
	Library string `json:"library"`
	Tag     string `json:"tag,omitempty"`
	// Loaded is the file that the environment's interpreter loaded afterwards.
	Loaded string `json:"loaded,omitempty"`
	// LoadedBy is set for a system install, and says who loaded it.
	LoadedBy string       `json:"loaded_by,omitempty"`
	Key      files.Digest `json:"key"`
	SHA256   files.Digest `json:"sha256"`
	Build    *Build       `json:"build"`
	// Artifact says where a dry run would get the library. Unless that is the cache, SHA256 and Build are not known.
	Artifact repository.Availability `json:"artifact,omitempty"`
	// Lost lists the GPUs for which the library that was replaced had machine code, and the new one has none.
	Lost []gencode.Capability `json:"lost_capabilities,omitempty"`
	// AlreadyServes is set if no particular build was asked for, and Library, which programs load, suits the machine.
	// BuildAnyway is then the value of -arch that would replace it.
	AlreadyServes bool   `json:"already_serves,omitempty"`
	BuildAnyway   string `json:"-"`
}

// Install checks that an artifact suits the target, puts it there and proves that it is loaded. If that fails it
// is taken back.
func (in Installer) Install(ctx context.Context, a artifact.Artifact) (Result, error) {
	outcome := Result{Library: in.LibraryPath(), Tag: a.Tag, Key: a.Key, SHA256: a.SHA256(), Build: BuildOf(a)}
	l, err := library.OfArtifact(a)
	if err != nil {
		return outcome, fault.Unable("%w", err).Fix("build the library again")
	}
	if err := in.CheckLibrary(l); err != nil {
		return outcome, err
	}
	withRuntime, err := in.needsRuntime(a)
	if err != nil {
		return outcome, err
	}
	outcome.Lost = in.lostGPUs(l)
	in.tellOfLeftovers(a, withRuntime)
	current := func(records []*record) bool {
		if len(records) == 0 {
			return false
		}
		r := latest(records)
		isSame := r.Phase == installed && r.Files == a.Files.Digest() && r.Top == in.Top && !r.describesAnotherBuild(a) && (r.System || in.consumer == nil)
		return isSame && len(in.drift(r)) == 0 && len(in.leftovers(a, withRuntime)) == 0 && in.hasBuildItems(r, a)
	}
	if records, err := in.records(); err != nil || current(records) {
		return outcome, err
	}
	if in.DryRun {
		outcome.Changed = true
		return outcome, in.checkStateDir()
	}
	err = in.locked(ctx, func(records []*record) (err error) {
		defer func() { err = cmp.Or(err, in.followRecords(ctx)) }()
		records, err = in.settle(records)
		if err != nil || current(records) { // another install may have just done it
			return err
		}
		r := &record{
			Format: Format, Phase: unfinished, Key: a.Key, Files: a.Files.Digest(), Tag: a.Tag, Version: a.Version,
			Gencode: a.Targets(), Partial: a.Partial(), Top: in.Top, Time: toSecond(time.Now()), Build: BuildOf(a),
			System: in.consumer != nil || isSystem(records), dir: files.TempName(in.path(stateDir)),
		}
		if err := in.stage(r, in.items(a, withRuntime, in.CUDALib), records); err != nil {
			return errors.Join(fmt.Errorf("nothing was installed: %w", err), clearInstall(r.dir))
		}
		outcome.Loaded, err = in.perform(ctx, r, a)
		outcome.Changed = err == nil
		return err
	})
	return outcome, err
}

// perform makes the changes of a staged install and proves them, or else undoes them. It returns the file that was loaded.
func (in Installer) perform(ctx context.Context, r *record, a artifact.Artifact) (loaded string, err error) {
	err = in.apply(r)
	if err == nil {
		err = in.connect(ctx, r.System)
	}
	if err == nil {
		loaded, err = in.prove(ctx, a.Version)
	}
	if err == nil {
		r.Phase, r.Owners = installed, in.owners()
		err = in.save(r)
	}
	if err == nil {
		return loaded, nil
	}
	if undoErr := in.undo(r, false); undoErr != nil {
		return "", fault.Failed("%w; and undoing the install failed: %w", err, undoErr).Fix("run `%s`", in.command("rollback"))
	}
	return "", fmt.Errorf("the install was undone: %w", err)
}

// ForgetOverruled drops the records of the installs that a package manager has since replaced.
func (in Installer) ForgetOverruled(ctx context.Context) error {
	return in.locked(ctx, func(records []*record) error {
		_, err := in.settle(records)
		return err
	})
}
