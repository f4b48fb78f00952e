package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/builder/internal/method"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// chooseCompiler completes an installed toolkit with its runtime and the first host compiler that passes the probe.
func (r resolver) chooseCompiler(a assessment, installed []toolchain.Toolkit) (Choices, error) {
	found, err := lookUp(r.facts.machine.runtimes, a.toolkit.NVCC, NeedRuntime{*a.toolkit, installed})
	if err := cmp.Or(err, found.Err); err != nil {
		return Choices{}, err
	}
	var failures []string
	var whyNotFirst string
	for _, path := range found.Compilers {
		probe, err := r.tryCompiler(a, found.Runtime, path)
		if err == nil {
			notes := r.toolchainNotes(probe.Toolchain, whyNotFirst)
			return Choices{Toolchain: probe.Toolchain, Fingerprint: probe.Fingerprint, Notes: notes}, nil
		}
		_, isMissing := errors.AsType[missing](err)
		_, isAboutTheMachine := errors.AsType[*fault.Error](err)
		if isMissing || isAboutTheMachine {
			return Choices{}, err
		}
		failures = append(failures, err.Error())
		whyNotFirst = cmp.Or(whyNotFirst, briefReason(a.cuda, probe, err))
	}
	a.hasSystemHeaders = found.Runtime.Headers == "/usr/include"
	download, err := r.downloadCompiler(a, failures)
	var notes Notes
	if err == nil && len(failures) > 0 && r.request.Lock == nil {
		notes.addf("no installed compiler works with CUDA %s, so one will be downloaded: %s", a.cuda.Version, whyNotFirst)
	}
	return Choices{Downloads: download, Notes: notes}, err
}

// briefReason says why a compiler was not used. It leaves out the compiler's own error, which would make a note about
// a success look like a failure.
func briefReason(cuda recipes.CUDA, probe Probe, err error) string {
	switch compiler := probe.Toolchain.Compiler; {
	case probe.Err == nil:
		return err.Error()
	case compiler.Family == toolchain.GCC && compiler.Version.Major() > cuda.MaxGCC:
		return fmt.Sprintf("%s is too new for CUDA %s", compiler, cuda.Version)
	default:
		return fmt.Sprintf("%s does not work with CUDA %s", compiler, cuda.Version)
	}
}

// noCompiler is the error of a toolkit with which no host compiler works.
type noCompiler struct{ toolkit, cause string }

func (e noCompiler) brief() string { return e.toolkit + " has no working host compiler" }

func (e noCompiler) Error() string { return e.brief() + ": " + e.cause }

// foreseeCompiler returns the compiler that a toolkit which is still to be downloaded will need too, if any. There is no
// probe without the toolkit, so it goes by the compilers' versions. No toolkit is downloaded for a named compiler that
// is too new for it.
func (r resolver) foreseeCompiler(a assessment) ([]toolchain.Download, error) {
	paths, isNamed := r.facts.machine.toolkits.Compilers, r.request.CXX.By != ""
	if isNamed && len(paths) == 0 || !isNamed && a.offer.HasCompiler() {
		return nil, nil
	}
	var failures []string
	for _, path := range paths {
		read, err := lookUp(r.facts.machine.compilers, path, NeedCompiler{path})
		if err != nil {
			return nil, err
		}
		err = cmp.Or(read.Err, r.checkCompiler(a, read.Compiler))
		if err == nil && read.Family == toolchain.GCC && read.Version.Major() > a.cuda.MaxGCC {
			err = fmt.Errorf("%s is too new for CUDA %s", read.Compiler, a.cuda.Version)
		}
		if err == nil {
			return nil, nil
		}
		failures = append(failures, err.Error())
	}
	return r.downloadCompiler(a, failures)
}

// compilerOffer returns the compiler that could still be downloaded for a toolkit, or nil.
func (r resolver) compilerOffer(a assessment) *toolchain.Offer {
	found := r.facts.machine.toolkits
	offer, isOffered := found.CompilerOffers[toolchain.CompilerFor(a.cuda)]
	switch {
	case r.request.CXX.By != "":
		return nil // a choice of the user's is never replaced
	case r.request.Lock != nil:
		return found.LockedCompiler
	case !isOffered, a.hasSystemHeaders: // with that folder it would get the system's glibc in place of its own
		return nil
	}
	return &offer
}

// downloadCompiler returns the compiler to download when those at hand have failed, or else says what to install.
func (r resolver) downloadCompiler(a assessment, failures []string) ([]toolchain.Download, error) {
	cause := cmp.Or(strings.Join(failures, "; "), "there is no C++ compiler")
	remedy := fmt.Sprintf("install g++ %d or older (`apt install g++-%[1]d`, or conda-forge's gxx_linux-64=%[1]d), "+
		"and name it with -cxx if it is not on PATH", a.cuda.MaxGCC)
	switch offer, lock := r.compilerOffer(a), r.request.Lock; {
	case offer != nil:
		err := r.cannotDownload("g++", *offer, remedy)
		if err == nil {
			return []toolchain.Download{offer.Download}, nil
		}
		cause, remedy = cause+"; and "+err.Error(), fault.FixOf(err)
	case r.request.CXX.By != "":
		remedy = fmt.Sprintf("leave out %s so that ncclbuild looks for a compiler that works, or %s", r.request.CXX.By, remedy)
	case a.hasSystemHeaders && lock == nil:
		remedy = fmt.Sprintf("install the system's g++ %d or older (`apt install g++-%[1]d`), since a downloaded one cannot serve a toolkit in /usr", a.cuda.MaxGCC)
	case lock != nil:
		remedy = fmt.Sprintf("install %s, or write the lock again on this machine", lock.Spec.Settings().Toolchain.Compiler)
	}
	return nil, fault.Unable("%w", noCompiler{a.String(), cause}).Fix("%s", remedy)
}

// mustShareCompiler reports whether other machines will get the toolkit from the store, and can get a compiler that way too.
func (r resolver) mustShareCompiler(a assessment) bool {
	if !r.request.ForOthers || r.request.Lock != nil || r.request.CXX.By != "" || a.toolkit != nil && !a.toolkit.Provided {
		return false
	}
	offer := r.compilerOffer(a)
	return offer == nil || r.cannotDownload("g++", *offer, "") == nil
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
	// Whether the speed-ups are on is decided later, and has no bearing on how a toolchain is tried.
	need := NeedProbe{Toolkit: *a.toolkit, Runtime: runtime, Compiler: compiler, Target: a.targets[max(slices.IndexFunc(a.targets, isMachineCode), 0)]}
	need.Standard = method.Standard(a.release.Version, a.cuda.Version, compiler)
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
			return fmt.Errorf("%s is not the compiler that the lock names, %s", compiler, locked)
		}
	}
	if compiler.Prefix == "" && r.mustShareCompiler(a) {
		return fmt.Errorf("%s belongs to this machine and cannot be shared with others", compiler)
	}
	setup := a.setup()
	_, faultyAnyway := r.catalog.Obstacle(a.release, setup, recipes.Avoid, recipes.Fails)
	if faultyAnyway || compiler.Family != toolchain.GCC || r.request.Force || r.request.Lock != nil {
		return nil
	}
	setup.GCC = compiler.Version
	if f, faulty := r.catalog.Obstacle(a.release, setup, recipes.Avoid, recipes.Fails); faulty {
		return fmt.Errorf("%s cannot be used for NCCL %s: %s", compiler, a.release.Name(), f.What)
	}
	return nil
}

func (r resolver) toolchainNotes(chain toolchain.Toolchain, whyNotFirst string) (notes Notes) {
	if whyNotFirst != "" && r.request.Lock == nil {
		notes.addf("using %s, because %s", chain.Compiler, whyNotFirst)
	}
	if !chain.Runtime.Static {
		notes.addf("CUDA %s has no libcudart_static.a on this machine, so NCCL is linked with the shared %s, and a copy of that is installed with it",
			chain.Toolkit.Version, chain.Runtime.Path)
	}
	return notes
}
