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
	"ncclbuild/internal/lockfile"
	"ncclbuild/internal/progress"
	"ncclbuild/internal/run"
	"ncclbuild/internal/text"
	"ncclbuild/recipes"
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

type envOutput struct {
	Set     map[string]string `json:"set"`
	Prepend map[string]string `json:"prepend"` // to lists separated by colons
}

func (o envOutput) writeText(w io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(o.Set)) {
		fmt.Fprintf(w, "export %s=%s\n", name, text.Quote(o.Set[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Prepend)) {
		fmt.Fprintf(w, "export %s=%s\"${%[1]s:+:$%[1]s}\"\n", name, text.Quote(o.Prepend[name]))
	}
}

func (s *session) env(ctx context.Context) (output, error) {
	result, err := s.builder.Build(ctx, s.request)
	if err != nil {
		return nil, err
	}
	if result.Partial {
		fmt.Fprintln(s.notes, "warning: this library was built with -only; the kernels left out do nothing, silently")
	}
	dir := result.Dir
	return envOutput{
		Set: map[string]string{
			"USE_SYSTEM_NCCL": "1", "NCCL_ROOT": dir, "NCCL_HOME": dir, "NCCL_INCLUDE_DIR": dir + "/include", "NCCL_LIB_DIR": dir + "/lib",
		},
		Prepend: map[string]string{"CMAKE_PREFIX_PATH": dir, "PKG_CONFIG_PATH": dir + "/lib/pkgconfig", "LD_LIBRARY_PATH": dir + "/lib"},
	}, nil
}

type lockOutput struct {
	Path   string         `json:"path"`
	Key    recipes.Digest `json:"key"`
	Tag    string         `json:"tag"`
	SHA256 recipes.Digest `json:"sha256,omitempty"`
}

func (o lockOutput) writeText(w io.Writer) {
	fmt.Fprintf(w, "wrote %s for NCCL %s, key %s\n", o.Path, o.Tag, o.Key.Short())
	if o.SHA256 == "" {
		fmt.Fprintf(w, "the first build with -lock=%s adds the artifact's hashes to it\n", text.Quote(o.Path))
	}
}

func (s *session) lock(ctx context.Context) (output, error) {
	path := cmp.Or(s.request.Lock, lockfile.DefaultName)
	p, err := s.builder.Lock(ctx, s.request, path)
	if err != nil {
		return nil, err
	}
	written, err := lockfile.Read(path)
	return lockOutput{path, *p.Key, p.Tag, written.Library}, err
}

type verifyOutput struct {
	*builder.Verdict
	Equal bool `json:"equal"`
}

func (o verifyOutput) writeText(w io.Writer) {
	if o.Equal {
		fmt.Fprintf(w, "the rebuild is equal in all %d files\n", o.Files)
	}
	writeRows(w, "against", "", o.Against...)
	writeRows(w, "sha256", "", string(o.SHA256))
	writeRows(w, "differs", "", o.Differences...)
}

func (s *session) verify(ctx context.Context) (output, error) {
	verdict, err := s.builder.Verify(ctx, s.request)
	if verdict == nil {
		return nil, err
	}
	return verifyOutput{verdict, err == nil}, err
}
