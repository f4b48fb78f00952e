package toolchain

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/transfer"
	"ncclbuild/recipes"
)

// smallArchive returns a tarball in NVIDIA's layout, and the download that pins it.
func smallArchive(t *testing.T) ([]byte, Download) {
	var packed bytes.Buffer
	content := machine(t, map[string]string{"bin/nvcc": "nvcc", "lib/libcudart_static.a": "runtime", "LICENSE": "terms"})
	if err := (archive.Tarball{Prefix: "cuda_nvcc-archive"}).Pack(&packed, content.Root); err != nil {
		t.Fatal(err)
	}
	file := recipes.File{Name: "cuda_nvcc/linux/cuda_nvcc-linux-11.8.89-archive.tar.xz", SHA256: files.HashBytes(packed.Bytes()), Size: int64(packed.Len())}
	d, err := DownloadOf(receipt.Receipt{Provider: receipt.NVIDIA, Files: []recipes.File{file}})
	if err != nil {
		t.Fatal(err)
	}
	return packed.Bytes(), d
}

func TestDownloadsFromNVIDIA(t *testing.T) {
	defer func(pause, quiet time.Duration) { firstPause, transfer.Window = pause, quiet }(firstPause, transfer.Window)
	firstPause = 0
	good, d := smallArchive(t)
	faults := map[string]http.HandlerFunc{
		"busy":    func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"missing": http.NotFound,
		"cut":     func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(good[:100]) },
		"long":    func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(append(good[:len(good):len(good)], 0)) },
		"damaged": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(bytes.Replace(good, []byte("runtime"), []byte("RUNTIME"), 1))
		},
		"silent": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	}
	for _, c := range []struct {
		fault string
		times int32
		says  string // "" if the download succeeds
	}{
		{"busy", 0, ""}, {"busy", 3, ""}, {"cut", 1, ""}, {"damaged", 1, ""},
		{"busy", 4, "503"}, {"missing", 1, "404"}, {"cut", 4, "pinned size"}, {"long", 4, "pinned size"}, {"damaged", 4, "SHA-256"},
		{"silent", 4, "too slow or has stopped"},
	} {
		transfer.Window = map[bool]time.Duration{true: time.Millisecond, false: time.Hour}[c.fault == "silent"]
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) <= c.times {
				faults[c.fault](w, r)
			} else if r.URL.Path == "/redist/"+d.files[0].Name {
				_, _ = w.Write(good)
			}
		}))
		m := machine(t, nil)
		m.Env = m.Env.With(MirrorVariable + "=" + server.URL + "/redist/")
		var notes strings.Builder
		prefix, err := m.Provide(t.Context(), d, &notes)
		server.Close()

		_, there := m.Provided(d)
		first, _, _ := strings.Cut(notes.String(), "\n")
		switch left := files.Glob(string(m.Home), "toolchains/*/[^.]*"); {
		case !strings.Contains(first, "License"):
			t.Errorf("%+v: the licence does not come first:\n%s", c, &notes)
		case c.says != "" && (err == nil || !strings.Contains(err.Error(), c.says) || there || len(left) > 0):
			t.Errorf("%+v: %v, and it left %v", c, err, left)
		case c.says == "" && (err != nil || !files.Exists(prefix+"/lib64/libcudart_static.a") || !files.Exists(prefix+"/LICENSE.cuda_nvcc")):
			t.Errorf("%+v: %v, and it left %v", c, err, left)
		}
	}
}

func TestAFolderAsMirrorAndItsReceipt(t *testing.T) {
	good, d := smallArchive(t)
	m := machine(t, map[string]string{"mirror/" + d.files[0].Name: string(good)})
	m.Env = m.Env.With(MirrorVariable + "=" + m.Root + "/mirror")
	prefix, err := m.Provide(t.Context(), d, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	again, err := DownloadOf(m.Receipt(prefix + "/bin/nvcc"))
	if found, _ := m.Find(again); err != nil || found != prefix || again.CUDA().String() != "11.8" {
		t.Errorf("its receipt leads to %q: %v", found, err)
	}
}

func TestADamagedToolchainIsDownloadedAgain(t *testing.T) {
	good, d := smallArchive(t)
	m := machine(t, map[string]string{"mirror/" + d.files[0].Name: string(good)})
	m.Env = m.Env.With(MirrorVariable + "=" + m.Root + "/mirror")
	prefix, err := m.Provide(t.Context(), d, io.Discard)
	if notes, problem := m.SetAsideDamaged(); err != nil || problem != nil || len(notes) > 0 {
		t.Fatalf("a whole toolchain: %v, %v, %q", err, problem, notes)
	}
	lost := prefix + "/lib64/libcudart_static.a"
	if err := os.Remove(lost); err != nil {
		t.Fatal(err)
	}
	notes, err := m.SetAsideDamaged()
	if _, there := m.Provided(d); err != nil || there || len(notes) != 1 || !strings.Contains(notes[0], "libcudart_static.a") {
		t.Fatalf("it is still there: %t, with %q, %v", there, notes, err)
	}
	if _, err := m.Provide(t.Context(), d, io.Discard); err != nil || !files.Exists(lost) {
		t.Errorf("the second download lacks the file too: %v", err)
	}
}

// fakeConda writes down how it was called, and installs one package. It fails for exact packages while ROOT/gone exists.
const fakeConda = `#!/bin/sh
echo "cuda=$CONDA_OVERRIDE_CUDA glibc=$CONDA_OVERRIDE_GLIBC $8" >> ROOT/calls
case $8 in *=*=*) [ -e ROOT/gone ] && exit 1;; esac
/bin/mkdir -p "$7/conda-meta"
echo '{"name": "cuda-version", "version": "12.6", "build": "0", "sha256": "HASH", "size": 1}' > "$7/conda-meta/cuda-version-12.6-0.json"
`

func TestDownloadsFromCondaForge(t *testing.T) {
	served, other := files.HashWords("served"), files.HashWords("other")
	for _, c := range []struct {
		name, glibc string
		pinned      files.Digest
		gone, lock  bool
		want        string
	}{
		{"pinned, under an old driver", "2.28", served, false, false, "cuda=12.6 glibc=2.28 cuda-version=12.6=0\n<nil>"},
		{"a pin is gone", "2.28", served, true, false, "cuda-version=12.6\n<nil> warning: a package pinned"},
		{"a lock's package is gone", "2.28", served, true, true, "=0\ncould not install"},
		{"another hash", "2.28", other, false, false, "should have " + string(other)},
		{"an old host", "2.17", served, false, false, "it has glibc 2.17"},
	} {
		m := machine(t, map[string]string{
			"bin/micromamba": strings.ReplaceAll(fakeConda, "HASH", string(served)), "bin/getconf": "#!/bin/sh\necho glibc " + c.glibc,
			map[bool]string{true: "gone", false: "there"}[c.gone]: "",
		})
		m.Env = m.Env.With("CONDA_OVERRIDE_CUDA=11.4")
		d := condaToolkit(recipes.Catalog{}, dotted.Find("12.6"))
		d.files = []recipes.File{{Name: "cuda-version=12.6=0", SHA256: c.pinned}}
		if c.lock {
			d = lockedPackages(d.files)
		}
		var notes strings.Builder
		_, err := m.Provide(t.Context(), d, &notes)
		calls, _ := os.ReadFile(m.Root + "/calls")
		_, later, _ := strings.Cut(notes.String(), "\n")
		_, there := m.Provided(d)
		if got := fmt.Sprintf("%s%v %s", calls, err, later); !strings.Contains(got, c.want) || there != (err == nil) {
			t.Errorf("%s: %s (fix: %s)", c.name, got, fault.FixOf(err))
		}
	}
}

func TestEveryDefaultToolchainIsPinned(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("conda-forge's packages are pinned for x86-64 only")
	}
	m := machine(t, nil)
	for _, d := range []Download{condaToolkit(recipes.Catalog{}, dotted.Find("12.6")), condaToolkit(recipes.Catalog{}, dotted.Find("13.0")), m.CompilerOffers()[11].Download} {
		if d.Size() == 0 {
			t.Errorf("%s has no pinned files", d.Name())
		}
	}
	for version, archives := range map[string]int{"11.4": 3, "11.8": 3, "12.6": 3, "12.9": 3, "13.0": 5} {
		d, err := DownloadOf(receipt.Receipt{Provider: receipt.NVIDIA, Files: m.Catalog.Archives(dotted.Find(version))})
		if err != nil || len(d.files) != archives || d.CUDA().String() != version {
			t.Errorf("CUDA %s has %+v: %v", version, d, err)
		}
	}
}
