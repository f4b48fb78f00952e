package gencode

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
)

// Names returns the short names that Parse knows for GPUs and their families, such as v100, rtx4090 and pascal, in
// alphabetical order. Each is one word in lower case.
func Names() []string { return slices.Clone(knownNames()) }

var knownNames = sync.OnceValue(func() []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(families)), func(name string) bool { return strings.Contains(name, " ") })
	for _, m := range models() {
		for _, name := range m.shortNames() {
			if slices.Equal(lookUpName(name), []Capability{m.capability}) {
				names = append(names, name)
				break
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
})

// shortNames returns the ways to write a model's name as one word, shortest first. Some may fit other models too.
func (m model) shortNames() (names []string) {
	words := strings.FieldsFunc(strings.ToLower(m.name), func(r rune) bool { return strings.ContainsRune(" -()", r) })
	words = slices.DeleteFunc(words, isBrand)
	end := slices.IndexFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") }) + 1
	if end == 0 {
		end = len(words) // as in TITAN V
	} else {
		names = append(names, words[end-1], strings.Join(words[:end], ""))
	}
	for ; end <= len(words); end++ {
		names = append(names, strings.Join(words[:end], "-"))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || name[0] <= '9' || name == "gpu" })
}

// unknownName is the error for words that name no GPU. It suggests the names that are spelled most like them.
func unknownName(words []string) error {
	err := fault.Usage("%q is not a known GPU or compute capability", strings.Join(words, " "))
	words = slices.DeleteFunc(slices.Clone(words), isBrand)
	names := append(Names(), "native", string(AllMajor), string(Default))
	for n := len(words); n > 0; n-- { // the later words may be other GPUs
		if similar := text.Similar(strings.TrimSuffix(strings.Join(words[:n], ""), "+ptx"), names); similar != nil {
			return err.Fix("did you mean %s? You can also give the GPU's compute capability, as in -arch=7.0", text.OneOf(similar))
		}
	}
	return err.Fix(spellings)
}

// ambiguousName is the error for a name that several models share, such as "rtx 4000".
func ambiguousName(name string, capabilities []Capability) error {
	var choices []string
	for _, c := range capabilities {
		i := slices.IndexFunc(models(), func(m model) bool { return m.capability == c && strings.Contains(m.tokens, tokens(name)) })
		choices = append(choices, "-arch="+c.String()+" for the "+models()[i].name)
	}
	return fault.Usage("%q matches several GPUs, whose compute capabilities differ", name).Fix("use %s", text.OneOf(choices))
}

// Capabilities returns the compute capabilities of all known GPUs, in ascending order.
func Capabilities() (list []Capability) {
	for _, m := range models() {
		list = append(list, m.capability)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// bestKnown has the best-known cards of each capability that NCCL is built for.
var bestKnown = map[Capability]string{
	35: "K40", 37: "K80", 50: "GTX 750 Ti", 52: "M40", 60: "P100", 61: "P40, GTX 1080", 70: "V100", 75: "T4, RTX 2080", 80: "A100",
	86: "A10, RTX 3090", 89: "L40, RTX 4090", 90: "H100", 100: "B200", 103: "B300", 120: "RTX 5090", 121: "GB10",
}

// WithExamples writes a capability with the best-known cards that have it, as in "7.0 (V100)".
func (c Capability) WithExamples() string {
	if bestKnown[c] == "" {
		return c.String()
	}
	return c.String() + " (" + bestKnown[c] + ")"
}
