package archive

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func tarball(headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		_ = w.WriteHeader(&h)
		_, _ = w.Write(make([]byte, h.Size))
	}
	_ = w.Close()
	return out.Bytes()
}

var refused = [][]byte{
	tarball(tar.Header{Name: "../out"}),
	tarball(tar.Header{Name: "/out"}),
	tarball(tar.Header{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "up/out"}),
	tarball(tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "../out"}, tar.Header{Name: "a"}),
	tarball(tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "../in"}),
	tarball(tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}),
	tarball(tar.Header{Name: "a", Size: 600}, tar.Header{Name: "b", Size: 600}),
	tarball(tar.Header{Name: "a", Size: 600})[:700],
}

func unpackInside(t *testing.T, data []byte) error {
	parent := t.TempDir()
	if err := os.Mkdir(filepath.Join(parent, "in"), 0o755); err != nil {
		t.Fatal(err)
	}
	err := Unpack(bytes.NewReader(data), filepath.Join(parent, "in"), Limits{1000, 10})
	if entries, _ := os.ReadDir(parent); len(entries) != 1 {
		t.Errorf("wrote outside the folder: %v", entries)
	}
	return err
}

func TestRefused(t *testing.T) {
	for i, data := range refused {
		if unpackInside(t, data) == nil {
			t.Errorf("archive %d is accepted", i)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	for _, data := range refused {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { _ = unpackInside(t, data) })
}
