package archive

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRefusedZips(t *testing.T) {
	type entry struct {
		name, content string
		mode          fs.FileMode
	}
	for i, entries := range [][]entry{
		{{"../out", "", 0o644}},
		{{"up", "..", fs.ModeSymlink}, {"up/out", "", 0o644}},
		{{"a", strings.Repeat("x", 1001), 0o644}},
	} {
		var data bytes.Buffer
		w := zip.NewWriter(&data)
		for _, e := range entries {
			header := &zip.FileHeader{Name: e.name, Method: zip.Deflate}
			header.SetMode(e.mode)
			content, _ := w.CreateHeader(header)
			_, _ = content.Write([]byte(e.content))
		}
		_ = w.Close()
		path, parent := filepath.Join(t.TempDir(), "a.zip"), t.TempDir()
		if os.WriteFile(path, data.Bytes(), 0o644) != nil || os.Mkdir(parent+"/in", 0o755) != nil {
			t.Fatal("cannot write")
		}
		err := UnpackFile(path, parent+"/in", Limits{1000, 10})
		if made, _ := os.ReadDir(parent); err == nil || len(made) != 1 {
			t.Errorf("archive %d gives %v and %v", i, err, made)
		}
	}
}
