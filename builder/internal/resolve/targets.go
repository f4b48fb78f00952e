package resolve

import (
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/fault"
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

func chooseTargets(request Request, hardware toolchain.Hardware) (targets, error) {
	t := targets{Request: request.Targets}
	named, gpus := request.TargetsBy != "", hardware.Capabilities()
	switch {
	case named && !t.Native:
		isForeign := func(c gencode.Code) bool { return !slices.ContainsFunc(gpus, c.RunsOn) }
		t.forOwnGPUs = len(gpus) > 0 && !slices.ContainsFunc(t.Codes, isForeign)
		t.why = "as " + request.TargetsBy + " asks"
	case len(gpus) > 0:
		t.Codes = slices.Concat(t.Codes, gencode.ForGPUs(gpus...)).Sorted()
		t.forOwnGPUs = true
		t.why = "for " + toolchain.DescribeGPUs(hardware.GPUs)
		t.notes.add(hardware.Notes...)
	case named || request.NoGuess || len(hardware.GPUs) > 0:
		return t, fault.Unable("no GPU was recognised, so ncclbuild cannot tell what to build for (%s)", strings.Join(hardware.Notes, "; ")).
			Fix("name the GPUs that will use the library, as in -arch=v100 or -arch=8.0")
	default:
		t.Codes, t.why = gencode.ForGPUs(assumedCapability), Assumed
		t.notes.add("WARNING: no GPU was found and no -arch was given: ASSUMING sm_80 with PTX (A100). " +
			"The library will not work on older GPUs, or on Hopper (H100) and later. Name your GPU with -arch, as in -arch=v100")
	}
	return t, nil
}
