package commands

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"ncclbuild/internal/base/text"
)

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
