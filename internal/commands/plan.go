package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/gencode"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/cli"
)

type gencodeOutput struct {
	Gencode gencode.List `json:"gencode"`
	Notes   []string     `json:"notes"`
}

func (o gencodeOutput) WriteText(w io.Writer) { fmt.Fprintln(w, o.Gencode) }

func (s *session) gencode(ctx context.Context) (cli.Output, error) {
	list, notes, err := s.builder.Gencode(ctx, s.request)
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		fmt.Fprintln(s.Notes, note)
	}
	return gencodeOutput{list, append([]string{}, notes...)}, nil
}

type releasesOutput struct {
	Releases []builder.Suitability `json:"releases"`
}

func (o releasesOutput) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%-11s %-10s  %s\n", "RELEASE", "DATE", "SUITS THESE GPUS?")
	for _, r := range o.Releases {
		cli.WriteWrapped(w, fmt.Sprintf("%-11s %-10s  ", r.Tag, r.Date), verdictOn(r))
	}
}

func verdictOn(r builder.Suitability) string {
	if !r.Suits {
		return "no: " + r.Why
	}
	verdict := "suits"
	if r.PoolFallback {
		verdict += ", with ncclbuild's fallback for GPUs that have no memory pools"
	}
	if r.NotYetBuilt {
		verdict += "; ncclbuild knows only its commit, and has not been tested with it"
	}
	for _, f := range r.Faults {
		verdict += "; known fault: " + f.What
	}
	return verdict
}

func (s *session) releases(ctx context.Context) (cli.Output, error) {
	list, err := s.builder.Releases(ctx, s.request)
	if err != nil {
		return nil, err
	}
	return releasesOutput{list}, nil
}

type planOutput struct {
	*builder.Plan
	Settings []cli.Source `json:"settings"`
}

func (p planOutput) WriteText(w io.Writer) {
	cli.WriteRows(w, "release", "", releaseName(p.Tag, p.Pinned)+": "+p.Why.Release)
	cli.WriteRows(w, "source", "", p.Source)
	cli.WriteRows(w, "targets", "", p.Gencode.Names()+": "+p.Why.Targets)
	cli.WriteRows(w, "gencode", "", cli.Each(p.Gencode, func(c gencode.Code) string { return gencode.List{c}.String() })...)
	cli.WriteRows(w, "toolkit", "", fmt.Sprintf("CUDA %s: %s", p.CUDA, p.Why.Toolkit))
	if p.NVCC != "" {
		cli.WriteRows(w, "nvcc", "", p.NVCC)
		cli.WriteRows(w, "headers", "", p.Cudart.Headers)
		cli.WriteRows(w, "cudart", "", p.Cudart.Path)
		cli.WriteRows(w, "compiler", "", p.CXX)
	}
	cli.WriteRows(w, "only", "", p.Only)
	cli.WriteRows(w, "make", "", strings.Join(p.Make, " "))
	cli.WriteRows(w, "speed-ups", "", p.speedUps())
	cli.WriteRows(w, "jobs", "", cli.Counted(p.Jobs, "compile", "compiles")+" at a time")
	if p.Key == nil {
		cli.WriteRows(w, "key", "not known until the toolkit and the source have been downloaded")
	} else {
		cli.WriteRows(w, "key", "", string(*p.Key))
	}
	cli.WriteRows(w, "artifact", "", string(p.Artifact))
	cli.WriteRows(w, "downloads", "nothing", cli.Each(p.Downloads, describeDownload)...)
	cli.WriteRows(w, "existing", "", p.existing())
	cli.WriteRows(w, "settings", "", cli.Each(p.Settings, func(s cli.Source) string { return fmt.Sprintf("%s = %s (from %s)", s.Option, s.Value, s.From) })...)
	cli.WriteRows(w, "notes", "", p.Notes...)
	if p.KeyText != "" {
		fmt.Fprintf(w, "\nThe key is the SHA-256 of:\n%s", p.KeyText)
	}
}

func (p planOutput) speedUps() string {
	if p.Fast {
		return "on"
	}
	return "off, so compiling takes longer: " + p.WhyNotFast
}

func (p planOutput) existing() string {
	e := p.Existing
	if e == nil {
		return ""
	}
	name := fmt.Sprintf("NCCL %s (%s)", cmp.Or(e.Version.String(), "of unknown version"), e.Library)
	if e.Serves {
		return name + " already supports these GPUs, so you need not build one"
	}
	return name + " is not suitable: " + e.Why
}

func describeDownload(d builder.Download) string {
	if d.Bytes > 0 {
		return fmt.Sprintf("%s from %s: %s", progress.Bytes(d.Bytes), d.From, d.What)
	}
	return fmt.Sprintf("%s, from %s", d.What, d.From)
}

func (s *session) plan(ctx context.Context) (cli.Output, error) {
	p, err := s.builder.Plan(ctx, s.request)
	if err != nil {
		return nil, err
	}
	if !s.Has(optVerbose) {
		p.KeyText = ""
	}
	return planOutput{p, s.Sources()}, nil
}
