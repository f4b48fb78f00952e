package commands

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/diagnose/explain"
)

type explainOutput struct{ explain.Report }

func (o explainOutput) writeText(w io.Writer) {
	for _, library := range o.Libraries {
		writeWrapped(w, "", "The log is of "+library.String()+".")
	}
	if len(o.Libraries) > 0 {
		fmt.Fprintln(w)
	}
	isShown := func(line int) bool {
		return slices.ContainsFunc(o.Findings, func(f explain.Finding) bool { return f.Line == line })
	}
	hasCause := len(o.Findings) > 0 && !o.Findings[0].Symptom
	switch {
	case o.FirstError == "" && len(o.Findings) == 0:
		fmt.Fprintln(w, "The cause is unknown: no known cause matches, and no line reads as an error.")
	case o.FirstError == "" || isShown(o.FirstErrorLine):
		if !hasCause {
			fmt.Fprintln(w, "The cause is unknown. The log shows only this symptom:")
		}
	case !hasCause:
		fmt.Fprintf(w, "The cause is unknown: no known cause matches. The first error is on line %d:\n  %s\n", o.FirstErrorLine, o.FirstError)
	case o.EarlierError():
		fmt.Fprintf(w, "An earlier error, of no known cause, is on line %d. What follows may be only its effect.\n  %s\n", o.FirstErrorLine, o.FirstError)
	default:
		fmt.Fprintf(w, "The first error is on line %d:\n  %s\n", o.FirstErrorLine, o.FirstError)
	}
	if o.FirstWarning != "" && !isShown(o.FirstWarningLine) {
		fmt.Fprintf(w, "NCCL's first warning is on line %d:\n  %s\n", o.FirstWarningLine, o.FirstWarning)
	}
	writeFindings(w, o.Findings)
	for _, note := range o.Notes {
		writeWrapped(w, "note: ", note)
	}
}

func (s *session) explain(context.Context) (output, error) {
	const remedy = "give a file with -log=FILE, or pipe the log in: `make 2>&1 | ncclbuild explain -log=-`"
	log := os.Stdin
	if path := s.text(optLog); path == "" && progress.Width(os.Stdin) > 0 {
		return nil, fault.Usage("there is no log to read").Fix(remedy)
	} else if path != "" && path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, fault.Usage("cannot read the log: %w", err).Fix(remedy)
		}
		defer f.Close()
		log = f
	}
	signal.Reset() // a read of standard input cannot be cancelled, and there is nothing to clean up
	report, err := explain.Log(log, s.machine.Catalog)
	if err != nil {
		return nil, fault.Usage("cannot read the log: %w", err).Fix(remedy)
	}
	return explainOutput{report}, nil
}
