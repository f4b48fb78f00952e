package commands

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"ncclbuild/builder"
	"ncclbuild/internal/deploy/install"
)

type statusOutput struct{ builder.InstallStatus }

func (o statusOutput) writeText(w io.Writer) {
	switch {
	case o.Installed, o.State == install.OwnWheel:
		o.writeInstall(w)
	case o.State != install.Running:
		fmt.Fprintf(w, "ncclbuild has installed nothing here. An install would put the library at:\n  %s\n", o.Library)
	}
	writeRows(w, "backups", "", o.KeptBackups...)
}

func (o statusOutput) writeInstall(w io.Writer) {
	fmt.Fprintf(w, "NCCL %s for %s%s: %s\n", o.Tag, o.Gencode.Names(), departures(o.Build), o.State)
	writeRows(w, "library", "", o.Library)
	if o.Wheel != "" {
		writeRows(w, "package", "", o.Wheel+", which ncclbuild exported; to remove it, use pip or uv")
	}
	writeRows(w, "key", "", string(o.Key))
	o.writeBuild(w)
	if o.Partial {
		writeRows(w, "warning", "", "it was built with -only, so most of its kernels do nothing, and report no error")
	}
	if o.Rollbacks > 0 {
		writeRows(w, "rollbacks", "", counted(o.Rollbacks, "install", "installs")+" can be undone")
	}
	writeRows(w, "history", "", each(o.History, func(e install.Entry) string {
		return fmt.Sprintf("%s  %s  %s", installTime(e), e.Key.Short(), describeInstall(e))
	})...)
	writeRows(w, "damaged", "", each(o.DamagedBackups, func(path string) string { return "the backup of " + path })...)
}

func (o statusOutput) writeBuild(w io.Writer) {
	const unknown = "its commit, patches and make options are not known"
	switch b := o.Build; {
	case o.Wheel != "":
		writeRows(w, "source", "", "a package manager installed it, so "+unknown)
	case b == nil:
		writeRows(w, "source", "", "an earlier release of ncclbuild installed it, so "+unknown)
	case b.Imported:
		writeRows(w, "source", "", "ncclbuild did not build it, so "+unknown)
	default:
		writeRows(w, "source", "", b.URL)
		writeRows(w, "commit", "not known; the source's hash is "+string(b.Source), b.Commit)
		writeRows(w, "patches", "none", each(b.Patches, func(p install.Patch) string {
			return strings.TrimSpace(string(p.SHA256) + "  " + p.Name)
		})...)
		writeRows(w, "make", "no options", b.Make...)
	}
}

func installTime(e install.Entry) string { return e.Time.UTC().Format(time.DateTime) + " UTC" }

func describeInstall(e install.Entry) string {
	return fmt.Sprintf("%s for %s%s", e.Tag, e.Gencode.Names(), departures(e.Build))
}

// departures says how a build differs from a stock release, in words that follow its name. It is empty for a stock one.
func departures(b *install.Build) string {
	if b == nil || b.Imported {
		return ""
	}
	var words []string
	if !b.Pinned {
		words = append(words, "unpinned source")
	}
	switch count := len(b.Patches); {
	case count == 1:
		words = append(words, "1 patch")
	case count > 1:
		words = append(words, fmt.Sprint(count, " patches"))
	}
	if words = append(words, b.Make...); len(words) == 0 {
		return ""
	}
	return " (" + strings.Join(words, ", ") + ")"
}

func (s *session) status(ctx context.Context) (output, error) {
	status, err := s.builder.Status(ctx, s.place())
	if err != nil {
		return nil, err
	}
	return statusOutput{status}, status.Problem()
}
