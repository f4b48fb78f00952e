package elfx

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
)

// Symbol is one dynamic symbol. Name is valid only while it is being visited.
type Symbol struct {
	Name    []byte
	Defined bool
	Weak    bool
	Version string // "" if it has none
	Library string // for an undefined symbol with a version: the library that must define that version
	Hidden  bool   // a version that is not the default one
}

// Need is a symbol version that a file demands of a library.
type Need struct {
	Library string `json:"library"`
	Version string `json:"version"`
}

// Versions are the symbol versions that a file defines and demands.
type Versions struct {
	Defined []string
	Needed  []Need
	byIndex map[uint16]Need
}

// ReadVersions reads a file's symbol versions.
func ReadVersions(path string) (v Versions, err error) {
	err = with(path, func(f *elf.File, _ *os.File) error {
		v, err = versions(f)
		return err
	})
	return v, err
}

// versions walks the two version tables. A bad offset panics, which with reports as malformation.
func versions(f *elf.File) (Versions, error) {
	v := Versions{byIndex: map[uint16]Need{}}
	le := binary.LittleEndian
	for _, s := range f.Sections {
		if s.Type != elf.SHT_GNU_VERDEF && s.Type != elf.SHT_GNU_VERNEED {
			continue
		}
		data, err := table(s)
		if err != nil {
			return v, err
		}
		names, err := linked(f, s)
		if err != nil {
			return v, err
		}
		name := func(field []byte) string {
			found, _ := stringAt(names, uint64(le.Uint32(field)))
			return found
		}
		if s.Type == elf.SHT_GNU_VERDEF {
			chain(data, 16, func(def []byte) {
				if le.Uint16(def[2:])&uint16(elf.VER_FLG_BASE) == 0 {
					version := name(def[le.Uint32(def[12:]):])
					v.Defined = append(v.Defined, version)
					v.byIndex[le.Uint16(def[4:])] = Need{Version: version}
				}
			})
			continue
		}
		chain(data, 12, func(file []byte) {
			chain(file[le.Uint32(file[8:]):], 12, func(aux []byte) {
				need := Need{Library: name(file[4:]), Version: name(aux[8:])}
				v.byIndex[le.Uint16(aux[6:])&0x7fff] = need
				if le.Uint16(aux[4:])&uint16(elf.VER_FLG_WEAK) == 0 {
					v.Needed = append(v.Needed, need)
				}
			})
		})
	}
	return v, nil
}

// chain visits linked records, each of which holds the distance to the next at that offset.
func chain(data []byte, next int, visit func([]byte)) {
	for count := 0; len(data) > 0 && count < 1024; count++ {
		visit(data)
		step := binary.LittleEndian.Uint32(data[next:])
		if step == 0 {
			return
		}
		data = data[step:]
	}
}

// EachSymbol visits a file's global and weak dynamic symbols.
func EachSymbol(path string, visit func(Symbol)) error {
	return with(path, func(f *elf.File, _ *os.File) error {
		section := f.SectionByType(elf.SHT_DYNSYM)
		if section == nil {
			return nil
		}
		symbols, err := table(section)
		if err != nil {
			return err
		}
		nameSection, err := linked(f, section)
		if err != nil {
			return err
		}
		names, err := table(nameSection)
		if err != nil {
			return err
		}
		v, err := versions(f)
		if err != nil {
			return err
		}
		var indexes []byte
		if s := f.SectionByType(elf.SHT_GNU_VERSYM); s != nil {
			if indexes, err = table(s); err != nil {
				return err
			}
		}
		le := binary.LittleEndian
		for i := 1; (i+1)*elf.Sym64Size <= len(symbols); i++ {
			raw := symbols[i*elf.Sym64Size:]
			bind := elf.ST_BIND(raw[4])
			if bind == elf.STB_LOCAL {
				continue
			}
			name, _, _ := bytes.Cut(names[le.Uint32(raw):], []byte{0})
			symbol := Symbol{Name: name, Defined: le.Uint16(raw[6:]) != uint16(elf.SHN_UNDEF), Weak: bind == elf.STB_WEAK}
			if 2*i+2 <= len(indexes) {
				index := le.Uint16(indexes[2*i:])
				need := v.byIndex[index&0x7fff]
				symbol.Version, symbol.Library, symbol.Hidden = need.Version, need.Library, index&0x8000 != 0
			}
			visit(symbol)
		}
		return nil
	})
}

// Exports returns the set of symbols that a file defines.
func Exports(path string) (map[string]bool, error) {
	exports := map[string]bool{}
	err := EachSymbol(path, func(s Symbol) {
		if s.Defined {
			exports[string(s.Name)] = true
		}
	})
	return exports, err
}

// Imports returns the symbols with that prefix which a file cannot do without.
func Imports(path, prefix string) ([]string, error) {
	var imports []string
	err := EachSymbol(path, func(s Symbol) {
		if !s.Defined && !s.Weak && bytes.HasPrefix(s.Name, []byte(prefix)) {
			imports = append(imports, string(s.Name))
		}
	})
	return imports, err
}
