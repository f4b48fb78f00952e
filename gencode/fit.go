package gencode

import (
	"fmt"
	"slices"
)

// Abilities is what a toolkit can compile for.
type Abilities struct {
	Capabilities []Capability // ascending
	Families     bool         // "f" targets, which came with CUDA 12.9
	ArchOnly     bool         // "a" targets, which came with CUDA 12.0
}

func (t Abilities) knows(a Arch) bool {
	return slices.Contains(t.Capabilities, a.Capability) &&
		(a.Variant != ArchOnly || t.ArchOnly && a.Capability >= 90) &&
		(a.Variant != Family || t.Families && a.Capability >= 100)
}

// nearest returns a itself, or else the newest known architecture whose machine code runs on it.
func (t Abilities) nearest(a Arch) (Arch, bool) {
	if t.knows(a) || a.Variant != Portable {
		return a, t.knows(a)
	}
	for _, c := range slices.Backward(t.Capabilities) {
		if lower := (Arch{Capability: c}); Machine(lower).RunsOn(a.Capability) {
			return lower, true
		}
	}
	return a, false
}

// Fit returns the flags for a toolkit, with a note for each target that fell to a lower minor version.
// It fails if the toolkit has nothing that runs on a target. Native is the caller's to resolve, and upstream is the list that
// Default stands for.
func (r Request) Fit(toolkit Abilities, upstream List) (list List, notes []string, err error) {
	for _, code := range r.Codes {
		from, fromOK := toolkit.nearest(code.From)
		arch, archOK := toolkit.nearest(code.Arch)
		if !archOK {
			return nil, nil, fmt.Errorf("cannot compile for sm_%s", code.Arch)
		}
		if !fromOK {
			return nil, nil, fmt.Errorf("cannot compile for compute_%s", code.From)
		}
		if arch != code.Arch {
			notes = append(notes, fmt.Sprintf("this CUDA toolkit does not know sm_%s, so NCCL is built for sm_%s, which runs on the same GPUs", code.Arch, arch))
		}
		list = append(list, Code{From: from, Arch: arch, PTX: code.PTX})
	}
	switch r.Span {
	case Default:
		list = append(list, slices.DeleteFunc(upstream.WithoutOldPTX(), func(c Code) bool { return !toolkit.knows(c.Arch) })...)
	case All, AllMajor:
		// Jetsons are left out: NCCL does not link for some, and may not start on the rest.
		spanned := slices.DeleteFunc(slices.Clone(toolkit.Capabilities), Capability.IsJetson)
		if r.Span == AllMajor {
			spanned = slices.CompactFunc(spanned, func(a, b Capability) bool { return a.Major() == b.Major() })
		}
		list = append(list, ForGPUs(spanned...)...)
	}
	slices.Sort(notes)
	return list.Sorted(), slices.Compact(notes), nil
}

// Merge takes the list that Fit gave. It leaves out each target that upstream's own build serves with another one of the list, and
// has a note for each. What nvcc's flags spell out stays, as does all that the toolkit was asked for.
func (r Request) Merge(fitted, upstream List) (list List, notes []string) {
	if r.Span == All {
		return fitted, nil
	}
	for _, code := range fitted {
		serving := slices.DeleteFunc(upstream.Sorted(), func(c Code) bool { return c.PTX || !c.RunsOn(code.Arch.Capability) })
		if len(serving) > 0 && code.Arch.Variant == Portable && !slices.ContainsFunc(r.Exact, needs(fitted, code)) {
			if base := serving[len(serving)-1]; base.Arch != code.Arch && slices.Contains(fitted, base) {
				notes = append(notes, fmt.Sprintf("sm_%s is not compiled, because the code for sm_%s serves those GPUs, as in NVIDIA's own build", code.Arch, base.Arch))
				code.From, code.Arch = base.From, base.Arch
			}
		}
		list = append(list, code)
	}
	slices.Sort(notes)
	return list.Sorted(), slices.Compact(notes)
}

// needs returns a test of whether some code that was asked for is a fitted one, or has fallen to it.
func needs(fitted List, code Code) func(Code) bool {
	return func(asked Code) bool {
		return asked == code || !slices.Contains(fitted, asked) && code.PTX == asked.PTX && code.RunsOn(asked.Arch.Capability)
	}
}
