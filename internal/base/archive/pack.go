// Package archive writes reproducible tarballs, and unpacks archives that cannot be trusted.
package archive

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"ncclbuild/internal/base/files"
)

// Extra is a file or a link that is packed with a folder, and is not on the disk.
type Extra struct {
	Path string // as if it were below the folder
	Data []byte
	Link string // the target, for a link
}

// Pack writes the files and links below dir as a tar stream, with no times or owners.
func Pack(w io.Writer, dir string) error { return Tarball{}.Pack(w, dir) }

// Tarball says how to pack a folder.
type Tarball struct {
	Prefix string    // goes before each path
	Date   time.Time // of every file; the start of 1970 if it is zero
	Extras []Extra   // come last
	// Only, if it is not nil, says which of the folder's files and links to pack.
	Only func(rel string) bool
}

// Pack writes the files and links below dir as a tar stream, with no owners.
func (t Tarball) Pack(w io.Writer, dir string) error {
	out := tar.NewWriter(w)
	err := files.Walk(dir, nil, func(rel string, d fs.DirEntry) error {
		if t.Only != nil && !t.Only(rel) {
			return nil
		}
		path := filepath.Join(dir, rel)
		info, err := d.Info()
		if err != nil {
			return err
		}
		header := t.header(rel)
		if info.Mode()&0o100 != 0 {
			header.Mode = 0o755
		}
		if d.Type()&fs.ModeSymlink != 0 {
			header.Typeflag = tar.TypeSymlink
			if header.Linkname, err = os.Readlink(path); err != nil {
				return err
			}
			return out.WriteHeader(header)
		}
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		_, err = io.Copy(out, f)
		return err
	})
	for _, extra := range t.Extras {
		if err == nil {
			err = t.packExtra(out, extra)
		}
	}
	return errors.Join(err, out.Close())
}

func (t Tarball) header(rel string) *tar.Header {
	return &tar.Header{Name: filepath.Join(t.Prefix, rel), Mode: 0o644, ModTime: time.Unix(max(t.Date.Unix(), 0), 0), Format: tar.FormatPAX}
}

func (t Tarball) packExtra(out *tar.Writer, e Extra) error {
	header := t.header(e.Path)
	header.Typeflag, header.Size = tar.TypeReg, int64(len(e.Data))
	if e.Link != "" {
		header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, e.Link, 0o755
	}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err := out.Write(e.Data)
	return err
}
