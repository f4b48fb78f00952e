package gencode

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
)

// Dialect says whose meaning a list of targets has.
type Dialect int

// The dialects. They share their spellings, and differ in what a plain number or a name means. PTX for an architecture
// before Hopper is given only where nvcc's flags or the usual dialect spell it out: the other tools' is meant for their
// own kernels.
const (
	Usual Dialect = iota // -arch: machine code for each, PTX for the newest
	Flags                // NVCC_GENCODE: nvcc's flags alone
	Torch                // TORCH_CUDA_ARCH_LIST: machine code only, unless +PTX follows
	CMake                // CUDAARCHS: both, unless -real or -virtual follows
)

// Span asks for targets that depend on the toolkit, as CMake's "all" and "all-major" do.
type Span string

// The spans.
const (
	All      Span = "all"
	AllMajor Span = "all-major"
	Default  Span = "default" // those of NCCL's own makefiles
)

// Request is a parsed list of targets.
type Request struct {
	Codes  List
	Exact  List // those of the codes that Merge must keep, such as what nvcc's own flags spell out
	Native bool // the GPUs at hand are asked for too
	Span   Span
}

// MaxLength is the length of the longest list that Parse reads.
const MaxLength = 4096

const spellings = `name a GPU (-arch=v100), a family (-arch=pascal) or compute capabilities (-arch=7.0,8.0+PTX)`

// Parse reads a list of targets in any usual spelling.
func Parse(input string, dialect Dialect) (Request, error) {
	if len(input) > MaxLength {
		return Request{}, fault.Usage("the list of GPUs is longer than %d bytes", MaxLength).Fix(spellings)
	}
	p := parser{dialect: dialect}
	rest, err := p.takeFlags(strings.ToLower(unquote.Replace(text.Plain(input))))
	for item := range strings.FieldsFuncSeq(spacedPTX.ReplaceAllString(rest, "+ptx"), func(r rune) bool { return strings.ContainsRune(";,\n[]", r) }) {
		if err == nil {
			err = p.takeWords(strings.Fields(item))
		}
	}
	if _, hasFix := errors.AsType[*fault.Error](err); hasFix {
		return Request{}, err
	} else if err != nil {
		return Request{}, fault.Usage("%w", err).Fix(spellings)
	}
	if len(p.Codes) == 0 && !p.Native && p.Span == "" {
		return Request{}, fault.Usage("%q names no GPU", input).Fix(spellings)
	}
	covered := slices.ContainsFunc(p.Codes, func(c Code) bool { return c.PTX && c.Arch.compare(p.newestPlain) >= 0 })
	if p.newestPlain.Capability >= oldestSafePTX && !covered {
		p.Codes = append(p.Codes, PTX(p.newestPlain))
	}
	p.Codes = p.Codes.Sorted()
	return p.Request, nil
}

type parser struct {
	Request
	dialect     Dialect
	newestPlain Arch
}

const codeName = `(?:sm|compute)_\w+`

var (
	unquote    = strings.NewReplacer(`"`, "", `'`, "", "`", "", `\`, "")
	spacedPTX  = regexp.MustCompile(`\s*\+\s*ptx`)
	gencodeArg = regexp.MustCompile(`(?:--?(?:gencode|generate-code)[=;,\s]*)?\barch=compute_(\w+)\s*,\s*code=(\[[^\]]*\]|` + codeName + `(?:,` + codeName + `)*)`)
	archArg    = regexp.MustCompile(`--?(?:arch|gpu-architecture)[=;\s]+([\w-]+)(?:[;\s]+--?(?:code|gpu-code)[=;\s]+(` + codeName + `(?:,` + codeName + `)*))?`)
	oneTarget  = regexp.MustCompile(`^(sm[_-]?|compute[_-]?)?(\d[\d._]*[af]?)(\+ptx|-real|-virtual)?$`)
)

// takeFlags reads nvcc's own flags out of s, and returns the rest.
func (p *parser) takeFlags(s string) (string, error) {
	for _, m := range gencodeArg.FindAllStringSubmatch(s, -1) {
		if err := p.addFlag(m[1], m[2]); err != nil {
			return "", err
		}
	}
	s = gencodeArg.ReplaceAllString(s, ";")
	for _, m := range archArg.FindAllStringSubmatch(s, -1) {
		if p.takeKeyword(m[1]) {
			continue
		}
		from, codes := m[1][strings.IndexByte(m[1], '_')+1:], m[2]
		if codes == "" {
			codes = m[1] + ",compute_" + from
		}
		if err := p.addFlag(from, codes); err != nil {
			return "", err
		}
	}
	return archArg.ReplaceAllString(s, ";"), nil
}

func (p *parser) addFlag(virtual, codes string) error {
	from, ok := parseArch(virtual)
	if !ok {
		return fmt.Errorf("compute_%s is not a GPU architecture", virtual)
	}
	for name := range strings.FieldsFuncSeq(codes, func(r rune) bool { return strings.ContainsRune("[], ", r) }) {
		kind, number, _ := strings.Cut(name, "_")
		arch, ok := parseArch(number)
		if !ok || kind != "sm" && kind != "compute" {
			return fmt.Errorf("%q is not a GPU architecture", name)
		}
		if arch.Capability < from.Capability || kind == "compute" && arch != from {
			return fmt.Errorf("nvcc cannot compile %s from compute_%s", name, from)
		}
		code := Code{From: from, Arch: arch, PTX: kind == "compute"}
		p.Codes, p.Exact = append(p.Codes, code), append(p.Exact, code)
	}
	return nil
}

// takeWords reads words that may be several targets, or parts of a name. The longest name wins.
func (p *parser) takeWords(words []string) error {
	for len(words) > 0 {
		if p.dialect == Flags {
			return fmt.Errorf("%q is not a -gencode flag", words[0])
		}
		taken := 1
		if !p.takeKeyword(words[0]) && !p.takeNumber(words[0]) {
			var err error
			if taken, err = p.takeName(words); err != nil {
				return err
			}
		}
		words = words[taken:]
	}
	return nil
}

func (p *parser) takeKeyword(word string) bool {
	switch word {
	case "native", "auto":
		p.Native = true
	case string(All), string(AllMajor), string(Default):
		p.Span = Span(word)
	default:
		list, ok := torchNames[word]
		if !ok || p.dialect != Torch {
			return false
		}
		for _, number := range list {
			p.takeNumber(number)
		}
	}
	return true
}

func (p *parser) takeNumber(word string) bool {
	m := oneTarget.FindStringSubmatch(word)
	if m == nil {
		return false
	}
	arch, ok := parseArch(m[2])
	switch {
	case !ok:
		return false
	case m[3] == "-virtual" || strings.HasPrefix(m[1], "compute"):
		p.addPTX(arch)
	case m[3] == "-real":
		p.Codes = append(p.Codes, Machine(arch))
	default:
		p.addPlain(arch, m[3] == "+ptx")
	}
	return true
}

func (p *parser) addPlain(arch Arch, withPTX bool) {
	p.Codes = append(p.Codes, Machine(arch))
	if withPTX || p.dialect == CMake {
		p.addPTX(arch)
	} else if p.dialect == Usual && arch.compare(p.newestPlain) > 0 {
		p.newestPlain = arch
	}
}

// addPTX adds machine code in place of the old PTX that another tool's list asks for.
func (p *parser) addPTX(arch Arch) {
	p.Codes = append(p.Codes, Code{From: arch, Arch: arch, PTX: p.dialect == Usual || arch.Capability >= oldestSafePTX})
}

func (p *parser) takeName(words []string) (int, error) {
	const longestName = 9
	for n := min(len(words), longestName); n > 0; n-- {
		name, withPTX := strings.CutSuffix(strings.Join(words[:n], " "), "+ptx")
		capabilities, isFamily := families[name]
		if !isFamily {
			capabilities = lookUpName(name)
		}
		if len(capabilities) > 1 && !isFamily {
			return 0, ambiguousName(name, capabilities)
		}
		for i, c := range capabilities {
			p.addPlain(Arch{Capability: c}, withPTX && i == len(capabilities)-1)
		}
		if len(capabilities) > 0 {
			return n, nil
		}
	}
	return 0, unknownName(words)
}
