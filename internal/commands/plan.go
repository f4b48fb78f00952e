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
	for _, r := range o.Releases {
		verdict := "no: " + r.Why
		if r.Suits {
			verdict = "suits"
			if r.PoolFallback {
				verdict += ", with the pool fallback"
			}
			if r.NotYetBuilt {
				verdict += "; pinned by commit, and not yet built"
			}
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
	writeRows(w, "make", "", strings.Join(p.Make, " "))
	writeRows(w, "speed-ups", "", p.speedUps())
	writeRows(w, "jobs", "", fmt.Sprint(p.Jobs))
	if p.Key == nil {
		writeRows(w, "key", "not known until the toolkit and the source are here")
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
	return "off: " + p.WhyNotFast
}

func (p planOutput) existing() string {
	e := p.Existing
	if e == nil {
		return ""
	}
	name := fmt.Sprintf("NCCL %s (%s)", cmp.Or(e.Version.String(), "of unknown version"), e.Library)
	if e.Serves {
		return name + " already serves these GPUs, so they need no build"
	}
	return name + " does not serve: " + e.Why
}

func describeDownload(d builder.Download) string {
	if d.Bytes > 0 {
		return fmt.Sprintf("%s from %s: %s", progress.Bytes(d.Bytes), d.From, d.What)
	}
	return fmt.Sprintf("from %s: %s", d.From, d.What)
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
