package archive

import (
	"archive/tar"
	"archive/zip"
	"io"
	"io/fs"
	"math"
	"os"
)

func unpackZip(path, dir string, limits Limits) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	in, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer in.Close()
	left := limits
	for _, f := range in.File {
		// The reader fails on an entry that is longer than it says.
		if !left.take(int64(min(f.UncompressedSize64, math.MaxInt64))) {
			return limits.exceeded()
		}
		if err := unpackZipEntry(root, f); err != nil {
			return err
		}
	}
	return nil
}

func unpackZipEntry(root *os.Root, f *zip.File) error {
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	var target []byte
	if f.Mode()&fs.ModeSymlink != 0 {
		const longestPath = 4096
		if target, err = io.ReadAll(io.LimitReader(content, longestPath)); err != nil {
			return err
		}
	}
	header, err := tar.FileInfoHeader(f.FileInfo(), string(target))
	if err != nil {
		return err
	}
	header.Name = f.Name
	return unpackEntry(root, header, content)
}
