package method

import (
	"context"
	"fmt"
	"slices"

	"ncclbuild/builder/internal/batch"
	"ncclbuild/builder/internal/makeopt"
	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/toolchain"
)

// method3 is method 1, or method 2 where the spec asks for its fallback, with two additions. It passes on NCCL's own make
// options. And its speed-ups go further: they serve the layout before 2.19 too, the host twins hold only types, and
// the headers that kernel files start with are preprocessed once.
func method3() Method {
	base := func(w *Workspace) Method {
		if w.settings.PoolFallback {
			return method2()
		}
		return method1
	}
	m := method1
	m.Number = 3
	m.configure = func(w *Workspace) shim.Config {
		config := base(w).configure(w)
		config.TypeTwins = w.settings.Fast
		config.ShareIncludes = w.settings.Fast && w.materials.Toolchain.Compiler.Family == toolchain.GCC
		return config
	}
	m.variables = func(w *Workspace) []string { return append(method1.variables(w), optionVariables(w.settings.Make)...) }
	m.group = func(w *Workspace) (batch.Result, error) { return w.pruneOrBatch(batch.Loose) }
	m.run = func(w *Workspace, ctx context.Context, job Job) error { return base(w).run(w, ctx, job) }
	m.collect = func(w *Workspace, ctx context.Context, out string) (artifact.Artifact, error) {
		return base(w).collect(w, ctx, out)
	}
	return m
}

// pruneOrBatch arranges the kernel files of either layout.
func (w *Workspace) pruneOrBatch(criteria batch.Criteria) (batch.Result, error) {
	if dir := w.path("nccl", "src", "collectives", "device"); files.IsDir(dir) {
		return batch.Prune(dir, w.path("build", "obj", "collectives", "device"))
	}
	return w.writeBatches(batch.TypeTwins, criteria)
}

func optionVariables(options []spec.MakeOption) (variables []string) {
	for _, o := range options {
		variables = append(variables, o.String())
	}
	return variables
}

// checkOptions makes sure that the source has each make option, and that the host compiler has what it needs.
func (w *Workspace) checkOptions(ctx context.Context) error {
	if err := makeopt.Check(w.settings.Make, w.path("nccl")); err != nil {
		return err
	}
	for _, o := range w.settings.Make {
		need := makeopt.NeedOf(o)
		if len(need.Flags) == 0 {
			continue
		}
		source := "int main() {}\n"
		if need.Header != "" {
			source = fmt.Sprintf("#include <%s>\n%s", need.Header, source)
		}
		if err := files.Write(w.path("tmp", "option.cc"), []byte(source)); err != nil {
			return err
		}
		probe := run.Cmd{Path: w.tools.CXX, Args: slices.Concat([]string{"option.cc", "-o", "option"}, need.Flags), Dir: w.path("tmp"), Env: w.env}
		if _, err := probe.Output(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			compiler, remedy := w.materials.Toolchain.Compiler, "install "+need.Package
			if compiler.Private {
				remedy += ", and name the system's compiler with -cxx, since this one does not see the system's files"
			}
			return fault.Unable("%s cannot be built with %s: %w", o, compiler, err).Fix("%s", remedy)
		}
	}
	return nil
}
