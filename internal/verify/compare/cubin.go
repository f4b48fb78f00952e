package compare

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// cubin is one image of machine code. It is an ELF file with a section for each function and for each bank of constants.
type cubin struct {
	sections []*section // by their number
	byName   map[string]*section
	symbols  []elf.Symbol // by their number
}

type section struct {
	name        string
	data        []byte // nil for one that is all zeros
	relocations []relocation
}

// relocation is a place where the driver writes a symbol's address.
type relocation struct {
	offset uint64
	kind   uint32
	symbol elf.Symbol
	addend int64
}

const (
	codePrefix     = ".text."
	constantPrefix = ".nv.constant"
	// variableType is the type that ptxas gives to a variable's symbol, where nvlink writes STT_OBJECT.
	variableType = elf.STT_LOPROC
)

func readCubin(file string) (*cubin, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	// Before CUDA 12 the header has the toolkit's version in place of that of the ELF format.
	const versionOffset = 20
	copy(data[min(versionOffset, len(data)):], []byte{byte(elf.EV_CURRENT), 0, 0, 0})
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	symbols, err := f.Symbols()
	if err != nil {
		return nil, err
	}
	c := &cubin{byName: map[string]*section{}, symbols: append([]elf.Symbol{{}}, symbols...)}
	for _, header := range f.Sections {
		s := &section{name: header.Name}
		if header.Type != elf.SHT_NOBITS && !strings.HasPrefix(s.name, codePrefix) {
			if s.data, err = header.Data(); err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
		}
		c.sections, c.byName[s.name] = append(c.sections, s), s
	}
	for i, header := range f.Sections {
		if header.Type == elf.SHT_REL || header.Type == elf.SHT_RELA {
			if err := c.addRelocations(header, c.sections[i].data); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

func (c *cubin) addRelocations(header *elf.Section, data []byte) error {
	size, le := 16, binary.LittleEndian
	if header.Type == elf.SHT_RELA {
		size = 24
	}
	for entry := range slices.Chunk(data, size) {
		if len(entry) < size || int(header.Info) >= len(c.sections) || int(le.Uint32(entry[12:])) >= len(c.symbols) {
			return fmt.Errorf("%s is malformed", header.Name)
		}
		r := relocation{offset: le.Uint64(entry), kind: le.Uint32(entry[8:]), symbol: c.symbols[le.Uint32(entry[12:])]}
		if header.Type == elf.SHT_RELA {
			r.addend = int64(le.Uint64(entry[16:]))
		}
		target := c.sections[header.Info]
		target.relocations = append(target.relocations, r)
	}
	return nil
}

// sectionOf returns the section that holds a symbol, or nil.
func (c *cubin) sectionOf(symbol elf.Symbol) *section {
	if symbol.Section == elf.SHN_UNDEF || int(symbol.Section) >= len(c.sections) {
		return nil
	}
	return c.sections[symbol.Section]
}

func isVariable(symbol elf.Symbol) bool {
	return elf.ST_TYPE(symbol.Info) == elf.STT_OBJECT || elf.ST_TYPE(symbol.Info) == variableType
}

// maxDepth bounds how far pointers between variables are followed, since they may form a ring.
const maxDepth = 3

// describe says what a part of a section holds, with each address in it replaced by what it points to.
func (c *cubin) describe(s *section, start, size uint64, depth int) string {
	length := uint64(len(s.data))
	held := s.data[min(start, length):min(start+size, length)]
	var addresses []string
	for _, r := range s.relocations {
		// An address has eight bytes, and an instruction may read only its upper half.
		if r.offset+8 > start && r.offset < start+size {
			addresses = append(addresses, fmt.Sprintf("%d %d %s%+d", int64(r.offset-start), r.kind, c.identify(r.symbol, depth), r.addend))
		}
	}
	slices.Sort(addresses)
	return fmt.Sprintf("%x %q", bytes.TrimRight(held, "\x00"), addresses)
}

var (
	printable  = regexp.MustCompile(`^[\t\n -~]+\x00$`)
	sourcePath = regexp.MustCompile(`^[^:]*/[\w.-]+\.(h|hpp|cuh|cu)$`)
)

// identify names what a symbol stands for. A file's own variables, such as the texts of assertions, are numbered in the
// order of their use, so they go by their contents.
func (c *cubin) identify(symbol elf.Symbol, depth int) string {
	s := c.sectionOf(symbol)
	if s == nil || !isVariable(symbol) || elf.ST_BIND(symbol.Info) != elf.STB_LOCAL || depth >= maxDepth {
		return plainName(symbol.Name)
	}
	if end := symbol.Value + symbol.Size; end <= uint64(len(s.data)) && printable.Match(s.data[symbol.Value:end]) {
		text := string(s.data[symbol.Value : end-1])
		if sourcePath.MatchString(text) {
			return path.Base(text) // the folder is that of the build
		}
		return plainName(text)
	}
	return fmt.Sprint(symbol.Size, " ", c.describe(s, symbol.Value, symbol.Size, depth+1))
}

// reach adds a section to a set, with all that it refers to, directly or through tables.
func (c *cubin) reach(s *section, reached map[*section]bool) {
	if s == nil || reached[s] {
		return
	}
	reached[s] = true
	for _, r := range s.relocations {
		c.reach(c.sectionOf(r.symbol), reached)
	}
}
