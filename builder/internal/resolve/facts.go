package resolve

import (
	"maps"
	"slices"

	"ncclbuild/builder/internal/method"
	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Facts is what is known of the machines. It is never changed: each With method returns a copy that knows more.
type Facts struct {
	Platform    string // of the machine that builds, as in linux/amd64
	Destination Destination
	// Undeclared lists what the headers of the machine that builds lack.
	Undeclared []recipes.Declaration
	Torch      *Torch // nil if the environment has none with CUDA

	source      *source.Tree
	unavailable *unavailable
	arrived     []toolchain.Download
	failed      map[string]error // why a download failed, by its provider
	machine     machineFacts
}

func (f Facts) cpu() cpu.Arch { return spec.Settings{Platform: f.Platform}.CPU() }

// Destination is the machines that will use the library.
type Destination struct {
	Hardware  toolchain.Hardware
	Needed    recipes.Requirements
	TorchCUDA recipes.Version
}

// Torch is the PyTorch of the environment.
type Torch struct {
	Version string
	CUDA    recipes.Version
	Code    gencode.List
	Setup   pyenv.TorchSetup
}

// machineFacts are the answers about the toolchains on the machine that builds.
type machineFacts struct {
	toolkits  *Toolkits
	runtimes  map[string]RuntimeAndCompilers // by the path of nvcc
	compilers map[string]Compiler            // by path
	probes    map[probeID]Probe
}

// Toolkits is the answer to NeedToolkits.
type Toolkits struct {
	Installed []toolchain.Toolkit
	Offers    []toolchain.Offer
	Skipped   []string // why an nvcc was passed over

	Compilers      []string                // the path of the one that is named, or of those that belong to no toolkit
	CompilerOffers map[int]toolchain.Offer // by the major version of g++
	LockedCompiler *toolchain.Offer        // if the lock names one that is not here yet
}

// RuntimeAndCompilers is the answer to NeedRuntime.
type RuntimeAndCompilers struct {
	Runtime   toolchain.Runtime
	Compilers []string // in the order in which to try them
	Err       error
}

// Compiler is the answer to NeedCompiler.
type Compiler struct {
	toolchain.Compiler
	Err error
}

// Probe is the answer to NeedProbe.
type Probe struct {
	Toolchain   toolchain.Toolchain
	Fingerprint method.Fingerprint
	Err         error
}

// unavailable is a release whose source cannot be had, when Debian has that of another.
type unavailable struct {
	release, instead recipes.Release
	err              error
}

func with[K comparable, V any](known map[K]V, key K, value V) map[K]V {
	more := map[K]V{}
	maps.Copy(more, known)
	more[key] = value
	return more
}

// WithToolkits adds the toolkits that are installed or can be downloaded.
func (f Facts) WithToolkits(t Toolkits) Facts {
	f.machine.toolkits = &t
	return f
}

// WithRuntime adds what goes with a toolkit.
func (f Facts) WithRuntime(need NeedRuntime, c RuntimeAndCompilers) Facts {
	f.machine.runtimes = with(f.machine.runtimes, need.Toolkit.NVCC, c)
	return f
}

// WithCompiler adds what a compiler is.
func (f Facts) WithCompiler(need NeedCompiler, c Compiler) Facts {
	f.machine.compilers = with(f.machine.compilers, need.Path, c)
	return f
}

// WithProbe adds whether a toolchain works.
func (f Facts) WithProbe(need NeedProbe, p Probe) Facts {
	f.machine.probes = with(f.machine.probes, need.id(), p)
	return f
}

// WithoutProbes forgets the toolchains' hashes, so that their files are looked at again.
func (f Facts) WithoutProbes() Facts {
	f.machine.probes = nil
	return f
}

// WithDownload records that a download has arrived. All that was known of the machine's toolchains is out of date.
func (f Facts) WithDownload(need NeedDownload) Facts {
	f.arrived = append(slices.Clone(f.arrived), need.Download)
	f.machine = machineFacts{}
	return f
}

// WithFailedDownload records that a provider cannot serve this machine.
func (f Facts) WithFailedDownload(need NeedDownload, err error) Facts {
	f.failed = with(f.failed, need.Download.From(), err)
	return f
}

// WithSource adds a source that has been read.
func (f Facts) WithSource(tree source.Tree) Facts {
	f.source = &tree
	return f
}

// WithUnavailableSource records that a source could not be had, and which one Debian has instead.
func (f Facts) WithUnavailableSource(need NeedSource, instead recipes.Release, err error) Facts {
	f.unavailable = &unavailable{need.Release, instead, err}
	return f
}

// Source returns the source that has been read, or nil.
func (f Facts) Source() *source.Tree { return f.source }
