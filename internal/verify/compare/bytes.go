// Package compare says where two builds of NCCL differ: in their bytes, or in their machine code.
package compare

import (
	"bufio"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"ncclbuild/internal/base/files"
)

// Folders describes each file that differs between a kept folder and a rebuilt one.
func Folders(kept, rebuilt string) (differences []string, err error) {
	a, err := files.ReadTree(kept, nil)
	if err != nil {
		return nil, err
	}
	b, err := files.ReadTree(rebuilt, nil)
	if err != nil {
		return nil, err
	}
	for _, path := range a.Differing(b) {
		x, inKept := a.Find(path)
		y, inRebuilt := b.Find(path)
		what := "its kind, mode or target differs"
		switch {
		case !inKept:
			what = "only the rebuild has it"
		case !inRebuilt:
			what = "the rebuild lacks it"
		case x.Kind == y.Kind && x.Kind != files.Link:
			if what, err = twoFiles(filepath.Join(kept, path), filepath.Join(rebuilt, path)); err != nil {
				return nil, err
			}
		}
		differences = append(differences, path+": "+what)
	}
	return differences, nil
}

func twoFiles(kept, rebuilt string) (string, error) {
	var parts [2]*io.SectionReader
	for i, path := range []string{kept, rebuilt} {
		f, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return "", err
		}
		parts[i] = io.NewSectionReader(f, 0, info.Size())
	}
	return locate(parts[0], parts[1]), nil
}

// locate names the first archive member or ELF section that differs, and the first such byte in it.
func locate(a, b *io.SectionReader) string {
	mine, theirs := split(a), split(b)
	for i := range min(len(mine), len(theirs)) {
		if mine[i].name != theirs[i].name {
			return fmt.Sprintf("it has %s where the rebuild has %s", mine[i].name, theirs[i].name)
		}
		if firstDifference(mine[i].content, theirs[i].content) >= 0 {
			return mine[i].name + ", " + locate(mine[i].content, theirs[i].content)
		}
	}
	return fmt.Sprintf("first at byte %d", firstDifference(a, b))
}

// firstDifference returns the offset of the first byte that differs, or -1.
func firstDifference(a, b *io.SectionReader) int64 {
	x, y := bufio.NewReader(io.NewSectionReader(a, 0, a.Size())), bufio.NewReader(io.NewSectionReader(b, 0, b.Size()))
	for at := int64(0); ; at++ {
		p, errP := x.ReadByte()
		q, errQ := y.ReadByte()
		if errP != nil && errQ != nil {
			return -1
		}
		if errP != nil || errQ != nil || p != q {
			return at
		}
	}
}

type part struct {
	name    string
	content *io.SectionReader
}

// split returns the members of an archive, or the sections of an ELF file, or nothing.
func split(r *io.SectionReader) (parts []part) {
	f, err := elf.NewFile(r)
	if err != nil {
		return members(r)
	}
	for _, s := range f.Sections {
		// The build id follows from the rest, so it would only hide the cause.
		if s.Type != elf.SHT_NOBITS && s.Name != ".note.gnu.build-id" {
			parts = append(parts, part{"section " + s.Name, io.NewSectionReader(r, int64(s.Offset), int64(s.FileSize))})
		}
	}
	return parts
}

// members reads a GNU ar archive, less its symbol index.
func members(r *io.SectionReader) (parts []part) {
	const magic, headerSize = "!<arch>\n", 60
	header := make([]byte, headerSize)
	if _, err := r.ReadAt(header, 0); err != nil || !strings.HasPrefix(string(header), magic) {
		return nil
	}
	var longNames []byte
	for at := int64(len(magic)); ; {
		if _, err := r.ReadAt(header, at); err != nil {
			return parts
		}
		size, err := strconv.ParseInt(strings.TrimSpace(string(header[48:58])), 10, 64)
		if err != nil || size < 0 {
			return parts
		}
		name, content := strings.TrimSpace(string(header[:16])), io.NewSectionReader(r, at+headerSize, size)
		at += headerSize + size + size%2
		if offset, err := strconv.ParseUint(strings.TrimPrefix(name, "/"), 10, 31); err == nil && int(offset) < len(longNames) {
			name, _, _ = strings.Cut(string(longNames[offset:]), "\n")
		}
		if name == "//" {
			longNames, _ = io.ReadAll(content)
		} else if !strings.HasPrefix(name, "/") {
			parts = append(parts, part{"object " + strings.TrimSuffix(name, "/"), content})
		}
	}
}
