package export

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/origin"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

// Satisfies reports whether an artifact's wheel meets an exact pin such as nvidia-nccl-cu12==2.21.5.
func Satisfies(a artifact.Artifact, pin string) bool {
	name, version, _ := strings.Cut(pin, "==")
	return strings.EqualFold(strings.ReplaceAll(name, "-", "_"), packageName(a)) && dotted.Find(version).Equal(a.Version)
}

func packageName(a artifact.Artifact) string {
	return fmt.Sprintf("nvidia_nccl_cu%d", a.CUDA().Major())
}

// Wheel returns a wheel that stands in for NVIDIA's nvidia-nccl-cuXX. Its version has a local part, which tells it from
// NVIDIA's and still satisfies an exact pin.
func Wheel(a artifact.Artifact) (File, error) {
	platform, err := platformTag(a.LibraryPath())
	if err != nil {
		return File{}, err
	}
	documents, err := origin.Documents(a)
	if err != nil {
		return File{}, err
	}
	w := wheel{a: a, documents: documents, name: packageName(a), tag: "py3-none-" + platform, version: a.WheelVersion()}
	return File{fmt.Sprintf("%s-%s-%s.whl", w.name, w.version, w.tag), w.write}, nil
}

type wheel struct {
	a                  artifact.Artifact
	documents          []origin.Document
	name, version, tag string
}

func (w wheel) write(out io.Writer) error {
	archive, info := zip.NewWriter(out), w.name+"-"+w.version+".dist-info/"
	var record [][]string
	add := func(name string, kind files.Kind, content io.Reader) error {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(kind.Mode())
		member, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		var size counter
		sum, err := files.HashReader(io.TeeReader(content, io.MultiWriter(member, &size)))
		record = append(record, []string{name, pyenv.RecordHash(sum), strconv.Itoa(int(size))})
		return err
	}
	metadata := fmt.Sprintf("Metadata-Version: 2.4\nName: %s\nVersion: %s\nSummary: NVIDIA NCCL for %s, built by ncclbuild\n",
		strings.ReplaceAll(w.name, "_", "-"), w.version, w.a.Targets().Names())
	for _, e := range w.a.Files {
		// A wheel cannot hold links, so like NVIDIA's it has the library under its soname alone.
		name := "nvidia/nccl/" + e.Path
		switch {
		case e.Path == w.a.Library:
			name = "nvidia/nccl/lib/" + artifact.Soname
		case !strings.Contains(e.Path, "/"):
			name, metadata = info+"licenses/"+e.Path, metadata+"License-File: "+e.Path+"\n"
		case !files.Within(e.Path, "include") && !files.Within(e.Path, artifact.RuntimeDir) && e.Path != artifact.Selftest:
			continue
		}
		f, err := os.Open(filepath.Join(w.a.Dir, e.Path))
		if err != nil {
			return err
		}
		err = add(name, e.Kind, f)
		if _ = f.Close(); err != nil {
			return err
		}
	}
	// XGBoost finds the library by the __file__ of these modules.
	for _, name := range []string{"nvidia/nccl/__init__.py", "nvidia/nccl/lib/__init__.py"} {
		if err := add(name, files.Regular, strings.NewReader("")); err != nil {
			return err
		}
	}
	for _, d := range w.documents {
		name := info + d.Name
		if d.Name == origin.SBOM {
			name = info + "sboms/" + d.Name // PEP 770 keeps this folder for bills of materials alone
		}
		if err := add(name, files.Regular, bytes.NewReader(d.Data)); err != nil {
			return err
		}
	}
	if err := add(info+"METADATA", files.Regular, strings.NewReader(metadata)); err != nil {
		return err
	}
	if err := add(info+"WHEEL", files.Regular, strings.NewReader("Wheel-Version: 1.0\nGenerator: ncclbuild\nRoot-Is-Purelib: false\nTag: "+w.tag+"\n")); err != nil {
		return err
	}
	var rows bytes.Buffer
	if err := csv.NewWriter(&rows).WriteAll(append(record, []string{info + "RECORD", "", ""})); err != nil {
		return err
	}
	if err := add(info+"RECORD", files.Regular, &rows); err != nil {
		return err
	}
	return archive.Close()
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
