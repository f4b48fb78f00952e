package resolve

import (
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/library"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Assumed is the reason for the targets when there is no GPU and none is named.
const Assumed = "assumed, as no GPU was found"

const assumedCapability gencode.Capability = 80

// targets is the GPU code to build, before it is fitted to a toolkit.
type targets struct {
	gencode.Request
	forOwnGPUs bool // the code is for the destination's GPUs, so its driver must suffice
	why        string
	notes      Notes
}

func chooseTargets(request Request, hardware toolchain.Hardware, catalog recipes.Catalog) (targets, error) {
	t := targets{Request: request.Targets}
	named, gpus := request.TargetsBy != "", hardware.Capabilities()
	const remedy = "name the GPUs that will use the library, as in -arch=v100 or -arch=8.0"
	switch unknown := slices.IndexFunc(hardware.GPUs, func(gpu toolchain.GPU) bool { return gpu.Capability == 0 }); {
	case named && !t.Native:
		t.forOwnGPUs = AreFor(t.Codes, gpus) || len(gpus) > 0 && request.TargetsAreAnotherTools()
		t.why = "as " + request.TargetsBy + " asks"
	case unknown >= 0:
		return t, fault.Unable("the capability of %s is unknown, so ncclbuild cannot tell what to build for it", hardware.GPUs[unknown].Name).Fix(remedy)
	case len(gpus) > 0:
		t.Codes = slices.Concat(t.Codes, gencode.ForGPUs(gpus...)).Sorted()
		t.forOwnGPUs = true
		t.why = "for " + toolchain.DescribeGPUs(hardware.GPUs)
		t.notes.add(hardware.Notes...)
	case named || request.NoGuess:
		return t, fault.Unable("no GPU was recognised, so ncclbuild cannot tell what to build for (%s)", strings.Join(hardware.Notes, "; ")).Fix(remedy)
	default:
		t.Codes, t.why = gencode.ForGPUs(assumedCapability), Assumed
		t.notes.add("WARNING: no GPU was found and no -arch was given: ASSUMING an A100 (sm_80). " +
			"This build will stay in the cache. To install or export one, name your GPU with -arch, as in -arch=v100")
	}
	if t.forOwnGPUs {
		for _, f := range hardware.Faults {
			t.notes.addf("warning: %s", f)
		}
	}
	if err := t.checkVariable(request, hardware, catalog); err != nil {
		return t, err
	}
	return t.keeping(request.Kept, named), nil
}

// AreFor reports whether some code is for nothing but GPUs of those capabilities.
func AreFor(code gencode.List, gpus []gencode.Capability) bool {
	return len(gpus) > 0 && !slices.ContainsFunc(code, func(c gencode.Code) bool { return !slices.ContainsFunc(gpus, c.RunsOn) })
}

// checkVariable refuses the targets of another tool's variable if no release would work with them on the GPUs at hand.
func (t targets) checkVariable(request Request, hardware toolchain.Hardware, catalog recipes.Catalog) error {
	if !request.TargetsAreAnotherTools() || !t.forOwnGPUs || t.Span != "" || request.Force {
		return nil
	}
	verdict := library.Judge(catalog, library.Library{Code: t.Codes}, library.HostOf(hardware))
	if verdict = verdict.Except(func(p library.Problem) bool { return p.GPU.Capability == 0 }); verdict.Serves() {
		return nil
	}
	return fault.Unable("the variable %s asks for a library that is not suitable for this machine: %s", request.TargetsBy, verdict.Why()).
		Fix("add -arch=native to build for this machine, or name another machine's GPUs with -arch")
}

// keeping adds the code of an earlier install.
func (t targets) keeping(kept gencode.List, named bool) targets {
	t.Exact = slices.Concat(t.Exact, kept)
	more := slices.DeleteFunc(slices.Clone(kept), func(c gencode.Code) bool { return slices.Contains(t.Codes, c) })
	if len(more) == 0 {
		return t
	}
	t.Codes = slices.Concat(t.Codes, more).Sorted()
	if !named { // so that every machine that shares the install comes to the same key
		machineCode := slices.DeleteFunc(slices.Clone(t.Codes), func(c gencode.Code) bool { return c.PTX })
		t.Codes = slices.Concat(machineCode, gencode.ForGPUs(machineCode.Capabilities()...)).Sorted()
	}
	t.why += ", and " + more.Names() + " of the earlier install"
	t.notes.addf("keeping the code for %s of the earlier install, as other machines may use it; -arch=native drops it", more.Names())
	return t
}
