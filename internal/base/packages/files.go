package packages

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"ncclbuild/internal/base/files"
)

// File is a file or a symbolic link that a package installs. The folders above it are implied.
type File struct {
	Path string // where it is installed, as in /usr/bin/tool

	// One of these gives the content.
	From string // a file to read
	Data []byte
	Link string // the target of a symbolic link

	Executable bool
	Licence    bool // `rpm --licensefiles` lists it
}

// entry is a file, a link or a folder of a package.
type entry struct {
	File
	isDir bool
	size  int64
}

func (e entry) isRegular() bool { return !e.isDir && e.Link == "" }

func (e entry) permissions() fs.FileMode {
	switch {
	case e.Link != "":
		return 0o777
	case e.isDir, e.Executable:
		return 0o755
	}
	return 0o644
}

// copyTo writes the content of a regular file.
func (e entry) copyTo(w io.Writer) error {
	if e.From == "" {
		_, err := io.Copy(w, bytes.NewReader(e.Data))
		return err
	}
	f, err := os.Open(e.From)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

// listEntries returns the files and the folders above them, sorted by path.
func listEntries(list []File) ([]entry, error) {
	byPath := map[string]entry{}
	for _, f := range list {
		if !path.IsAbs(f.Path) || path.Clean(f.Path) != f.Path || strings.ContainsAny(f.Path, "\n\x00") {
			return nil, fmt.Errorf("a package cannot hold a file named %q", f.Path)
		}
		if _, taken := byPath[f.Path]; taken {
			return nil, fmt.Errorf("a package cannot hold %s twice", f.Path)
		}
		e := entry{File: f, size: int64(len(f.Data))}
		if f.From != "" {
			info, err := os.Stat(f.From)
			if err != nil {
				return nil, err
			}
			e.size = info.Size()
		}
		byPath[f.Path] = e
	}
	for _, f := range list {
		for dir := path.Dir(f.Path); dir != "/"; dir = path.Dir(dir) {
			if other, taken := byPath[dir]; taken && !other.isDir {
				return nil, fmt.Errorf("a package cannot hold %s both as a file and as a folder", dir)
			}
			byPath[dir] = entry{File: File{Path: dir}, isDir: true}
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b entry) int { return strings.Compare(a.Path, b.Path) }), nil
}

// spool is a compressed archive in a file that has no name, so that nothing is left of it after a crash.
type spool struct {
	file *os.File
	size int64
}

// newSpool compresses what fill writes. It uses gzip, which every release of dpkg and rpm can read.
func newSpool(dir string, fill func(io.Writer) error) (spool, error) {
	file, err := os.OpenFile(files.TempName(dir), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return spool{}, err
	}
	s := spool{file: file}
	if err = os.Remove(file.Name()); err == nil {
		err = compress(file, fill)
	}
	if err == nil {
		s.size, err = file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		_ = file.Close()
	}
	return s, err
}

func (s spool) reader() *io.SectionReader { return io.NewSectionReader(s.file, 0, s.size) }

func compress(w io.Writer, fill func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(w, 1<<16)
	packer := gzip.NewWriter(buffered)
	if err := fill(packer); err != nil {
		return err
	}
	return errors.Join(packer.Close(), buffered.Flush())
}
