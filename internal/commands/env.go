package commands

import (
	"context"
	"slices"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/env"
)

func (s *session) env(ctx context.Context) (cli.Output, error) {
	format := s.Text(optEnvFormat)
	if format != "" && format != "sh" && format != "module" {
		return nil, fault.Usage("-format is %q, which env cannot write", format).Fix("use -format=sh or -format=module")
	}
	choices := append(s.typedDescription(), s.typedOf(optPython)...)
	if s.Has(optToolchain) { // these then say where the toolchain is
		choices = slices.DeleteFunc(choices, func(o *cli.Option) bool { return o == optCUDA || o == optCXX || o == optLock })
	}
	if s.Has(optEnvPrefix) && len(choices) > 0 {
		return nil, fault.Usage("env -prefix describes what is installed, so it cannot use -%s", choices[0].Name).Fix("leave out -%s", choices[0].Name)
	}
	settings, err := env.Describe(ctx, env.Request{
		Builder: s.builder, Machine: s.machine, Notes: s.Notes,
		Build: s.request, Prefix: s.Text(optEnvPrefix), Toolchain: s.Has(optToolchain), Module: format == "module",
	})
	if err != nil {
		return nil, err
	}
	return settings, nil
}
