// Package elfx reads what the dynamic loader and the GPU driver see in an ELF file, in little memory.
package elfx

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"strings"

	"ncclbuild/internal/base/cpu"
)

// ErrMalformed is in the chain of the error for a file that is truncated or is not ELF.
var ErrMalformed = errors.New("not a valid ELF file")

// ErrForeign is in the chain of the error for a file of another word size or processor.
var ErrForeign = errors.New("made for another processor")

// maxTable bounds a table that is read whole. libtorch_cpu's largest is a tenth of this.
const maxTable = 128 << 20

// File is the dynamic section of a library or a program.
type File struct {
	Path       string
	Soname     string
	Needed     []string
	RPath      []string // empty when there is a RunPath, as the loader has it
	RunPath    []string
	HasRunPath bool
	NoDefault  bool // linked with -z nodefaultlib
	CPU        cpu.Arch
	// LargestPage is the size of the largest memory pages with which it can be loaded.
	LargestPage uint64
}

// Read reads the dynamic section of a file for this machine's processor.
func Read(path string) (*File, error) {
	file, err := ReadAny(path)
	if err == nil && file.CPU.IsForeign() {
		return nil, fmt.Errorf("%s: %w (%s)", path, ErrForeign, file.CPU)
	}
	return file, err
}

// ReadAny is Read for either processor, as the other readers of this package are.
func ReadAny(path string) (*File, error) {
	file := &File{Path: path}
	err := with(path, func(f *elf.File, _ *os.File) error {
		file.CPU, file.LargestPage = processors[f.Machine], largestPage(f)
		section := f.SectionByType(elf.SHT_DYNAMIC)
		if section == nil {
			return nil
		}
		entries, err := table(section)
		if err != nil {
			return err
		}
		names, err := linked(f, section)
		if err != nil {
			return err
		}
		for ; len(entries) >= 16; entries = entries[16:] {
			tag, value := elf.DynTag(f.ByteOrder.Uint64(entries)), f.ByteOrder.Uint64(entries[8:])
			if tag == elf.DT_NULL {
				break
			}
			if err := file.add(tag, value, names); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if file.HasRunPath {
		file.RPath = nil
	}
	return file, nil
}

func (file *File) add(tag elf.DynTag, value uint64, names *elf.Section) (err error) {
	var s string
	switch tag {
	case elf.DT_FLAGS_1:
		file.NoDefault = value&uint64(elf.DF_1_NODEFLIB) != 0
	case elf.DT_SONAME:
		file.Soname, err = stringAt(names, value)
	case elf.DT_NEEDED:
		s, err = stringAt(names, value)
		file.Needed = append(file.Needed, s)
	case elf.DT_RPATH:
		s, err = stringAt(names, value)
		file.RPath = splitPath(s)
	case elf.DT_RUNPATH:
		s, err = stringAt(names, value)
		file.RunPath, file.HasRunPath = splitPath(s), true
	}
	return err
}

func splitPath(s string) []string {
	if s == "" {
		return nil
	}
	return strings.Split(s, ":")
}

// stringAt reads one name without loading its table, which in torch's libraries holds megabytes.
func stringAt(names *elf.Section, offset uint64) (string, error) {
	for size := 256; size <= 1<<20 && offset < names.Size && names.ReaderAt != nil; size *= 16 {
		buffer := make([]byte, size)
		n, _ := names.ReadAt(buffer, int64(offset))
		if s, _, found := strings.Cut(string(buffer[:n]), "\x00"); found {
			return s, nil
		}
	}
	return "", errors.New("a name lies outside its table")
}

// with opens a file for either processor, and marks use's errors as malformation.
func with(path string, use func(*elf.File, *os.File) error) (err error) {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s: %w: not a regular file", path, ErrMalformed)
	}
	raw, err := os.Open(path)
	if err != nil {
		return err
	}
	defer raw.Close()
	defer func() {
		// debug/elf documents that it may panic on malformed input.
		if p := recover(); p != nil {
			err = fmt.Errorf("%s: %w: %v", path, ErrMalformed, p)
		}
	}()
	f, err := elf.NewFile(raw)
	if err == nil {
		if f.Class != elf.ELFCLASS64 || processors[f.Machine] == "" {
			return fmt.Errorf("%s: %w (%s)", path, ErrForeign, f.Machine)
		}
		err = whole(f, info)
	}
	if err == nil {
		err = use(f, raw)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is truncated")
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %v", path, ErrMalformed, err)
	}
	return nil
}

func whole(f *elf.File, info fs.FileInfo) error {
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Off+p.Filesz > uint64(info.Size()) {
			return io.ErrUnexpectedEOF
		}
	}
	return nil
}

var processors = map[elf.Machine]cpu.Arch{elf.EM_X86_64: cpu.AMD64, elf.EM_AARCH64: cpu.ARM64}

// largestPage returns the size of the largest pages in which every segment has the same offset as in the file.
func largestPage(f *elf.File) uint64 {
	shifts := uint64(1 << 30)
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD {
			shifts |= p.Vaddr - p.Off
		}
	}
	return 1 << bits.TrailingZeros64(shifts)
}

func table(s *elf.Section) ([]byte, error) {
	if s.Size > maxTable {
		return nil, fmt.Errorf("section %s is larger than %d MiB", s.Name, maxTable>>20)
	}
	data := make([]byte, s.Size)
	_, err := io.ReadFull(s.Open(), data)
	return data, err
}

func linked(f *elf.File, s *elf.Section) (*elf.Section, error) {
	if int(s.Link) >= len(f.Sections) {
		return nil, fmt.Errorf("section %s has no string table", s.Name)
	}
	return f.Sections[s.Link], nil
}

// HasMagic reports whether a file starts as an ELF file does.
func HasMagic(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	magic, _ := io.ReadAll(io.LimitReader(f, int64(len(elf.ELFMAG))))
	return string(magic) == elf.ELFMAG
}
