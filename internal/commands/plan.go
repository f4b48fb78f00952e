package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"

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

// conclusion answers whether there is anything to do.
func (p planOutput) conclusion() string {
	library := fmt.Sprintf("NCCL %s for %s with CUDA %s", p.Tag, p.Gencode.Names(), p.CUDA)
	switch {
	case p.Existing != nil && p.Existing.Serves:
		return "NCCL " + p.existingName() + " already supports these GPUs, so you need not build one."
	case p.Artifact == builder.Cached:
		return library + " is in the cache, so nothing has to be compiled."
	case p.Artifact == builder.InStore:
		return library + " is in the store, so nothing has to be compiled."
	case len(p.Missing) > 0:
		return "This machine lacks " + english.WordSeries(p.Missing, "and") + ", which it needs to build " + library + "."
	}
	return "This machine can build " + library + "."
}

func (p planOutput) WriteText(w io.Writer) {
	cli.WriteWrapped(w, "", p.conclusion())
	fmt.Fprintln(w)
	cli.WriteRows(w, "missing", "", p.HowToGetThem)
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
	if p.Existing != nil && !p.Existing.Serves {
		cli.WriteRows(w, "existing", "", "NCCL "+p.existingName()+" is not suitable: "+p.Existing.Why)
	}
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

func (p planOutput) existingName() string {
	return fmt.Sprintf("%s (%s)", cmp.Or(p.Existing.Version.String(), "of unknown version"), p.Existing.Library)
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
