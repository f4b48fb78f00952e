package elfx

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func fatbin(words ...uint32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, words)
	return data
}

var sample = fatbin(fatbinMagic, 0x100001, 112, 0,
	kindCubin, 48, 16, 0, 0, 0, 0, 90, 0, 0, flagArchOnly, 0, 1, 2, 3, 4,
	kindPTX, 48, 0, 0, 0, 0, 0, 70, 0, 0, 0, 0)

func parse(data []byte) (Images, error) {
	return ParseFatbins(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

func TestParseFatbins(t *testing.T) {
	got, err := parse(bytes.Join([][]byte{sample, sample}, make([]byte, 8)))
	if _, hasPTX := got[Image{70, "", true}]; err != nil || got[Image{90, "a", false}] != 32 || !hasPTX {
		t.Errorf("%v, %v", got, err)
	}
	if _, err := parse(sample[:100]); err == nil {
		t.Error("a truncated fatbin is accepted")
	}
}

func FuzzParseFatbins(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		images, _ := parse(data)
		for image, size := range images {
			if size < 0 || size > int64(len(data)) {
				t.Errorf("%v has %d bytes", image, size)
			}
		}
	})
}

// FuzzDamagedELF changes and cuts a real library.
func FuzzDamagedELF(f *testing.F) {
	paths, _ := filepath.Glob("/lib*/*/librt.so.1")
	if len(paths) == 0 {
		f.Skip("there is no librt.so.1 to damage")
	}
	library, err := os.ReadFile(paths[0])
	if err != nil {
		f.Fatal(err)
	}
	for i := range 200 {
		f.Add(uint16(i*331), byte(i*37), uint16(i%4*i*50))
	}
	path := filepath.Join(f.TempDir(), "lib.so")
	f.Fuzz(func(t *testing.T, at uint16, value byte, cut uint16) {
		data := bytes.Clone(library)
		data[int(at)%len(data)] = value
		if err := os.WriteFile(path, data[:len(data)-int(cut)%len(data)], 0o644); err != nil {
			t.Fatal(err)
		}
		_, errRead := Read(path)
		_, errExports := Exports(path)
		_, errBanner := ReadBanner(path)
		for _, err := range []error{errRead, errExports, errBanner} {
			if err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrForeign) {
				t.Error(err)
			}
		}
	})
}
