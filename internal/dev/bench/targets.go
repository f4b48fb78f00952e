package bench

import (
	"context"
	"fmt"

	"ncclbuild/builder"
	"ncclbuild/gencode"
)

// sample is the manual's sample of kernels.
const sample = "AllGather RING *|AllGatherV RING *|Broadcast RING *|SendRecv|AllReduce Sum f32 RING LL|AllReduce (Prod|MinMax) f32 (RING|TREE) SIMPLE|" +
	"Reduce Prod (f32|f64) RING *|ReduceScatter Prod (f32|u8) RING *"

const sixCards = "v100,t4,a100,a10,l40s,h100"

// fleet runs plain make for six targets beside `verify -plain`, which builds for the same cards and says what that took.
func (b *Bench) fleet(ctx context.Context) error {
	six, err := gencode.Parse(sixCards, gencode.Usual)
	if err != nil {
		return err
	}
	plainMake, err := b.plainMake(ctx, six.Codes, sample)
	if err != nil {
		return err
	}
	var verdict builder.Verification
	plain, _, err := beside(plainMake, func() (_ cost, err error) {
		verdict, err = b.verifyPlain(ctx, "fleet", sixCards, "-only="+sample)
		return cost{}, err
	})
	if err != nil {
		return err
	}
	ours := verdict.Plain.Ours.CPUSeconds
	b.claim(plain.cpu >= 2.2*ours, "six cards take %.0f CPU s against plain make's %.0f: %.2f times as fast (at least 2.2); with our targets, plain make takes %.0f",
		ours, plain.cpu, plain.cpu/ours, verdict.Plain.Plain.CPUSeconds)
	return nil
}

// criticalPath builds the sample for three targets, and for the heaviest of them alone.
func (b *Bench) criticalPath(ctx context.Context) error {
	var seconds []float64
	for i, arch := range []string{"h100", "v100,a100,h100"} {
		c, err := b.build(ctx, fmt.Sprint("path-", i), arch, "-only="+sample)
		if err != nil {
			return err
		}
		st := c.result.Stats
		b.row("the sample for "+arch, c)
		fmt.Fprintf(b.Out, "    critical path: %.1f s for %s, and %.1f s that cannot be shared out\n", st.LongestSeconds, st.Longest, st.SerialSeconds)
		b.claimMemory(c)
		b.claimEstimates(c)
		seconds = append(seconds, st.LongestSeconds+st.SerialSeconds)
	}
	b.claim(seconds[1] <= 1.3*seconds[0], "the critical path for three targets is %.2f times that for sm_90 alone (at most 1.3)", seconds[1]/seconds[0])
	return nil
}
