package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/diagnose/doctor"
	"ncclbuild/internal/diagnose/explain"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

// writeFindings leaves each fix on one line, so that it can be copied.
func writeFindings(w io.Writer, findings []explain.Finding) {
	for i, f := range findings {
		evidence := f.Evidence
		if f.From != "" {
			evidence = fmt.Sprintf("line %d, from %s: %s", f.Line, f.From, evidence)
		} else if f.Line > 0 {
			evidence = fmt.Sprintf("line %d: %s", f.Line, evidence)
		}
		writeWrapped(w, fmt.Sprintf("%d. ", i+1), f.Message)
		writeWrapped(w, "   seen: ", evidence)
		fmt.Fprintf(w, "   fix:  %s\n", f.Fix)
	}
}

type doctorOutput struct {
	doctor.Report
	site string // the Python environment's own site-packages folder, if there is one
}

// ownSite returns the site-packages folder that is inside an environment, or "".
func ownSite(env *pyenv.Env) string {
	if env == nil {
		return ""
	}
	if i := slices.IndexFunc(env.Sites, func(site string) bool { return files.Within(site, env.Prefix) }); i >= 0 {
		return env.Sites[i]
	}
	return ""
}

// shorten makes the paths below the site-packages folder start at that folder's name. It is not for commands to paste.
func (o doctorOutput) shorten(text string) string {
	if o.site == "" {
		return text
	}
	// The spaces keep a longer path that merely contains this one whole.
	return strings.ReplaceAll(" "+text, " "+o.site+"/", " "+filepath.Base(o.site)+"/")[1:]
}

func (o doctorOutput) writeText(w io.Writer) {
	writeRows(w, "python", "", o.Python)
	writeRows(w, "program", "", o.Program)
	writeRows(w, "prefix", "", o.Prefix)
	if o.Torch != nil {
		writeRows(w, "torch", "", o.Torch.String())
	}
	if len(o.Hardware.GPUs) == 0 {
		writeRows(w, "GPUs", "none found, so the checks of GPU code are skipped")
	} else {
		writeRows(w, "GPUs", "", toolchain.DescribeGPUs(o.Hardware.GPUs)+", driver "+cmp.Or(o.Hardware.Driver.String(), "not loaded"))
	}
	writeRows(w, "examined", "", "which NCCL is loaded by "+strings.Join(o.Examined, ", and by "))
	if len(o.Copies) == 0 {
		writeRows(w, "NCCL", "no copy found")
	}
	for _, c := range o.Copies {
		fmt.Fprintf(w, "\n%s\n", c.Path)
		branches := []string{
			fmt.Sprintf("NCCL %s, built with CUDA %s", cmp.Or(c.Version.String(), "unknown"), cmp.Or(c.CUDA.String(), "unknown")),
			"code for " + cmp.Or(c.Code.Names(), "no GPU"), c.Owner,
		}
		branches = append(branches, each(c.LoadedBy, func(u doctor.Use) string { return "LOADED by " + u.Package + ", through " + u.Why })...)
		if len(c.LoadedBy) == 0 && len(c.AlsoFor) > 0 {
			branches = append(branches, "LOADED by "+c.AlsoFor[0].Package+", through "+c.AlsoFor[0].Why)
		} else if len(c.LoadedBy) == 0 {
			branches = append(branches, "nothing here loads it")
		}
		for i, branch := range branches {
			writeWrapped(w, map[bool]string{false: "├─ ", true: "└─ "}[i == len(branches)-1], o.shorten(branch))
		}
	}
	fmt.Fprintln(w)
	for _, note := range o.Notes {
		writeWrapped(w, "note: ", o.shorten(note))
	}
	findings := slices.Clone(o.Findings)
	for i, f := range findings {
		findings[i].Message, findings[i].Evidence = o.shorten(f.Message), o.shorten(f.Evidence)
	}
	if writeFindings(w, findings); len(findings) == 0 {
		fmt.Fprintln(w, "no fault found")
	}
}

// subject returns what the options name. doctor changes nothing, so with no environment active it may look at the
// project's .venv, or else at the Python on PATH.
func (s *session) subject(ctx context.Context) (doctor.Subject, error) {
	named := slices.DeleteFunc([]*option{optProgram, optPrefix, optPython}, func(o *option) bool { return !s.typed.has(o) })
	if len(named) > 1 {
		return doctor.Subject{}, fault.Usage("both -%s and -%s are given", named[0].name, named[1].name).Fix("give one of them")
	}
	switch {
	case s.has(optProgram) && (len(named) == 0 || s.typed.has(optProgram)):
		return doctor.Subject{Program: s.text(optProgram)}, nil
	case s.typed.has(optPrefix): // its variable may be set for install
		return doctor.Subject{Prefix: s.text(optPrefix)}, nil
	}
	env, err := pyenv.Find(ctx, s.text(optPython), s.machine.Env)
	if here, _ := os.Getwd(); env == nil && err == nil && here != "" {
		env, err = pyenv.OfProject(ctx, here, s.machine.Env)
	}
	if env == nil && err == nil {
		env, err = pyenv.Require(ctx, s.machine.Env.Find("python3"), s.machine.Env)
	}
	return doctor.Subject{Env: env}, err
}

func (s *session) doctor(ctx context.Context) (output, error) {
	subject, err := s.subject(ctx)
	if err != nil {
		return nil, err
	}
	report, err := doctor.Examine(ctx, s.machine, subject)
	if err != nil {
		return nil, err
	}
	if len(report.Findings) > 0 {
		err = fault.Failed("faults found: %d", len(report.Findings)).Fix("%s", report.Findings[0].Fix)
	}
	return doctorOutput{report, ownSite(subject.Env)}, err
}
