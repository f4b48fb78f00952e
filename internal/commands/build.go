package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"ncclbuild/builder"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/self"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/repository"
)

type buildOutput struct {
	*builder.Result
	Install string `json:"install"` // the command that installs it
}

func seconds(s float64) string { return progress.Duration(time.Duration(s * float64(time.Second))) }

func releaseName(tag string, pinned bool) string {
	if !pinned {
		return tag + " (unpinned)"
	}
	return tag
}

func (o buildOutput) WriteText(w io.Writer) {
	how := "found in the cache"
	if st := o.Stats; st != nil {
		how = fmt.Sprintf("built in %s", seconds(st.Seconds))
	}
	fmt.Fprintf(w, "NCCL %s for %s, %s\n", releaseName(o.Tag, o.Pinned), o.Gencode.Names(), how)
	cli.WriteRows(w, "library", "", o.Library)
	if st := o.Stats; st != nil {
		work := fmt.Sprintf("%s compiled, %d reused from earlier builds", cli.Counted(st.Compiled, "object", "objects"), st.Reused)
		if st.FromStore > 0 {
			work += fmt.Sprintf(" (%d from the store)", st.FromStore)
		}
		cli.WriteRows(w, "work", "", work, "more CPUs could cut this build to about "+seconds(st.LongestSeconds+st.SerialSeconds)+" (its critical path)")
	}
	cli.WriteRows(w, "sha256", "", string(o.SHA256))
	cli.WriteRows(w, "key", "", string(o.Key))
	fmt.Fprintf(w, "\nTo install it into the active Python environment, run:\n  %s\n", o.Install)
}

func (s *session) build(ctx context.Context) (cli.Output, error) {
	if s.Has(optWithToolchain) && s.request.Store == "" {
		return nil, repository.ErrNoStore
	}
	result, err := s.builder.Build(ctx, s.request)
	if result == nil {
		return nil, err
	}
	if err == nil && s.Has(optWithToolchain) {
		err = s.builder.PublishToBuildWith(ctx, s.request)
	}
	return buildOutput{result, s.installCommand(result)}, err
}

// installCommand spells out the choices that the planner made, since it might make others in a Python environment.
func (s *session) installCommand(result *builder.Result) string {
	v := maps.Clone(s.Values)
	delete(v, optJobs)
	delete(v, optJSON)
	delete(v, optSign)
	if !v.Has(optLock) {
		if result.Pinned {
			v[optTag] = []string{result.Tag}
		} else if v.Has(optTag) && result.Origin.Commit != "" {
			v[optTag] = []string{result.Origin.Commit} // a branch may move
		}
		if result.Why.Targets == builder.Assumed {
			v[optArch] = []string{"YOUR_GPU"} // a guess is not for pasting
		}
		v[optCUDA] = []string{cmp.Or(v.Text(optCUDA), result.NVCC)}
	}
	if result.Partial {
		v[optPartial] = []string{"true"}
	}
	if strings.ContainsAny(v.Text(optSource), "@?") && result.Pinned {
		delete(v, optSource) // it may hold a password, and the artifact no longer needs it
	}
	v[optPatch] = []string{self.List(optPatch.Name, v[optPatch])}
	line := self.Command("install")
	for _, o := range s.Program.OptionsOf("install") {
		if o.Kind == cli.Flag {
			line = line.FlagIf(v.Has(o), o.Name)
		} else {
			line = line.With(o.Name, strings.Join(v[o], ","))
		}
	}
	return line.String()
}
