package commands

import (
	"context"
	"fmt"
	"io"

	"ncclbuild/builder"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/verify"
)

type verifyOutput struct {
	*builder.Verification
	Equal bool `json:"equal"`
}

func (o verifyOutput) WriteText(w io.Writer) {
	if len(o.Against) > 0 && len(o.Differences) == 0 {
		fmt.Fprintf(w, "all %d files of the rebuild are equal to those of the earlier build\n", o.Files)
	}
	cli.WriteRows(w, "compared", "", cli.Each(o.Against, func(earlier string) string { return "with " + earlier })...)
	cli.WriteRows(w, "sha256", "", string(o.SHA256))
	cli.WriteRows(w, "differs", "", o.Differences...)
	if o.Plain != nil {
		writeComparison(w, *o.Plain)
	}
}

// maxDifferences is how many differences of one check are shown. -json gives them all.
const maxDifferences = 10

func writeComparison(w io.Writer, c verify.Comparison) {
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

func (s *session) verify(ctx context.Context) (cli.Output, error) {
	report, err := s.builder.Verify(ctx, s.request, s.Has(optPlain))
	if report == nil {
		return nil, err
	}
	return verifyOutput{report, err == nil}, err
}
