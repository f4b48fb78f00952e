package builder

import (
	"cmp"
	"context"
	"slices"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/gencode"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Plan is a report of what would be built, and why. Changing its fields changes no build.
type Plan struct {
	// Key is nil while a toolchain is still to be downloaded, or a source that is not pinned is still to be fetched.
	Key     *recipes.Digest   `json:"key"`
	Tag     string            `json:"tag"`
	Version recipes.Version   `json:"version"`
	Pinned  bool              `json:"pinned"`
	Source  string            `json:"source"`
	Gencode gencode.List      `json:"gencode"`
	CUDA    toolchain.Version `json:"cuda"`
	NVCC    string            `json:"nvcc"`
	CXX     string            `json:"cxx"`
	Cudart  toolchain.Runtime `json:"cudart"`
	Only    string            `json:"only,omitempty"`
	Make    []string          `json:"make,omitempty"` // NCCL's own options, as in TRACE=1
	Fast    bool              `json:"fast"`
	Jobs    int               `json:"jobs"`
	Why     Reasons           `json:"why"`
	Notes   []string          `json:"notes"`
	KeyText string            `json:"key_text,omitempty"`

	// WhyNotFast says why the speed-ups are off.
	WhyNotFast string `json:"why_not_fast,omitempty"`
	// PoolFallback is set if the fallback for GPUs without memory pools is linked in.
	PoolFallback bool `json:"pool_fallback"`

	// These say what the plan will cost. Only Builder.Plan fills them in.
	Artifact  Whereabouts `json:"artifact"`
	Downloads []Download  `json:"downloads"`
	Existing  *Existing   `json:"existing"` // nil if there is no NCCL that counts

	from *resolution // for BuildPlan
}

// Reasons says how each choice of a plan was made.
type Reasons struct {
	Release string `json:"release"`
	Targets string `json:"targets"`
	Toolkit string `json:"toolkit"`
}

// Assumed is the reason for the targets of a plan when there is no GPU and none is named.
const Assumed = resolve.Assumed

// Plan works out what a request would build, and tries the toolchain. It downloads nothing.
func (b *Builder) Plan(ctx context.Context, request Request) (*Plan, error) {
	r, err := b.resolve(ctx, request, untilChoices)
	if err != nil {
		return nil, err
	}
	if r, err = b.advance(ctx, b.withSourceAtHand(ctx, r), untilChoices); err != nil {
		return nil, err
	}
	if err := b.checkAgainstSource(ctx, r); err != nil {
		return nil, err
	}
	p := b.describe(r)
	b.addCost(ctx, p, r)
	return p, ctx.Err()
}

// Library describes the library that the plan would give.
func (p *Plan) Library() recipes.Library {
	return recipes.Library{Version: p.Version, CUDA: p.CUDA, Code: p.Gencode, PoolFallback: p.PoolFallback}
}

// describe reports a resolution whose choices are made.
func (b *Builder) describe(r resolution) *Plan {
	c := r.Choices
	p := &Plan{
		Tag:     c.Release.Name(),
		Version: c.Release.Version,
		Pinned:  c.Release.Pinned(),
		Source:  c.Origin.String(),
		Gencode: slices.Clone(c.Targets),
		CUDA:    c.CUDA,
		NVCC:    c.Toolchain.Toolkit.NVCC,
		CXX:     c.Toolchain.Compiler.Path,
		Cudart:  c.Toolchain.Runtime,
		Only:    r.Only,
		Fast:    c.Fast,
		Jobs:    b.jobs(r.task),
		Why:     Reasons(c.Why),
		Notes:   append([]string{}, c.Notes...),

		WhyNotFast:   c.WhyNotFast,
		PoolFallback: c.PoolFallback,
		from:         &r,
	}
	for _, o := range r.Make {
		p.Make = append(p.Make, o.String())
	}
	if r.Spec != nil {
		p.Key, p.KeyText = new(r.Spec.Key()), r.Spec.Text()
	}
	return p
}

func (b *Builder) jobs(t task) int {
	if t.given.Jobs > 0 {
		return t.given.Jobs
	}
	return b.machine.Jobs()
}

// Gencode returns the value of NVCC_GENCODE for a request, and notes on it. When the request's CUDA is a version,
// or when the machine has no toolkit for the targets, it goes by what is known of CUDA's versions.
func (b *Builder) Gencode(ctx context.Context, request Request) (gencode.List, []string, error) {
	t, err := b.read(ctx, Request{Arch: request.Arch, CUDA: request.CUDA, For: request.For, NoGuess: request.NoGuess, Force: request.Force})
	if err != nil {
		return nil, nil, err
	}
	r := resolution{task: t}
	if t.TargetsBy == "" || t.Targets.Native {
		r.facts.Destination.Hardware = b.Hardware(ctx)
	}
	if _, isVersion := toolchain.ParseCUDAVersion(t.CUDA.Value); !isVersion {
		toolkits, err := b.findToolkits(ctx, r)
		if err != nil {
			return nil, nil, err
		}
		r.facts = r.facts.WithToolkits(toolkits)
	}
	list, notes, err := resolve.Gencode(t.Request, r.facts, b.machine.Catalog)
	return list, notes, cmp.Or(ctx.Err(), err)
}
