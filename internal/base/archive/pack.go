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

// Pack writes the files and links below dir, and then the extras, as a tar stream under prefix, with no times or owners.
func Pack(w io.Writer, dir, prefix string, extras ...Extra) error {
	out := tar.NewWriter(w)
	err := files.Walk(dir, nil, func(rel string, d fs.DirEntry) error {
		path := filepath.Join(dir, rel)
		info, err := d.Info()
		if err != nil {
			return err
		}
		header := plainHeader(filepath.Join(prefix, rel))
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
	for _, extra := range extras {
		if err == nil {
			err = extra.pack(out, prefix)
		}
	}
	return errors.Join(err, out.Close())
}

func plainHeader(name string) *tar.Header {
	return &tar.Header{Name: name, Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
}

func (e Extra) pack(out *tar.Writer, prefix string) error {
	header := plainHeader(filepath.Join(prefix, e.Path))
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
