package commands

import (
	"context"
	"fmt"
	"io"

	"ncclbuild/builder"
)

type verifyOutput struct {
	*builder.Verdict
	Equal bool `json:"equal"`
}

func (o verifyOutput) writeText(w io.Writer) {
	if len(o.Against) > 0 && len(o.Differences) == 0 {
		fmt.Fprintf(w, "all %d files of the rebuild are equal to those of the earlier build\n", o.Files)
	}
	writeRows(w, "compared", "", each(o.Against, func(earlier string) string { return "with " + earlier })...)
	writeRows(w, "sha256", "", string(o.SHA256))
	writeRows(w, "differs", "", o.Differences...)
	if o.Plain != nil {
		writeComparison(w, *o.Plain)
	}
}

// maxDifferences is how many differences of one check are shown. -json gives them all.
const maxDifferences = 10

func writeComparison(w io.Writer, c builder.Comparison) {
	fmt.Fprintln(w, "\nCompared with plain make's library:")
	for _, check := range c.Checks {
		fmt.Fprintf(w, "  %-29s %s\n", check.Check, check.Summary())
		for _, difference := range check.Differences[:min(len(check.Differences), maxDifferences)] {
			fmt.Fprintln(w, "   ", difference)
		}
	}
	fmt.Fprintf(w, "\nncclbuild took %.0f CPU seconds. Plain make took %.0f, which is %.2f times as long.\n",
		c.Ours.CPUSeconds, c.Plain.CPUSeconds, c.Plain.CPUSeconds/c.Ours.CPUSeconds)
}

func (s *session) verify(ctx context.Context) (output, error) {
	verify := s.builder.Verify
	if s.has(optPlain) {
		verify = s.builder.VerifyPlain
	}
	verdict, err := verify(ctx, s.request)
	if verdict == nil {
		return nil, err
	}
	return verifyOutput{verdict, err == nil}, err
}
