package commands

import (
	"context"
	"fmt"
	"io"

	"ncclbuild/builder"
	"ncclbuild/gencode"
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
	for _, r := range o.Releases {
		verdict := "no: " + r.Why
		if r.Suits {
			verdict = "suits"
			for _, f := range r.Faults {
				verdict += "; " + f.What
			}
		}
		fmt.Fprintf(w, "%-11s %s  %s\n", r.Tag, r.Date, verdict)
	}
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
	writeRows(w, "speed-ups", "", map[bool]string{true: "on", false: "off"}[p.Fast])
	writeRows(w, "jobs", "", fmt.Sprint(p.Jobs))
	if p.Key == nil {
		writeRows(w, "key", "not known until the toolkit and the source are here")
	} else {
		writeRows(w, "key", "", string(*p.Key))
	}
	writeRows(w, "notes", "", p.Notes...)
	if p.KeyText != "" {
		fmt.Fprintf(w, "\nThe key is the SHA-256 of:\n%s", p.KeyText)
	}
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
