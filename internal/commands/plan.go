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
)

type gencodeOutput struct {
	Gencode gencode.List `json:"gencode"`
	Notes   []string     `json:"notes"`
}

func (o gencodeOutput) writeText(w io.Writer) { fmt.Fprintln(w, o.Gencode) }

func (s *session) gencode(ctx context.Context) (output, error) {
	list, notes, err := s.builder.Gencode(ctx, s.request)
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		fmt.Fprintln(s.notes, note)
	}
	return gencodeOutput{list, orEmpty(notes)}, nil
}

type releasesOutput struct {
	Releases []builder.Suitability `json:"releases"`
}

func (o releasesOutput) writeText(w io.Writer) {
	fmt.Fprintf(w, "%-11s %-10s  %s\n", "RELEASE", "DATE", "SUITS THESE GPUS?")
	for _, r := range o.Releases {
		writeWrapped(w, fmt.Sprintf("%-11s %-10s  ", r.Tag, r.Date), verdictOn(r))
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

func (s *session) releases(ctx context.Context) (output, error) {
	list, err := s.builder.Releases(ctx, s.request)
	if err != nil {
		return nil, err
	}
	return releasesOutput{list}, nil
}

type planOutput struct{ *builder.Plan }

func (p planOutput) writeText(w io.Writer) {
	writeRows(w, "release", "", releaseName(p.Tag, p.Pinned)+": "+p.Why.Release)
	writeRows(w, "source", "", p.Source)
	writeRows(w, "targets", "", p.Gencode.Names()+": "+p.Why.Targets)
	writeRows(w, "gencode", "", each(p.Gencode, func(c gencode.Code) string { return gencode.List{c}.String() })...)
	writeRows(w, "toolkit", "", fmt.Sprintf("CUDA %s: %s", p.CUDA, p.Why.Toolkit))
	if p.NVCC != "" {
		writeRows(w, "nvcc", "", p.NVCC)
		writeRows(w, "headers", "", p.Cudart.Headers)
		writeRows(w, "cudart", "", p.Cudart.Path)
		writeRows(w, "compiler", "", p.CXX)
	}
	writeRows(w, "only", "", p.Only)
	writeRows(w, "make", "", strings.Join(p.Make, " "))
	writeRows(w, "speed-ups", "", p.speedUps())
	writeRows(w, "jobs", "", counted(p.Jobs, "compile", "compiles")+" at a time")
	if p.Key == nil {
		writeRows(w, "key", "not known until the toolkit and the source have been downloaded")
	} else {
		writeRows(w, "key", "", string(*p.Key))
	}
	writeRows(w, "artifact", "", string(p.Artifact))
	writeRows(w, "downloads", "nothing", each(p.Downloads, describeDownload)...)
	writeRows(w, "existing", "", p.existing())
	writeRows(w, "notes", "", p.Notes...)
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
	return name + " does not support these GPUs: " + e.Why
}

func describeDownload(d builder.Download) string {
	if d.Bytes > 0 {
		return fmt.Sprintf("%s from %s: %s", progress.Bytes(d.Bytes), d.From, d.What)
	}
	return fmt.Sprintf("%s, from %s", d.What, d.From)
}

func (s *session) plan(ctx context.Context) (output, error) {
	p, err := s.builder.Plan(ctx, s.request)
	if err != nil {
		return nil, err
	}
	if !s.has(optVerbose) {
		p.KeyText = ""
	}
	return planOutput{p}, nil
}
