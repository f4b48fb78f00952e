package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// chooseCompiler completes an installed toolkit with its runtime and the first host compiler that passes the probe.
func (r resolver) chooseCompiler(a assessment, installed []toolchain.Toolkit) (Choices, error) {
	companions, err := lookUp(r.facts.machine.companions, a.toolkit.NVCC, NeedCompanions{*a.toolkit, installed})
	if err := cmp.Or(err, companions.Err); err != nil {
		return Choices{}, err
	}
	var failures []string
	for _, path := range companions.Compilers {
		probe, err := r.tryCompiler(a, companions.Runtime, path)
		if err == nil {
			notes := r.toolchainNotes(probe.Toolchain, failures)
			return Choices{Toolchain: probe.Toolchain, Fingerprint: probe.Fingerprint, Notes: notes}, nil
		}
		_, isMissing := errors.AsType[missing](err)
		_, isAboutTheMachine := errors.AsType[*fault.Error](err)
		if isMissing || isAboutTheMachine {
			return Choices{}, err
		}
		failures = append(failures, err.Error())
	}
	return Choices{}, r.noCompiler(a, failures)
}

func (r resolver) tryCompiler(a assessment, runtime toolchain.Runtime, path string) (Probe, error) {
	read, err := lookUp(r.facts.machine.compilers, path, NeedCompiler{path})
	if err := cmp.Or(err, read.Err); err != nil {
		return Probe{}, err
	}
	compiler := read.Compiler
	if err := r.checkCompiler(a, compiler); err != nil {
		return Probe{}, err
	}
	need := NeedProbe{Method: r.method(), Toolkit: *a.toolkit, Runtime: runtime, Compiler: compiler, Target: a.targets[0]}
	need.Standard = need.Method.Standard(a.release.Version, a.cuda.Version, compiler)
	if need.Standard == "" {
		need.Standard = r.catalog.Standard(a.release, a.cuda.Version)
	}
	probe, err := lookUp(r.facts.machine.probes, need.id(), need)
	return probe, cmp.Or(err, probe.Err)
}

// checkCompiler refuses a compiler that the lock or the catalog rules out.
func (r resolver) checkCompiler(a assessment, compiler toolchain.Compiler) error {
	if lock := r.request.Lock; lock != nil && r.request.CXX.By == "" {
		if locked := lock.Spec.Settings().Toolchain.Compiler; compiler.Name() != locked {
			return fmt.Errorf("%s is not the lock's %s", compiler, locked)
		}
	}
	setup := a.setup()
	_, faultyAnyway := r.catalog.Obstacle(a.release, setup, recipes.Avoid)
	if faultyAnyway || compiler.Family != toolchain.GCC || r.request.Force {
		return nil
	}
	setup.GCC = compiler.Version
	if f, faulty := r.catalog.Obstacle(a.release, setup, recipes.Avoid); faulty {
		return fmt.Errorf("%s is unfit for NCCL %s: %s", compiler, a.release.Name(), f.What)
	}
	return nil
}

func (r resolver) toolchainNotes(chain toolchain.Toolchain, failures []string) (notes Notes) {
	if len(failures) > 0 && r.request.Lock == nil {
		notes.addf("using %s, since %s", chain.Compiler, failures[0])
	}
	if !chain.Runtime.Static {
		notes.addf("CUDA %s has no libcudart_static.a on this machine: linking the shared %s, a copy of which goes with the library",
			chain.Toolkit.Version, chain.Runtime.Path)
	}
	return notes
}

func (r resolver) noCompiler(a assessment, failures []string) error {
	remedy := fmt.Sprintf("install g++ %d or older (`apt install g++-%[1]d`, or conda-forge's gxx_linux-64=%[1]d), "+
		"and name it with -cxx if it is not on PATH", a.cuda.MaxGCC)
	switch lock := r.request.Lock; {
	case r.request.CXX.By != "":
		remedy = fmt.Sprintf("leave out %s to have a working compiler found, or %s", r.request.CXX.By, remedy)
	case lock != nil:
		remedy = fmt.Sprintf("install %s, or write the lock again on this machine", lock.Spec.Settings().Toolchain.Compiler)
	}
	cause := cmp.Or(strings.Join(failures, "; "), "there is no C++ compiler")
	return fault.Unable("%s has no working host compiler: %s", a.toolkit, cause).Fix("%s", remedy)
}
