package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

type detected struct {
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

func (s *session) detect(ctx context.Context) (output, error) {
	m := s.machine
	d := detected{Installer: m.Installer(), Jobs: m.Jobs(), Compilers: []toolchain.Compiler{}}
	var hardware toolchain.Hardware
	var asking sync.WaitGroup
	asking.Go(func() { hardware = m.Hardware(ctx) })
	python, err := pyenv.Find(ctx, s.text(optPython), m.Env)
	if err != nil {
		return nil, err
	}
	var prefixes []string
	if d.Python = python; python != nil {
		prefixes, d.Torch = []string{python.Prefix}, python.Torch()
	}
	d.Toolkits, d.Notes = m.Toolkits(ctx, prefixes...)
	if path := s.text(optCUDA); path != "" && (files.Exists(path) || !isVersion(path)) {
		named, err := m.ToolkitAt(ctx, path, "-cuda")
		if err != nil {
			return nil, err
		}
		others := slices.DeleteFunc(d.Toolkits, func(t toolchain.Toolkit) bool { return t.Root == named.Root })
		d.Toolkits = slices.Insert(others, 0, named)
	}
	paths := m.CompilerPaths(d.Toolkits...)
	if name := s.text(optCXX); name != "" {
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
	d.GPUs, d.Driver = orEmpty(slices.Concat(hardware.GPUs, hardware.Hidden)), hardware.Driver
	d.Toolkits = orEmpty(d.Toolkits)
	d.Notes = orEmpty(append(hardware.Notes, d.Notes...))
	return d, ctx.Err()
}

func isVersion(value string) bool {
	_, is := toolchain.ParseCUDAVersion(value)
	return is
}

func (d detected) writeText(w io.Writer) {
	writeRows(w, "GPUs", "none found", each(d.GPUs, func(g toolchain.GPU) string {
		return fmt.Sprintf("%s, compute capability %s (%s)", g.Name, cmp.Or(g.Capability.String(), "unknown"), g.FoundBy)
	})...)
	writeRows(w, "driver", "none found", d.Driver.String())
	writeRows(w, "toolkits", "none found on PATH, in the Python environment, in /usr/local or /opt", each(d.Toolkits, func(t toolchain.Toolkit) string {
		return fmt.Sprintf("%s, found through %s", t, t.FoundBy)
	})...)
	writeRows(w, "compilers", "none found", each(d.Compilers, toolchain.Compiler.String)...)
	if d.Python == nil {
		writeRows(w, "python", "no environment is active; activate one, or name it with -python")
	} else {
		writeRows(w, "python", "", fmt.Sprintf("%s, found through %s", d.Python.Python, d.Python.FoundBy))
	}
	if d.Torch != nil {
		writeRows(w, "torch", "", d.Torch.String())
	}
	writeRows(w, "installer", "no micromamba, mamba or conda; one is needed only to download a compiler", d.Installer)
	writeRows(w, "jobs", "", counted(d.Jobs, "compile", "compiles")+" at a time")
	writeRows(w, "notes", "", d.Notes...)
}
