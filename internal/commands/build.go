package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"ncclbuild/builder"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

type buildOutput struct {
	*builder.Result
	Install string `json:"install"` // the command that installs it
}

func seconds(s float64) string { return progress.Duration(time.Duration(s * float64(time.Second))) }

func (o buildOutput) writeText(w io.Writer) {
	how := "found in the cache"
	if st := o.Stats; st != nil {
		how = fmt.Sprintf("built in %s (%d objects compiled, %d reused; critical path %s)",
			seconds(st.Seconds), st.Compiled, st.Reused, seconds(st.LongestSeconds+st.SerialSeconds))
	}
	unpinned := map[bool]string{false: " (unpinned)"}[o.Pinned]
	fmt.Fprintf(w, "NCCL %s%s for %s, %s\n", o.Tag, unpinned, o.Gencode.Names(), how)
	writeRows(w, "library", "", o.Library)
	writeRows(w, "sha256", "", string(o.SHA256))
	writeRows(w, "key", "", string(o.Key))
	fmt.Fprintf(w, "\nTo install it into the active Python environment:\n  %s\n", o.Install)
}

func (s *session) build(ctx context.Context) (output, error) {
	var planned *builder.Plan
	s.request.Approve = func(p *builder.Plan) error {
		planned = p
		return nil
	}
	result, err := s.builder.Build(ctx, s.request)
	if result == nil {
		return nil, err
	}
	return buildOutput{result, s.installCommand(result, planned)}, err
}

// installCommand spells out the choices that the planner made, since it might make others in a Python environment.
func (s *session) installCommand(result *builder.Result, planned *builder.Plan) string {
	v := maps.Clone(s.values)
	if v[optLock] == "" {
		if result.Pinned {
			v[optTag] = result.Tag
		}
		if result.Why.Targets == builder.Assumed {
			v[optArch] = "8.0"
		}
		v[optCUDA] = cmp.Or(v[optCUDA], planned.NVCC)
	}
	if result.Partial {
		v[optPartial] = "true"
	}
	v[optPatch] = strings.Join(s.request.Patches, ",")
	if strings.Contains(v[optSource], "@") && result.Pinned {
		v[optSource] = "" // it may hold a password, and the artifact no longer needs it
	}
	words := []string{s.self + "install"}
	for _, o := range append(slices.Clone(planning), optOffline, optForce) {
		if v[o] != "" && o.isFlag() {
			words = append(words, "-"+string(o))
		} else if v[o] != "" && o != optJobs {
			words = append(words, "-"+string(o)+"="+text.Quote(run.Redact(v[o])))
		}
	}
	return strings.Join(words, " ")
}
