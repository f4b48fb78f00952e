package elfx

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"regexp"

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
