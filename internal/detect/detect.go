// Package detect lists all that a build would find on a machine.
package detect

import (
	"context"
	"slices"
	"sync"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

// Report is what a machine has.
type Report struct {
	GPUs      []toolchain.GPU      `json:"gpus"`
	Driver    toolchain.Version    `json:"driver"`
	Toolkits  []toolchain.Toolkit  `json:"toolkits"`
	Compilers []toolchain.Compiler `json:"compilers"`
	Python    *pyenv.Env           `json:"python"`
	Torch     *pyenv.Torch         `json:"torch"`
	Installer string               `json:"installer"`
	Jobs      int                  `json:"jobs"`
	Notes     []string             `json:"notes"`
}

// Named is a Python environment, a toolkit and a compiler to look at besides the usual ones. Each may be empty.
type Named struct{ Python, CUDA, CXX string }

// Survey looks at a machine. The named toolkit and compiler come first in their lists.
func Survey(ctx context.Context, m toolchain.Machine, also Named) (*Report, error) {
	d := &Report{Installer: m.Installer(), Jobs: m.Jobs(), Compilers: []toolchain.Compiler{}}
	var hardware toolchain.Hardware
	var asking sync.WaitGroup
	asking.Go(func() { hardware = m.Hardware(ctx) })
	python, err := pyenv.Find(ctx, also.Python, m.Env)
	if err != nil {
		return nil, err
	}
	var prefixes []string
	if d.Python = python; python != nil {
		prefixes, d.Torch = []string{python.Prefix}, python.Torch()
	}
	d.Toolkits, d.Notes = m.Toolkits(ctx, prefixes...)
	if path := also.CUDA; path != "" && (files.Exists(path) || !isVersion(path)) {
		named, err := m.ToolkitAt(ctx, path, "-cuda")
		if err != nil {
			return nil, err
		}
		others := slices.DeleteFunc(d.Toolkits, func(t toolchain.Toolkit) bool { return t.Root == named.Root })
		d.Toolkits = slices.Insert(others, 0, named)
	}
	paths := m.CompilerPaths(d.Toolkits...)
	if name := also.CXX; name != "" {
		named, err := m.FindCompiler(name, "-cxx")
		if err != nil {
			return nil, err
		}
		paths = append([]string{named}, slices.DeleteFunc(paths, func(p string) bool { return p == named })...)
	}
	for _, path := range paths {
		if compiler, err := m.ReadCompiler(ctx, path); err != nil {
			d.Notes = append(d.Notes, err.Error())
		} else {
			d.Compilers = append(d.Compilers, compiler)
		}
	}
	asking.Wait()
	d.GPUs, d.Driver = append([]toolchain.GPU{}, slices.Concat(hardware.GPUs, hardware.Hidden)...), hardware.Driver
	d.Toolkits = append([]toolchain.Toolkit{}, d.Toolkits...)
	notes := []string{}
	for _, f := range hardware.Faults {
		notes = append(notes, "warning: "+f.String())
	}
	d.Notes = append(append(notes, hardware.Notes...), d.Notes...)
	return d, ctx.Err()
}

func isVersion(value string) bool {
	_, is := toolchain.ParseCUDAVersion(value)
	return is
}
