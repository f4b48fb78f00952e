package gencode

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"ncclbuild/internal/base/text"
)

var (
	//go:embed data/gpus.tsv
	gpuData string
	//go:embed data/pci.tsv
	pciData string
)

// families leaves out Jetsons, and Kepler 3.0, which only CUDA 10 and older can build for.
var families = map[string][]Capability{
	"kepler": {35, 37}, "maxwell": {50, 52}, "pascal": {60, 61}, "volta": {70}, "turing": {75},
	"ampere": {80, 86}, "ada": {89}, "ada lovelace": {89}, "lovelace": {89}, "hopper": {90}, "blackwell": {100, 120},
}

// torchNames are the names of TORCH_CUDA_ARCH_LIST, as torch.utils.cpp_extension reads them.
var torchNames = map[string][]string{
	"kepler": {"3.5+ptx"}, "kepler+tesla": {"3.7"}, "maxwell": {"5.0", "5.2+ptx"}, "maxwell+tegra": {"5.3"},
	"pascal": {"6.0", "6.1+ptx"}, "volta": {"7.0+ptx"}, "volta+tegra": {"7.2"}, "turing": {"7.5+ptx"},
	"ampere": {"8.0", "8.6+ptx"}, "ampere+tegra": {"8.7"}, "ada": {"8.9+ptx"}, "hopper": {"9.0+ptx"},
	"blackwell": {"10.0", "10.3", "12.0", "12.1+ptx"}, "blackwell+tegra": {"11.0"},
}

type model struct {
	name, tokens, ids string
	capability        Capability
}

var models = sync.OnceValue(func() (list []model) {
	for _, row := range text.Table(gpuData) {
		arch, _ := parseArch(row[1])
		list = append(list, model{row[0], tokens(row[0]), row[2], arch.Capability})
	}
	return list
})

var (
	token    = regexp.MustCompile(`[a-z]+|\d+`)
	nameForm = regexp.MustCompile(`^\w[\w ()-]*$`)
)

// tokens reduces a name to its runs of letters and of digits, with a space around each, and without its brand.
func tokens(name string) string {
	parts := slices.DeleteFunc(token.FindAllString(strings.ToLower(name), -1), isBrand)
	return " " + strings.Join(parts, " ") + " "
}

func isBrand(word string) bool { return word == "nvidia" || word == "tesla" || word == "geforce" }

// lookUpName returns the capabilities of the models of that name, or else of those whose name holds it.
func lookUpName(name string) []Capability {
	want := tokens(name)
	if !nameForm.MatchString(name) || strings.TrimSpace(want) == "" {
		return nil
	}
	// Scraps such as "7", "80 gb" or "pro" occur in names, but name nothing.
	mayBePart := modelNumber.MatchString(want)
	var exact, partial []Capability
	for _, m := range models() {
		if m.tokens == want {
			exact = append(exact, m.capability)
		} else if mayBePart && strings.Contains(m.tokens, want) {
			partial = append(partial, m.capability)
		}
	}
	if exact == nil {
		exact = partial
	}
	slices.Sort(exact)
	return slices.Compact(exact)
}

var modelNumber = regexp.MustCompile(`[a-z] \d|\d{3}|orin|xavier|thor`)

// ByName returns the capability of a GPU as its driver names it, or zero if that is unknown or ambiguous.
// What follows the model, such as a MIG profile, is ignored.
func ByName(name string) Capability {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || r == '-' })
	for n := min(len(words), 12); n > 0; n-- {
		if found := lookUpName(strings.Join(words[:n], " ")); len(found) == 1 {
			return found[0]
		}
	}
	return 0
}

// ByDeviceID returns the name and capability of NVIDIA's PCI device of that id, or "" and zero.
func ByDeviceID(id uint16) (string, Capability) {
	hex := fmt.Sprintf("%04x", id)
	for _, m := range models() {
		if strings.Contains(m.ids, hex) {
			return m.name, m.capability
		}
	}
	for _, row := range text.Table(pciData) {
		if row[0] <= hex && hex <= row[1] {
			arch, _ := parseArch(row[3])
			return "NVIDIA " + row[2], arch.Capability
		}
	}
	return "", 0
}
