package builder

import (
	"context"
	"fmt"
	"os"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// tryToolkit completes a toolkit with its runtime and a host compiler that passes the probe, and puts them in the plan.
func (b *Builder) tryToolkit(ctx context.Context, p *Plan, o option, others []toolchain.Toolkit) error {
	m, t := b.machine, *o.toolkit
	runtime, err := m.Runtime(t, others)
	if err != nil {
		return err
	}
	paths, namedBy, err := b.compilersFor(p, t)
	if err != nil {
		return err
	}
	var failures []string
	for _, path := range paths {
		compiler, err := m.ReadCompiler(ctx, path)
		if err == nil && p.lock != nil && namedBy == "" && compiler.Name() != p.lock.Inputs.Get(artifact.CXX) {
			err = fmt.Errorf("%s is not the lock's %s", compiler, p.lock.Inputs.Get(artifact.CXX))
		}
		if err == nil {
			err = b.tryCompiler(ctx, p, o, m.Join(ctx, t, runtime, compiler))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			p.NVCC, p.CXX, p.Cudart = t.NVCC, path, runtime
			if len(failures) > 0 && p.lock == nil {
				p.note("using %s, since %s", compiler, failures[0])
			}
			if !runtime.Static {
				p.note("CUDA %s has no libcudart_static.a on this machine: linking the shared %s, a copy of which goes with the library", t.Version, runtime.Path)
			}
			return nil
		}
		if _, local := err.(*fault.Error); local {
			return err // about the machine, not about this compiler
		}
		failures = append(failures, err.Error())
	}
	remedy := fmt.Sprintf("install g++ %d or older (`apt install g++-%[1]d`, or conda-forge's gxx_linux-64=%[1]d), and name it with -cxx if it is not on PATH", o.cuda.MaxGCC)
	switch {
	case namedBy != "":
		remedy = fmt.Sprintf("leave out %s to have a working compiler found, or %s", namedBy, remedy)
	case p.lock != nil:
		remedy = fmt.Sprintf("install %s, or write the lock again on this machine", p.lock.Inputs.Get(artifact.CXX))
	case failures == nil:
		failures = []string{"there is no C++ compiler"}
	}
	return fault.Unable("%s has no working host compiler: %s", t, strings.Join(failures, "; ")).Fix("%s", remedy)
}

func (b *Builder) compilersFor(p *Plan, t toolchain.Toolkit) (paths []string, namedBy string, err error) {
	name, namedBy := p.request.CXX, "-cxx"
	for _, variable := range toolchain.CXXVariables {
		if name == "" && p.lock == nil {
			name, namedBy = b.machine.Env.Get(variable), variable
		}
	}
	if name == "" {
		return b.machine.CompilerPaths(t), "", nil
	}
	path, err := b.machine.FindCompiler(name, namedBy)
	return []string{path}, namedBy, err
}

func (b *Builder) tryCompiler(ctx context.Context, p *Plan, o option, chain toolchain.Toolchain) error {
	setup := recipes.Setup{CUDA: o.cuda.Version, Targets: o.list}
	_, faultyAnyway := o.release.Obstacle(setup, recipes.Avoid)
	if setup.GCC = chain.Compiler.Version; chain.Compiler.Family == toolchain.GCC && !faultyAnyway && !p.request.Force {
		if f, faulty := o.release.Obstacle(setup, recipes.Avoid); faulty {
			return fmt.Errorf("%s is unfit for NCCL %s: %s", chain.Compiler, o.release.Name(), f.What)
		}
	}
	fingerprint, err := b.machine.Fingerprint(ctx, chain)
	if err != nil {
		return err
	}
	standard, replaced := o.release.Standard(o.cuda.Version), ""
	if standard == "c++11" && chain.Compiler.Family == toolchain.GCC && chain.Compiler.Version.Major() >= 14 {
		standard, replaced = "c++14", "c++14" // nvcc cannot parse GCC 14's <type_traits> as C++11
	}
	question := []string{"probe", fmt.Sprint(fingerprint.Parts), standard, o.list[0].Name()}
	if b.machine.Home.Recall(question...) == "" {
		dir, err := b.lease.Scratch(ctx)
		if err != nil {
			return fault.Failed("cannot make a folder to work in: %w", err).Fix("%s", fault.FixOf(err))
		}
		defer os.RemoveAll(dir)
		if err := b.machine.Probe(ctx, chain, o.list[0], standard, dir); err != nil {
			return fmt.Errorf("%s fails the probe: %s", chain.Compiler, strings.ReplaceAll(err.Error(), dir+"/home", chain.Toolkit.Root))
		}
		b.machine.Home.Remember("passes", question...)
	}
	p.chain, p.fingerprint, p.standard = chain, fingerprint, replaced
	return nil
}
