// Package gencode turns GPUs, as people and tools name them, into nvcc's -gencode flags. It is pure.
package gencode

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Capability is a compute capability as nvcc writes it: 70 for 7.0, 120 for 12.0. Zero means unknown.
type Capability int

// Major returns the number before the dot.
func (c Capability) Major() int { return int(c) / 10 }

func (c Capability) String() string {
	if c == 0 {
		return ""
	}
	return fmt.Sprintf("%d.%d", c/10, c%10)
}

// MarshalText implements encoding.TextMarshaler.
func (c Capability) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. What is no capability, such as "[N/A]", gives zero.
func (c *Capability) UnmarshalText(data []byte) error {
	arch, _ := parseArch(string(data))
	*c = arch.Capability
	return nil
}

// SuitsX86 is false for the GPUs that share a chip with an Arm processor: those of the Jetsons, and the DGX Spark's GB10.
func (c Capability) SuitsX86() bool { return !c.IsJetson() && c != 121 }

// IsJetson reports whether c is a Jetson's, whose code suits no other capability, and the reverse.
func (c Capability) IsJetson() bool {
	return slices.Contains([]Capability{32, 53, 62, 72, 87, 101, 110}, c)
}

// Variant narrows the GPUs on which code runs.
type Variant string

// The variants that nvcc knows.
const (
	Portable Variant = ""
	ArchOnly Variant = "a" // that capability alone
	Family   Variant = "f" // that capability and later ones of its family
)

// Arch is a GPU architecture, such as 90a.
type Arch struct {
	Capability Capability
	Variant    Variant
}

func (a Arch) String() string { return strconv.Itoa(int(a.Capability)) + string(a.Variant) }

func (a Arch) compare(b Arch) int {
	return cmp.Or(cmp.Compare(a.Capability, b.Capability), cmp.Compare(a.Variant, b.Variant))
}

var archForm = regexp.MustCompile(`^(1?\d)[._]?(\d)([af]?)$`)

func parseArch(s string) (Arch, bool) {
	m := archForm.FindStringSubmatch(s)
	if m == nil {
		return Arch{}, false
	}
	number, _ := strconv.Atoi(m[1] + m[2])
	if number < 20 {
		return Arch{}, false
	}
	return Arch{Capability(number), Variant(m[3])}, true
}

// Code is one -gencode flag: machine code or PTX for Arch, compiled from the source as seen by From.
type Code struct {
	From, Arch Arch
	PTX        bool
}

// Machine returns the machine code of an architecture.
func Machine(a Arch) Code { return Code{From: a, Arch: a} }

// PTX returns the PTX of an architecture.
func PTX(a Arch) Code { return Code{From: a, Arch: a, PTX: true} }

// Name returns sm_70 or compute_70.
func (c Code) Name() string {
	if c.PTX {
		return "compute_" + c.Arch.String()
	}
	return "sm_" + c.Arch.String()
}

// RunsOn reports whether a GPU can use the code, in the case of PTX after the driver has compiled it.
func (c Code) RunsOn(gpu Capability) bool {
	own := c.Arch.Capability
	switch {
	case own == gpu:
		return true
	case own > gpu || c.Arch.Variant == ArchOnly:
		return false
	case c.PTX && c.Arch.Variant == Portable:
		return true
	}
	return own.Major() == gpu.Major() && !own.IsJetson() && !gpu.IsJetson()
}

// List is a value of NVCC_GENCODE.
type List []Code

// oldestSafePTX is the oldest architecture whose PTX is added without being asked for. NCCL leaves its FP8 and NVLS
// functions empty below it, so on Hopper and later older PTX would load, and then silently give wrong results.
const oldestSafePTX Capability = 90

// ForGPUs returns machine code for each capability, and PTX for the newest if that is Hopper or later.
func ForGPUs(capabilities ...Capability) (list List) {
	for _, c := range capabilities {
		list = append(list, Machine(Arch{Capability: c}))
	}
	if len(list) > 0 && slices.Max(capabilities) >= oldestSafePTX {
		list = append(list, PTX(Arch{Capability: slices.Max(capabilities)}))
	}
	return list.Sorted()
}

// WithoutOldPTX returns the list without its PTX for architectures before Hopper.
func (l List) WithoutOldPTX() List {
	return slices.DeleteFunc(slices.Clone(l), func(c Code) bool { return c.PTX && c.Arch.Capability < oldestSafePTX })
}

// Capabilities returns those of the GPUs that the list names, in ascending order.
func (l List) Capabilities() (list []Capability) {
	for _, c := range l {
		list = append(list, c.Arch.Capability)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// Sorted returns the list without repeats, in ascending order, machine code before PTX.
func (l List) Sorted() List {
	rank := map[bool]int{true: 1}
	return slices.Compact(slices.SortedFunc(slices.Values(l), func(a, b Code) int {
		return cmp.Or(rank[a.PTX]-rank[b.PTX], a.Arch.compare(b.Arch), a.From.compare(b.From))
	}))
}

// String returns the flags.
func (l List) String() string {
	flags := make([]string, len(l))
	for i, c := range l {
		flags[i] = "-gencode=arch=compute_" + c.From.String() + ",code=" + c.Name()
	}
	return strings.Join(flags, " ")
}

// Names returns the list in short, such as "sm_70, compute_70".
func (l List) Names() string {
	names := make([]string, len(l))
	for i, c := range l {
		names[i] = c.Name()
	}
	return strings.Join(slices.Compact(names), ", ")
}

// Support says how well a list serves a GPU.
type Support int

// The degrees of support, from worst to best.
const (
	NoCode Support = iota
	OnlyPTX
	MachineCode
)

// Serves returns the best support that the list has for a GPU.
func (l List) Serves(gpu Capability) Support {
	best := NoCode
	for _, c := range l {
		if c.RunsOn(gpu) {
			if !c.PTX {
				return MachineCode
			}
			best = OnlyPTX
		}
	}
	return best
}

// MarshalText implements encoding.TextMarshaler.
func (l List) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *List) UnmarshalText(data []byte) error {
	if len(data) == 0 {
		*l = nil
		return nil
	}
	request, err := Parse(string(data), Flags)
	*l = request.Codes
	return err
}

// Join writes capabilities as a value of -arch.
func Join(capabilities []Capability) string {
	names := make([]string, len(capabilities))
	for i, c := range capabilities {
		names[i] = c.String()
	}
	return strings.Join(names, ",")
}

// CMake returns the list as CUDAARCHS and CMAKE_CUDA_ARCHITECTURES take it, such as "70-real;70-virtual".
// CMake cannot say that machine code is compiled from another architecture's PTX.
func (l List) CMake() string {
	var names []string
	for _, c := range l.Sorted() {
		kind := "-real"
		if c.PTX {
			kind = "-virtual"
		}
		names = append(names, c.Arch.String()+kind)
	}
	return strings.Join(slices.Compact(names), ";")
}
