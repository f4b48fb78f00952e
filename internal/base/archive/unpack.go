package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"ncclbuild/internal/base/files"
)

// Limits bounds what an archive may unpack to.
type Limits struct {
	Bytes   int64
	Entries int
}

// UnpackFile is Unpack for a file.
func UnpackFile(path, dir string, limits Limits) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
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
	plain, err := decompress(bufio.NewReader(r))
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
		if header.Size > left.Bytes || left.Entries == 0 {
			return fmt.Errorf("it holds more than the limit of %d MiB or %d files", limits.Bytes>>20, limits.Entries)
		}
		left.Bytes, left.Entries = left.Bytes-max(header.Size, 0), left.Entries-1
		if err := unpackEntry(root, header, in); err != nil {
			return err
		}
	}
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	magic, _ := r.Peek(4)
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.HasPrefix(magic, []byte("BZh")):
		return io.NopCloser(bzip2.NewReader(r)), nil
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(32<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zX")):
		// This reader also takes the BCJ filters, with which archives of programs may be packed.
		decoder, err := xz.NewReader(r, 0)
		return io.NopCloser(decoder), err
	case bytes.HasPrefix(magic, []byte("PK")):
		return nil, errors.New("zip archives are not read")
	}
	return io.NopCloser(r), nil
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
	if entries, err := os.ReadDir(dir); err == nil && len(entries) == 1 && entries[0].IsDir() {
		return filepath.Join(dir, entries[0].Name())
	}
	return dir
}
