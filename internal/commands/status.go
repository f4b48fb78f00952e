package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/install"
	"ncclbuild/internal/system/pyenv"
)

type statusOutput struct{ install.Status }

func (o statusOutput) WriteText(w io.Writer) {
	switch {
	case o.Installed, o.State == install.OwnWheel:
		o.writeInstall(w)
	case o.LoadedKey != "":
		fmt.Fprintf(w, "the library is ncclbuild's build %s, and was put here by a package or by hand\n", o.LoadedKey.Short())
	case o.State != install.Running:
		fmt.Fprintf(w, "ncclbuild has installed nothing here. An install would put the library at:\n  %s\n", o.Library)
	}
	if files.Real(o.Loads) != files.Real(o.Library) || !o.Installed && o.State != install.OwnWheel {
		cli.WriteRows(w, "loads", "", o.Loads)
	}
	if o.Locked != nil && *o.Locked {
		cli.WriteRows(w, "lock", "", "its build is the one that loads")
	}
	cli.WriteRows(w, "problems", "", o.Problems...)
	cli.WriteRows(w, "backups", "", o.KeptBackups...)
}

func (o statusOutput) writeInstall(w io.Writer) {
	fmt.Fprintf(w, "NCCL %s for %s%s: %s\n", o.Tag, o.Gencode.Names(), departures(o.Build), o.State)
	cli.WriteRows(w, "library", "", o.Library)
	if o.Wheel != "" {
		cli.WriteRows(w, "package", "", o.Wheel+", which ncclbuild exported; to remove it, use pip or uv")
	}
	cli.WriteRows(w, "key", "", string(o.Key))
	o.writeBuild(w)
	if o.Rollbacks > 0 {
		cli.WriteRows(w, "rollbacks", "", cli.Counted(o.Rollbacks, "install", "installs")+" can be undone")
	}
	cli.WriteRows(w, "history", "", cli.Each(o.History, func(e install.Entry) string {
		return fmt.Sprintf("%s  %s  %s", installTime(e), e.Key.Short(), describeInstall(e))
	})...)
	cli.WriteRows(w, "damaged", "", cli.Each(o.DamagedBackups, func(path string) string { return "the backup of " + path })...)
}

func (o statusOutput) writeBuild(w io.Writer) {
	const unknown = "its commit, patches and make options are not known"
	switch b := o.Build; {
	case o.Wheel != "":
		cli.WriteRows(w, "source", "", "a package manager installed it, so "+unknown)
	case b == nil:
		cli.WriteRows(w, "source", "", "an earlier release of ncclbuild installed it, so "+unknown)
	case b.Imported:
		cli.WriteRows(w, "source", "", "ncclbuild did not build it, so "+unknown)
	default:
		cli.WriteRows(w, "source", "", b.URL)
		cli.WriteRows(w, "commit", "not known; the source's hash is "+string(b.Source), b.Commit)
		cli.WriteRows(w, "patches", "none", cli.Each(b.Patches, func(p install.Patch) string {
			return strings.TrimSpace(string(p.SHA256) + "  " + p.Name)
		})...)
		cli.WriteRows(w, "make", "no options", b.Make...)
	}
}

func installTime(e install.Entry) string { return e.Time.UTC().Format(time.DateTime) + " UTC" }

func describeInstall(e install.Entry) string {
	return fmt.Sprintf("%s for %s%s", e.Tag, e.Gencode.Names(), departures(e.Build))
}

// departures says how a build differs from a stock release, in words that follow its name.
func departures(b *install.Build) string {
	if b.Departures() == "" {
		return ""
	}
	return " (" + b.Departures() + ")"
}

func (s *session) status(ctx context.Context) (cli.Output, error) {
	place := s.place()
	if python, _ := pyenv.Choose(place.Python, s.machine.Env); python+place.Prefix == "" && s.Has(optLock) { // as after a deb or an rpm
		place = install.InSystem(s.machine.Loader(ctx), s.machine.Env)
	}
	status, err := install.Examine(ctx, s.machine, place, s.Text(optArch))
	if err == nil && s.Has(optLock) {
		err = status.Demand(s.Text(optLock))
	}
	if err != nil {
		return nil, err
	}
	if s.Has(optForce) {
		return statusOutput{status}, cmp.Or(status.FileProblem(), status.LockProblem())
	}
	return statusOutput{status}, status.Problem()
}
