package builder

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// archVariables are the conventional variables that name targets, in the order in which they count.
var archVariables = []struct {
	name    string
	dialect gencode.Dialect
}{{"NVCC_GENCODE", gencode.Flags}, {"TORCH_CUDA_ARCH_LIST", gencode.Torch}, {"CUDAARCHS", gencode.CMake}}

// Assumed is the reason for the targets of a plan when there is no GPU and none is named.
const Assumed = "assumed, as no GPU was found"

const assumedCapability gencode.Capability = 80

func (b *Builder) readTargets(ctx context.Context, p *Plan) (err error) {
	value, from, dialect := p.request.Arch, "-arch", gencode.Usual
	for _, v := range archVariables {
		if set := b.machine.Env.Get(v.name); value == "" && text.Value(set) != "" && p.request.For == nil {
			value, from, dialect = set, v.name, v.dialect
		}
	}
	p.targets = gencode.Request{Native: true}
	if value != "" {
		if p.targets, err = gencode.Parse(value, dialect); err != nil {
			return fmt.Errorf("%s: %w", from, err)
		}
		if p.lock != nil {
			from = "the lock"
		}
		p.Why.Targets = "as " + from + " asks"
	}
	hardware := p.destination.Hardware
	gpus := hardware.Capabilities()
	switch {
	case !p.targets.Native:
		p.forOwnGPUs = len(gpus) > 0 && !slices.ContainsFunc(p.targets.Codes, func(c gencode.Code) bool { return !slices.ContainsFunc(gpus, c.RunsOn) })
	case len(gpus) > 0:
		p.targets.Codes, p.forOwnGPUs = append(p.targets.Codes, gencode.ForGPUs(gpus...)...).Sorted(), true
		p.Why.Targets = "for " + toolchain.DescribeGPUs(hardware.GPUs)
		for _, note := range hardware.Notes {
			p.note("%s", note)
		}
	case value != "" || p.request.NoGuess || len(hardware.GPUs) > 0:
		return fault.Unable("no GPU was recognised, and the target will not be guessed (%s)", strings.Join(hardware.Notes, "; ")).
			Fix("name the GPUs that will use the library, as in -arch=v100 or -arch=8.0")
	default:
		p.targets.Codes, p.Why.Targets = gencode.ForGPUs(assumedCapability), Assumed
		p.note("WARNING: no GPU was found and no -arch was given: ASSUMING sm_80 with PTX (A100). The library will not run on older GPUs; name yours with -arch")
	}
	return ctx.Err()
}

// Gencode returns the value of NVCC_GENCODE for a request, and notes on it. When the request's CUDA is a version,
// or when the machine has no toolkit for the targets, it goes by what is known of CUDA's versions.
func (b *Builder) Gencode(ctx context.Context, request Request) (gencode.List, []string, error) {
	p := &Plan{request: request}
	if targets, err := gencode.Parse(request.Arch, gencode.Usual); err != nil || targets.Native {
		p.destination.Hardware = b.Hardware(ctx)
	}
	if err := b.readTargets(ctx, p); err != nil {
		return nil, nil, err
	}
	var options []option
	if constraint, isVersion := toolchain.ParseCUDAVersion(request.CUDA); isVersion {
		for _, c := range slices.Backward(recipes.CUDAs()) {
			if c.Version.Satisfies(constraint) {
				options = append(options, option{cuda: c})
			}
		}
		if options == nil {
			return nil, nil, fault.Usage("CUDA %s is not a known version", request.CUDA).Fix("give a version from %s on, or the folder of a toolkit", recipes.CUDAs()[0].Version)
		}
	} else {
		search, err := b.findToolkits(ctx, p)
		if err != nil {
			return nil, nil, err
		}
		options = search.installed
		if search.namedBy == "" {
			for _, c := range slices.Backward(recipes.CUDAs()) {
				options = append(options, option{cuda: c})
			}
		}
	}
	var refusal error
	var best gencode.List
	var bestNotes []string
	for _, o := range options {
		list, notes, err := p.targets.Fit(o.cuda.Abilities)
		if err != nil && refusal == nil {
			refusal = fault.Unable("%s %w", o, err).Fix("%s", p.whatWouldWork())
		}
		// As in a plan, an installed toolkit that knows every target beats one that does not.
		if err == nil && (best == nil || len(bestNotes) > 0 && len(notes) == 0 && o.toolkit != nil) {
			best, bestNotes = list, notes
		}
	}
	if best == nil {
		return nil, nil, refusal
	}
	return best, append(p.Notes, bestNotes...), nil
}
