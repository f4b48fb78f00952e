package elfx

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"regexp"
	"slices"

	"ncclbuild/internal/base/dotted"
)

// Banner is the line that an NCCL library prints about itself.
type Banner struct{ NCCL, CUDA dotted.Version }

var banner = regexp.MustCompile(`^NCCL version (\d+\.\d+\.\d+)\w*\+cuda(\d+\.\d+)`)

// ReadBanner finds NCCL's version without loading the file. The result is zero if the file holds no NCCL.
func ReadBanner(path string) (found Banner, err error) {
	err = findText(path, "NCCL version ", func(text []byte) bool {
		m := banner.FindSubmatch(text)
		if m != nil {
			found = Banner{dotted.Find(string(m[1])), dotted.Find(string(m[2]))}
		}
		return m != nil
	})
	return found, err
}

// HasText reports whether a file's constants hold a short text.
func HasText(path, text string) (found bool) {
	_ = findText(path, text, func([]byte) bool {
		found = true
		return true
	})
	return found
}

// findText passes each place in a file's constants that starts with a prefix to isWanted, until that returns true.
func findText(path, prefix string, isWanted func(text []byte) bool) error {
	const chunk, overlap = 1 << 20, 64
	return with(path, func(f *elf.File, _ *os.File) error {
		section := f.Section(".rodata")
		if section == nil || section.ReaderAt == nil {
			return nil
		}
		buffer := make([]byte, chunk+overlap)
		for at := int64(0); at < int64(section.Size); at += chunk {
			n, err := section.ReadAt(buffer, at)
			if n == 0 || err != nil && err != io.EOF {
				return err
			}
			for rest := buffer[:n]; ; rest = rest[1:] {
				i := bytes.Index(rest, []byte(prefix))
				if i < 0 || n-len(rest)+i >= chunk {
					break
				}
				rest = rest[i:]
				if isWanted(rest[:min(len(rest), overlap)]) {
					return nil
				}
			}
		}
		return nil
	})
}

// maxFunctionRows is far above the 2,000 rows of NCCL's table of device functions.
const maxFunctionRows = 1 << 16

// ReadFunctionRows returns the table by which NCCL, from 2.19 on, finds the device function for each combination of
// collective, reduction, type, algorithm and protocol. It is empty for a file that has no symbol table.
func ReadFunctionRows(path string) (rows []int32, err error) {
	err = with(path, func(f *elf.File, _ *os.File) error {
		symbol, found, err := findLocal(f, "ncclDevFuncRowToId")
		if !found || int(symbol.Shndx) >= len(f.Sections) || symbol.Size/4 > maxFunctionRows {
			return err
		}
		section := f.Sections[symbol.Shndx]
		rows = make([]int32, symbol.Size/4)
		return binary.Read(io.NewSectionReader(section, int64(symbol.Value-section.Addr), int64(symbol.Size)), f.ByteOrder, rows)
	})
	return rows, err
}

// findLocal looks a name up in the full symbol table.
func findLocal(f *elf.File, name string) (symbol elf.Sym64, found bool, err error) {
	section := f.SectionByType(elf.SHT_SYMTAB)
	if section == nil {
		return symbol, false, nil
	}
	nameSection, err := linked(f, section)
	if err != nil {
		return symbol, false, err
	}
	names, err := table(nameSection)
	at := bytes.Index(names, []byte("\x00"+name+"\x00"))
	if at < 0 {
		return symbol, false, err
	}
	symbols, err := table(section)
	for raw := range slices.Chunk(symbols, elf.Sym64Size) {
		if f.ByteOrder.Uint32(raw) == uint32(at+1) {
			_, err = binary.Decode(raw, f.ByteOrder, &symbol)
			return symbol, err == nil, err
		}
	}
	return symbol, false, err
}
