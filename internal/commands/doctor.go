package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/doctor"
	"ncclbuild/internal/explain"
	"ncclbuild/internal/library"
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
		cli.WriteWrapped(w, fmt.Sprintf("%d. ", i+1), f.Message)
		cli.WriteWrapped(w, "   seen: ", evidence)
		fmt.Fprintf(w, "   fix:  %s\n", f.Fix)
	}
}

type doctorOutput struct {
	doctor.Report
	site  string // the Python environment's own site-packages folder, if there is one
	named []gencode.Capability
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

func (o doctorOutput) WriteText(w io.Writer) {
	cli.WriteRows(w, "python", "", o.Python)
	cli.WriteRows(w, "program", "", o.Program)
	cli.WriteRows(w, "prefix", "", o.Prefix)
	if o.Torch != nil {
		cli.WriteRows(w, "torch", "", o.Torch.String())
	}
	gpus := cli.Each(o.named, func(c gencode.Capability) string { return "capability " + c.WithExamples() + ", as -arch asks" })
	if len(o.Hardware.GPUs) > 0 {
		gpus = slices.Insert(gpus, 0, toolchain.DescribeGPUs(o.Hardware.GPUs)+", driver "+cmp.Or(o.Hardware.Driver.String(), "not loaded"))
	}
	cli.WriteRows(w, "GPUs", "none found, so the checks of GPU code are skipped; -arch names GPUs to judge for", gpus...)
	cli.WriteRows(w, "examined", "", "which NCCL is loaded by "+strings.Join(o.Examined, ", and by "))
	cli.WriteRows(w, "network", "", o.shorten(o.Network))
	if len(o.Copies) == 0 {
		cli.WriteRows(w, "NCCL", "no copy found")
	}
	for _, c := range o.Copies {
		fmt.Fprintf(w, "\n%s\n", c.Path)
		branches := []string{
			fmt.Sprintf("NCCL %s, built with CUDA %s", cmp.Or(c.Version.String(), "unknown"), cmp.Or(c.CUDA.String(), "unknown")),
			"code for " + cmp.Or(c.Code.Names(), "no GPU"), c.Owner,
		}
		branches = append(branches, cli.Each(c.LoadedBy, func(u doctor.Use) string { return "LOADED by " + u.Package + ", through " + u.Why })...)
		if len(c.LoadedBy) == 0 && len(c.AlsoFor) > 0 {
			branches = append(branches, "LOADED by "+c.AlsoFor[0].Package+", through "+c.AlsoFor[0].Why)
		} else if len(c.LoadedBy) == 0 {
			branches = append(branches, "nothing here loads it")
		}
		for i, branch := range branches {
			cli.WriteWrapped(w, map[bool]string{false: "├─ ", true: "└─ "}[i == len(branches)-1], o.shorten(branch))
		}
	}
	fmt.Fprintln(w)
	for _, note := range o.Notes {
		cli.WriteWrapped(w, "note: ", o.shorten(note))
	}
	findings := slices.Clone(o.Findings)
	for i, f := range findings {
		findings[i].Message, findings[i].Evidence = o.shorten(f.Message), o.shorten(f.Evidence)
	}
	if writeFindings(w, findings); len(findings) == 0 {
		cli.WriteWrapped(w, "", o.conclusion())
	}
}

// conclusion is for a report with no findings.
func (o doctorOutput) conclusion() string {
	switch {
	case len(o.NotExamined) > 0:
		return "no verdict, because these packages were not examined: " + strings.Join(o.NotExamined, ", ")
	case !o.InUse:
		return "no verdict, because nothing here was seen to load an NCCL; -python, -program or -prefix names another thing to examine"
	}
	return "no fault found"
}

// subject returns what the options name. doctor changes nothing, so where other commands would find no environment
// it may look at the Python on PATH.
func (s *session) subject(ctx context.Context) (doctor.Subject, error) {
	named := slices.DeleteFunc([]*cli.Option{optProgram, optPrefix, optPython}, func(o *cli.Option) bool { return !s.Typed.Has(o) })
	if len(named) > 1 {
		return doctor.Subject{}, fault.Usage("both -%s and -%s are given", named[0].Name, named[1].Name).Fix("give one of them")
	}
	switch {
	case s.Has(optProgram) && (len(named) == 0 || s.Typed.Has(optProgram)):
		return doctor.Subject{Program: s.Text(optProgram)}, nil
	case s.Typed.Has(optPrefix): // its variable may be set for install
		return doctor.Subject{Prefix: s.Text(optPrefix)}, nil
	}
	env, err := pyenv.Find(ctx, s.Text(optPython), s.machine.Env)
	if env == nil && err == nil {
		env, err = pyenv.Require(ctx, s.machine.Env.Find("python3"), s.machine.Env)
	}
	return doctor.Subject{Env: env}, err
}

func (s *session) doctor(ctx context.Context) (cli.Output, error) {
	subject, err := s.subject(ctx)
	if err != nil {
		return nil, err
	}
	if subject.GPUs, _, err = library.ParseGPUs(s.Text(optArch)); err != nil {
		return nil, err
	}
	report, err := doctor.Examine(ctx, s.machine, subject)
	if err != nil {
		return nil, err
	}
	if len(report.Findings) > 0 {
		err = fault.Failed("faults found: %d", len(report.Findings)).Fix("%s", report.Findings[0].Fix)
	}
	return doctorOutput{report, ownSite(subject.Env), subject.GPUs}, err
}
