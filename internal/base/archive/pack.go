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

// Pack writes the files and links below dir as a tar stream, under prefix, with no times or owners.
func Pack(w io.Writer, dir, prefix string) error {
	out := tar.NewWriter(w)
	err := files.Walk(dir, nil, func(rel string, d fs.DirEntry) error {
		path := filepath.Join(dir, rel)
		info, err := d.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Name: filepath.Join(prefix, rel), Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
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
	return errors.Join(err, out.Close())
}
