package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

// installer returns the installer for -prefix or the Python environment. Locate finds the place in an environment.
func (s *session) installer(ctx context.Context, locate func(context.Context, *pyenv.Env) install.Target) (in install.Installer, err error) {
	in = install.Installer{Environ: s.machine.Env, Notes: s.notes, Force: s.flag(optForce), Partial: s.flag(optPartial), DryRun: s.flag(optDryRun)}
	if s.flag(optPrefix) {
		if s.flag(optPython) {
			return in, fault.Usage("both -prefix and -python are set").Fix("give one of the two")
		}
		in.Target, err = install.ForPrefix(s.values[optPrefix])
		return in, err
	}
	env, err := pyenv.Require(ctx, s.values[optPython], s.machine.Env)
	if err == nil {
		in.Target = locate(ctx, env)
	}
	return in, err
}

type installOutput struct {
	install.Outcome
	Key    recipes.Digest `json:"key"`
	SHA256 recipes.Digest `json:"sha256"`
	DryRun bool           `json:"dry_run,omitempty"`
}

func (o installOutput) writeText(w io.Writer) {
	switch {
	case !o.Changed:
		fmt.Fprintf(w, "NCCL %s is already installed as %s; nothing changed\n", o.Tag, o.Library)
	case o.DryRun:
		fmt.Fprintf(w, "would install NCCL %s as %s\n", o.Tag, o.Library)
	case o.Loaded != "":
		fmt.Fprintf(w, "installed NCCL %s as %s\nthe interpreter loads that file, and ncclGetVersion agrees; `rollback` undoes it\n", o.Tag, o.Library)
	default:
		fmt.Fprintf(w, "installed NCCL %s as %s; `rollback` undoes it\n", o.Tag, o.Library)
	}
}

func (s *session) install(ctx context.Context) (output, error) {
	if s.request.Only != "" && !s.request.Partial {
		return nil, artifact.RefusePartial("install")
	}
	in, err := s.installer(ctx, install.ForEnv)
	if err != nil {
		return nil, err
	}
	if err := in.CheckTarget(); err != nil {
		return nil, err
	}
	in.Hardware = s.builder.Hardware(ctx)
	var a artifact.Artifact
	targetsFrom := "as it was exported"
	if from := s.values[optFrom]; from != "" {
		lease := &cache.Lease{Dir: s.machine.Home}
		defer lease.Close()
		dir, err := lease.Stage(ctx, cache.Work)
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		if a, err = s.unpackExport(from, dir); err != nil {
			return nil, err
		}
	} else if a, targetsFrom, err = s.buildFor(ctx, in); err != nil {
		return nil, err
	}
	outcome, err := in.Install(ctx, a, targetsFrom)
	if err != nil {
		return nil, err
	}
	return installOutput{outcome, a.Key, a.SHA256(), in.DryRun}, nil
}

// buildFor gets the artifact, and refuses before the compile what the installer would refuse after it.
func (s *session) buildFor(ctx context.Context, in install.Installer) (_ artifact.Artifact, targetsFrom string, _ error) {
	s.request.NoGuess = true
	if in.Kind == install.Prefix {
		s.request.NoPython = true
	}
	s.request.Approve = func(p *builder.Plan) error {
		if p.Only != "" && !s.request.Partial {
			return artifact.RefusePartial("install")
		}
		release := recipes.Release{Tag: p.Tag, Version: p.Version}
		if !p.Pinned || len(s.request.Patches) > 0 {
			release.Version = recipes.Version{} // only the library itself can tell what it has
		}
		return in.CheckOffer(install.Offer{Release: release, Targets: p.Gencode, TargetsFrom: p.Why.Targets, CUDA: p.CUDA})
	}
	result, err := s.builder.Build(ctx, s.request)
	if result == nil || ctx.Err() != nil {
		return artifact.Artifact{}, "", cmp.Or(err, ctx.Err())
	}
	if err != nil {
		fmt.Fprintln(s.notes, "warning:", err) // it is built, and only publishing failed
	}
	a, err := artifact.ReadManifest(result.Dir)
	return a, result.Why.Targets, err
}

func (s *session) unpackExport(path, dir string) (artifact.Artifact, error) {
	const remedy = "give -from a whole tarball that `ncclbuild export` wrote; a wheel is for pip or uv"
	if !files.Exists(path) {
		return artifact.Artifact{}, fault.Usage("there is no file %s", path).Fix(remedy)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return artifact.Artifact{}, err
	}
	var a artifact.Artifact
	if files.IsDir(path) {
		a, err = artifact.Open(files.Real(path))
	} else if err = archive.UnpackFile(path, dir, artifact.Limits); err == nil {
		a, err = artifact.Open(archive.Top(dir))
	}
	if err != nil {
		return a, fault.Failed("%s is not an intact export: %w", path, err).Fix(remedy)
	}
	if s.request.Lock == "" {
		return a, nil
	}
	lock, err := lockfile.Read(s.request.Lock)
	if err != nil {
		return a, err
	}
	return a, lock.Check(a.Manifest)
}
