package builder

import (
	"context"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// toolkitSearch is the toolkits that a request allows.
type toolkitSearch struct {
	installed, providable []option
	namedBy               string // the option or variable that narrowed them, if any
	skipped               []string
}

func (b *Builder) findToolkits(ctx context.Context, p *Plan) (s toolkitSearch, err error) {
	m, value := b.machine, p.request.CUDA
	if value != "" {
		s.namedBy = "-cuda"
	} else if p.lock != nil {
		value, s.namedBy = dotted.Find(p.lock.Inputs.Get(artifact.CUDA)).Series().String(), "the lock"
		if len(p.lock.Packages) > 0 {
			return b.lockedToolkit(ctx, p.lock.Packages, dotted.Find(value))
		}
	}
	for _, name := range toolchain.CUDAVariables {
		if value == "" && m.Env.Get(name) != "" {
			value, s.namedBy = m.Env.Get(name), name
		}
	}
	constraint, isVersion := toolchain.ParseCUDAVersion(value)
	if value != "" && !isVersion {
		t, err := m.ToolkitAt(ctx, value, s.namedBy)
		s.installed = []option{installedOption(t)}
		return s, err
	}
	var prefixes []string
	if p.python != nil {
		prefixes = append(prefixes, p.python.Prefix)
	}
	var toolkits []toolchain.Toolkit
	toolkits, s.skipped = m.Toolkits(ctx, prefixes...)
	for _, t := range toolkits {
		if t.Version.Satisfies(constraint) {
			s.installed = append(s.installed, installedOption(t))
		}
	}
	for _, name := range toolchain.Providable {
		version := dotted.Find(name)
		order := toolchain.ToolkitOrder(version)
		if _, there := m.Provided(order); !there && version.Satisfies(constraint) {
			s.providable = append(s.providable, option{cuda: recipes.AboutCUDA(version), order: &order})
		}
	}
	if len(s.installed)+len(s.providable) == 0 && s.namedBy != "" {
		return s, fault.Unable("%s asks for CUDA %s, which is not on this machine and cannot be provided", s.namedBy, value).
			Fix("install it from NVIDIA's archive (CUDA 11.8 is also Debian 12's nvidia-cuda-toolkit) and name its folder with -cuda; conda-forge has nvcc for CUDA 12.0 to 13.2 only")
	}
	return s, nil
}

// lockedToolkit returns a provided toolkit with exactly those packages, or the order for one.
func (b *Builder) lockedToolkit(ctx context.Context, packages []toolchain.Package, version toolchain.Version) (toolkitSearch, error) {
	s, order := toolkitSearch{namedBy: "the lock"}, toolchain.ExactOrder(packages)
	for _, candidate := range []toolchain.Order{toolchain.ToolkitOrder(version), order} {
		if prefix, there := b.machine.Provided(candidate); there {
			t, err := b.machine.ToolkitAt(ctx, prefix, s.namedBy)
			if err == nil && slices.Equal(t.Packages(), packages) || candidate.Name() == order.Name() {
				s.installed = []option{installedOption(t)}
				return s, err
			}
		}
	}
	s.providable = []option{{cuda: recipes.AboutCUDA(version), order: &order}}
	return s, nil
}
