package library

import (
	"fmt"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/toolchain"
)

// Verdict is what Judge finds.
type Verdict struct {
	Library  Library
	Problems []Problem
	// Notes tell of what is worth knowing, and is no reason to refuse the library.
	Notes []string
}

// ProblemKind is a sort of problem. The values are those of doctor's findings.
type ProblemKind string

// The sorts of problem.
const (
	CannotLoad     ProblemKind = "library-missing"
	OtherProcessor ProblemKind = "other-processor"
	SystemTooOld   ProblemKind = "system-too-old" // glibc or libstdc++
	LacksFunction  ProblemKind = "nccl-too-old"
	DriverTooOld   ProblemKind = "driver-too-old" // for the CUDA that built the library
	NoCode         ProblemKind = "no-gpu-code"
	BrokenOnGPU    ProblemKind = "broken-on-gpu" // it loads, and is known to fail or to give wrong results on a GPU
	KnownFault     ProblemKind = "known-fault"   // the same, whatever the GPU
	OlderThanTorch ProblemKind = "older-than-torch"
	NoGraphCapture ProblemKind = "no-graph-capture"
	FewKernels     ProblemKind = "few-kernels"
)

// FewKernelsReason is the text of that problem.
const FewKernelsReason = "it was built with few kernels (-only), and the others silently do nothing"

// Problem is one reason why a library cannot serve a host.
type Problem struct {
	Kind ProblemKind
	What string
	GPU  toolchain.GPU // with NoCode and BrokenOnGPU
	// Unsure means that only a run on the GPU can tell.
	Unsure bool
	// With LacksFunction, NeededBy needs Functions, which came with FirstWith if that is known.
	NeededBy  string
	Functions []string
	FirstWith dotted.Version
	// FixedBy is the commit of upstream's that removes a known fault, if there is one.
	FixedBy string
	// Dependency is the library that is too old, with SystemTooOld on this machine.
	Dependency string
}

func (p Problem) String() string {
	switch {
	case p.Kind == NoCode:
		return fmt.Sprintf("it has no code for %s: %s", p.GPU, p.What)
	case p.Unsure:
		return fmt.Sprintf("it may not work on %s: %s", p.GPU, p.What)
	case p.Kind == BrokenOnGPU:
		return fmt.Sprintf("it does not work on %s: %s", p.GPU, p.What)
	case p.Kind == KnownFault:
		return "it has a known fault: " + p.What
	}
	return p.What
}

// remedy says how to ask for a library that does not have the problem.
func (p Problem) remedy() string {
	switch {
	case p.FixedBy != "":
		return "build it with -patch=" + p.FixedBy
	case p.Kind == OtherProcessor:
		return "build one on a machine of this kind; to package this one for other machines, use `export -from`"
	case p.Kind == CannotLoad:
		return "install what it needs"
	case p.Kind == SystemTooOld:
		return "build it on that machine, or with a toolchain that ncclbuild downloads, whose libraries work with glibc 2.28 and later"
	case p.Kind == LacksFunction && p.FirstWith.Known():
		return fmt.Sprintf("use -tag=%s or later, or leave out -tag", p.FirstWith)
	case p.Kind == LacksFunction:
		return "use a release that has it"
	case p.Kind == DriverTooOld:
		return "build with an older toolkit (-cuda), or update the driver"
	case p.Kind == NoCode:
		return fmt.Sprintf("build one that has it, with -arch=%s", p.GPU.Capability)
	case p.Kind == OlderThanTorch:
		return "leave out -tag, so that torch's own release is built"
	case p.Kind == NoGraphCapture:
		return "build with a newer toolkit (-cuda)"
	}
	return "let ncclbuild choose the release and the code: name the GPUs in -arch with no +PTX, and leave out -tag, -lock, -from and -poolfallback"
}

// Serves reports whether there is no problem.
func (v Verdict) Serves() bool { return len(v.Problems) == 0 }

// Reasons lists the problems as sentences. It is never nil.
func (v Verdict) Reasons() []string {
	reasons := []string{}
	for _, p := range v.Problems {
		reasons = append(reasons, p.String())
	}
	return reasons
}

// Why gives all the problems in one sentence.
func (v Verdict) Why() string { return strings.Join(v.Reasons(), "; ") }

// Except returns the verdict without some of its problems.
func (v Verdict) Except(isAccepted func(Problem) bool) Verdict {
	v.Problems = slices.DeleteFunc(slices.Clone(v.Problems), isAccepted)
	return v
}

// Warnings returns a line for each problem, for a command that goes on in spite of them.
func (v Verdict) Warnings() (lines []string) {
	for _, reason := range v.Reasons() {
		lines = append(lines, fmt.Sprintf("warning: %s is not suitable: %s", v.Library.Name(), reason))
	}
	return lines
}

// Consent is what the user has accepted beforehand.
type Consent struct {
	Partial bool // few kernels
	Force   bool // any other problem
}

// Refusal returns the error of a command that is about to do something with the library, or nil if it may go on. Verb
// says what that is, such as "install".
func (v Verdict) Refusal(verb string, given Consent) error {
	others := v.Except(func(p Problem) bool { return p.Kind == FewKernels })
	switch {
	case v.Library.Partial && !given.Partial:
		return artifact.RefusePartial(verb)
	case !others.Serves() && others.Problems[0].Kind == OtherProcessor: // nothing can make it run
		return fault.Unable("%s is not suitable: %s", v.Library.Name(), others.Problems[0]).Fix("%s", others.Problems[0].remedy())
	case others.Serves() || given.Force:
		return nil
	}
	return fault.Unable("%s is not suitable: %s", v.Library.Name(), others.Why()).
		Fix("%s; or add -force to %s it anyway", others.Problems[0].remedy(), verb)
}

// Failure returns the error of a command that checks a library which is in place, or nil if that serves.
func (v Verdict) Failure(remedy string) error {
	if v.Serves() {
		return nil
	}
	return fault.Failed("%s (%s) is not suitable: %s", v.Library.Name(), v.Library.Path, v.Why()).Fix("%s", remedy)
}

// Summary is the verdict on the NCCL that programs load today.
type Summary struct {
	Library string         `json:"library"`
	Version dotted.Version `json:"version"`
	// Serves is set if it has no problem, so that no build is needed. Otherwise Why says what is wrong.
	Serves bool   `json:"serves"`
	Why    string `json:"why,omitempty"`
}

// Summary returns the verdict in short.
func (v Verdict) Summary() *Summary {
	return &Summary{Library: v.Library.Path, Version: v.Library.Version, Serves: v.Serves(), Why: v.Why()}
}

// JudgeFile is Judge for the library at a path. One that cannot be read has that as its problem.
func JudgeFile(machine toolchain.Machine, path string, h Host) Verdict {
	l, err := Read(path, machine.Home)
	if err != nil {
		return Verdict{Library: l, Problems: []Problem{{Kind: CannotLoad, What: fmt.Sprintf("it cannot be loaded: %v", err)}}}
	}
	return Judge(machine.Catalog, l, h)
}
