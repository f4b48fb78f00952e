package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"ncclbuild/internal/cli"
	"ncclbuild/internal/detect"
	"ncclbuild/toolchain"
)

type detectOutput struct{ *detect.Report }

func (d detectOutput) WriteText(w io.Writer) {
	cli.WriteRows(w, "GPUs", "none found", cli.Each(d.GPUs, func(g toolchain.GPU) string {
		return fmt.Sprintf("%s, compute capability %s (%s)", g.Name, cmp.Or(g.Capability.String(), "unknown"), g.FoundBy)
	})...)
	cli.WriteRows(w, "driver", "none found", d.Driver.String())
	cli.WriteRows(w, "toolkits", "none found on PATH, in the Python environment, in /usr/local or /opt", cli.Each(d.Toolkits, func(t toolchain.Toolkit) string {
		return fmt.Sprintf("%s, found through %s", t, t.FoundBy)
	})...)
	cli.WriteRows(w, "compilers", "none found", cli.Each(d.Compilers, toolchain.Compiler.String)...)
	if d.Python == nil {
		cli.WriteRows(w, "python", "no environment is active; activate one, or name it with -python")
	} else {
		cli.WriteRows(w, "python", "", fmt.Sprintf("%s, found through %s", d.Python.Python, d.Python.FoundBy))
	}
	if d.Torch != nil {
		cli.WriteRows(w, "torch", "", d.Torch.String())
	}
	cli.WriteRows(w, "installer", "no micromamba, mamba or conda; one is needed only to download a compiler", d.Installer)
	cli.WriteRows(w, "jobs", "", cli.Counted(d.Jobs, "compile", "compiles")+" at a time")
	cli.WriteRows(w, "notes", "", d.Notes...)
}

func (s *session) detect(ctx context.Context) (cli.Output, error) {
	report, err := detect.Survey(ctx, s.machine, detect.Named{Python: s.Text(optPython), CUDA: s.Text(optCUDA), CXX: s.Text(optCXX)})
	if report == nil {
		return nil, err
	}
	return detectOutput{report}, err
}
