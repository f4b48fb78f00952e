package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/internal/base/files"
)

// Limits bounds what an archive may unpack to.
type Limits struct {
	Bytes   int64
	Entries int
}

// take counts one entry against what is left of the limits, and reports whether it fits.
func (l *Limits) take(size int64) bool {
	if size > l.Bytes || l.Entries == 0 {
		return false
	}
	l.Bytes -= max(size, 0)
	l.Entries--
	return true
}

func (l Limits) exceeded() error {
	return fmt.Errorf("it holds more than the limit of %d MiB or %d files", l.Bytes>>20, l.Entries)
}

// UnpackFile is Unpack for a file, which may also be a zip archive.
func UnpackFile(path, dir string, limits Limits) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	magic := make([]byte, len(zipMagic))
	if _, err := f.ReadAt(magic, 0); err == nil && string(magic) == zipMagic {
		return unpackZip(path, dir, limits)
	}
	return Unpack(f, dir, limits)
}

// Unpack reads a tarball, plain or compressed with gzip, bzip2, xz or zstd, into an empty folder.
// Nothing is written outside that folder or over another entry, whatever the names and links in the archive.
func Unpack(r io.Reader, dir string, limits Limits) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	plain, err := Decompress(r)
	if err != nil {
		return err
	}
	defer plain.Close()
	in, left := tar.NewReader(plain), limits
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			const padding = 1 << 20
			_, err = io.Copy(io.Discard, io.LimitReader(plain, padding)) // the checksum comes last
			return err
		}
		if err != nil {
			return err
		}
		if !left.take(header.Size) {
			return limits.exceeded()
		}
		if err := unpackEntry(root, header, in); err != nil {
			return err
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name := filepath.Clean(header.Name)
	if !filepath.IsLocal(name) {
		return fmt.Errorf("its entry %q points outside the folder", header.Name)
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return nil
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg:
		kind := files.Regular
		if header.Mode&0o100 != 0 {
			kind = files.Executable
		}
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, kind.Mode())
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Chmod(kind.Mode()), f.Close())
	}
	return fmt.Errorf("its entry %q is neither a file, a folder nor a link", header.Name)
}

// Top returns the single folder in which an unpacked archive keeps everything, or dir itself.
func Top(dir string) string {
	entries, _ := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return isMacMetadata(e.Name()) })
	if len(entries) == 1 && entries[0].IsDir() {
		return filepath.Join(dir, entries[0].Name())
	}
	return dir
}
