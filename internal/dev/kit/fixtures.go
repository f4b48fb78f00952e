package kit

import (
	"archive/zip"
	"compress/flate"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

// Library compiles C source into a shared library whose soname is its file name, and returns its path.
func (s *Shell) Library(path, source string, flags ...string) string {
	s.T.Helper()
	if !filepath.IsAbs(path) {
		path = s.Path(path)
	}
	Check(s.T, os.MkdirAll(filepath.Dir(path), 0o755))
	_ = os.Remove(path)
	cmd := s.Command(Program(s.T, "gcc"), append([]string{
		"-shared", "-fPIC", "-nostdlib", "-o", path, "-Wl,-soname," + filepath.Base(path), "-Wl,--no-as-needed", "-x", "c", "-", "-x", "none",
	}, flags...)...)
	cmd.Env, cmd.Stdin = s.Env.With("PATH="+os.Getenv("PATH")), strings.NewReader(source) // the shell's own may have no assembler
	Finish(s.T, cmd).Want(0)
	return path
}

// RPath returns the linker flag for a DT_RPATH.
func RPath(path string) string { return "-Wl,--disable-new-dtags,-rpath," + path }

// RunPath returns the linker flag for a DT_RUNPATH.
func RunPath(path string) string { return "-Wl,--enable-new-dtags,-rpath," + path }

// Calls returns the source of a library that cannot load without those functions.
func Calls(functions ...string) (source string) {
	for _, f := range functions {
		source += fmt.Sprintf("int %s(void); void* use_%[1]s = %[1]s;\n", f)
	}
	return source
}

// GPUCode returns C source for a fatbin with machine code for one capability.
func GPUCode(sm int) string { return fatbin(2, sm) }

// PTXCode is GPUCode for PTX.
func PTXCode(sm int) string { return fatbin(1, sm) }

func fatbin(kind, sm int) string {
	return fmt.Sprintf(`__attribute__((section(".nv_fatbin"), aligned(8))) const unsigned fatbin_%d_%d[4 + 16 + 16] = `+
		"{0xba55ed50, 0x100001, 128, 0, 0x101000%[1]d, 64, 64, 0, 0, 0, 0, %[2]d};\n", kind, sm)
}

// NCCLSource returns C source for a small stand-in for a release, with those of a few telling functions that it has.
func NCCLSource(version string) string {
	release := recipes.Release{Version: dotted.Find(version)}
	source := fmt.Sprintf("const char banner[] = \"NCCL version %s+cuda12.6\";\nint ncclGetVersion(int* v) { *v = %d; return 0; }\n", version, artifact.VersionCode(release.Version))
	for _, f := range []string{"ncclAllReduce", "ncclRedOpDestroy", "ncclCommRegister", "ncclCommResume"} {
		if (recipes.Catalog{}).Lacks(release, []string{f}) == nil {
			source += "int " + f + "(void) { return 0; }\n"
		}
	}
	return source
}

// NCCL compiles NCCLSource, with more source after it.
func (s *Shell) NCCL(path, version string, more ...string) string {
	s.T.Helper()
	return s.Library(path, NCCLSource(version)+strings.Join(more, ""), "-Wl,-soname,"+artifact.Soname)
}

// Artifact makes an artifact around a stand-in for a release, with code for one capability. More inputs may follow.
func (s *Shell) Artifact(version string, sm int, inputs ...string) artifact.Artifact {
	s.T.Helper()
	dir := Must(os.MkdirTemp(s.Dir, "artifact"))(s.T)
	m := artifact.Manifest{Tag: "v" + version + "-1", Pinned: true, Version: dotted.Find(version), Library: "lib/libnccl.so." + version, Reproducible: true}
	release, _ := recipes.Catalog{}.Find(version)
	if !release.Pinned() {
		release.Tree = files.HashWords(version)
	}
	m.Spec = Must(spec.Read(append([]string{
		"method 1", "platform linux/" + runtime.GOARCH, "source " + string(release.Tree),
		"gencode " + gencode.List{gencode.Machine(gencode.Arch{Capability: gencode.Capability(sm)})}.String(), "fast off", "symbols off", "cuda 12.6.85",
	}, inputs...)))(s.T)
	s.NCCL(filepath.Join(dir, m.Library), version, GPUCode(sm))
	Check(s.T, os.Symlink(filepath.Base(m.Library), dir+"/lib/"+artifact.Soname))
	Check(s.T, os.Symlink(artifact.Soname, dir+"/lib/"+artifact.LinkName))
	s.Write(dir+"/include/nccl.h", "#define NCCL_MAJOR 2\n// "+version+"\n")
	s.Write(dir+"/include/nccl_device/core.h", "// core\n")
	s.Write(dir+"/LICENSE.txt", "a licence\n")
	s.Write(dir+"/"+artifact.PkgConfig, string(artifact.PkgConfigText("${pcfiledir}/../..", m.Version)))
	return Must(artifact.Seal(dir, m))(s.T)
}

// Venv is a real virtual environment.
type Venv struct{ Dir, Python, Site string }

// Venv makes a virtual environment, with no pip unless asked.
func (s *Shell) Venv(name string, withPip bool) Venv {
	s.T.Helper()
	args := []string{"-m", "venv", s.Path(name)}
	if !withPip {
		args = append(args, "--without-pip")
	}
	s.Exec(Program(s.T, "python3"), args...).Want(0)
	return VenvAt(s.Path(name))
}

// VenvAt describes an environment that exists.
func VenvAt(dir string) Venv {
	return Venv{dir, dir + "/bin/python", files.Real(files.Glob(dir, "lib/python3*/site-packages")[0])}
}

// Option returns -python for the environment.
func (v Venv) Option() string { return "-python=" + v.Dir }

// NCCL returns the place of a wheel's NCCL.
func (v Venv) NCCL() string { return v.Site + "/nvidia/nccl/lib/" + artifact.Soname }

// Extension adds a package, below site, whose import loads a library that finds NCCL as torch's wheels do and needs those functions.
func (s *Shell) Extension(site, name string, functions ...string) {
	s.T.Helper()
	s.Importer(site, name, Calls(functions...), RPath("$ORIGIN/../../nvidia/nccl/lib"), s.NCCL("link/"+artifact.Soname, "2.29.7"))
}

// Importer adds a package whose import loads one library, lib/lib<name>_cuda.so.
func (s *Shell) Importer(site, name, source string, flags ...string) {
	s.T.Helper()
	s.Library(fmt.Sprintf("%s/%s/lib/lib%[2]s_cuda.so", site, name), source, flags...)
	s.Write(site+"/"+name+"/__init__.py", fmt.Sprintf("import ctypes, os\nlibrary = ctypes.CDLL(os.path.dirname(__file__) + '/lib/lib%s_cuda.so')\n", name))
	if name == "torch" {
		s.Write(site+"/torch/version.py", "__version__ = '2.5.1'\ncuda: Optional[str] = '12.4'\n")
	}
}

// Record writes a package's dist-info into site, listing the files below one of site's folders.
func (s *Shell) Record(site, folder, name, version string, requires ...string) {
	s.T.Helper()
	info := strings.ReplaceAll(name, "-", "_") + "-" + version + ".dist-info"
	metadata := fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, version)
	for _, requirement := range requires {
		metadata += "Requires-Dist: " + requirement + "\n"
	}
	s.Write(site+"/"+info+"/METADATA", metadata)
	s.Write(site+"/"+info+"/WHEEL", "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: false\nTag: py3-none-any\n")
	record := info + "/RECORD,,\n"
	for _, dir := range []string{folder, info} {
		for _, e := range Must(files.ReadTree(site+"/"+dir, nil))(s.T) {
			record += fmt.Sprintf("%s/%s,%s,%d\n", dir, e.Path, pyenv.RecordHash(e.SHA256), files.Size(site+"/"+dir+"/"+e.Path))
		}
	}
	s.Write(site+"/"+info+"/RECORD", record)
}

// Wheel makes a wheel, in the shell's wheels folder, of what fill puts below one folder of a staging site.
func (s *Shell) Wheel(folder, name, version string, fill func(site string), requires ...string) string {
	s.T.Helper()
	site := Must(os.MkdirTemp(s.Dir, "wheel"))(s.T)
	fill(site)
	s.Record(site, folder, name, version, requires...)
	path := s.Write(fmt.Sprintf("wheels/%s-%s-py3-none-any.whl", strings.ReplaceAll(name, "-", "_"), version), "")
	out := Must(os.Create(path))(s.T)
	archive := zip.NewWriter(out)
	archive.RegisterCompressor(zip.Deflate, fastDeflate)
	Check(s.T, archive.AddFS(os.DirFS(site)))
	Check(s.T, archive.Close())
	Check(s.T, out.Close())
	return path
}

// Torch makes the wheel of a stand-in for torch, with code for one capability and an NCCL of its own.
func (s *Shell) Torch(version, cuda string, sm int) string {
	s.T.Helper()
	return s.Wheel("torch", "torch", version, func(site string) {
		s.Importer(site, "torch", Calls("ncclAllReduce")+GPUCode(sm), RPath("$ORIGIN"), s.NCCL(site+"/torch/lib/"+artifact.Soname, "2.21.5", GPUCode(sm)))
		s.Write(site+"/torch/version.py", fmt.Sprintf("__version__ = %q\ncuda = %q\n", version, cuda))
	})
}

// Snapshot records all below a folder: kinds, modes, link targets and contents.
type Snapshot struct {
	dir     string
	entries map[string]string
}

// Snap takes a snapshot.
func Snap(t testing.TB, dir string) Snapshot {
	t.Helper()
	entries := map[string]string{}
	Check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		entry, _ := files.Describe(path)
		entries[path[len(dir):]] = info.Mode().String() + " " + entry.SHA256.Short()
		return nil
	}))
	return Snapshot{dir, entries}
}

// Unchanged ends the test if the folder is no longer as it was.
func (s Snapshot) Unchanged(t testing.TB) {
	t.Helper()
	if diff := cmp.Diff(s.entries, Snap(t, s.dir).entries); diff != "" {
		t.Fatalf("%s changed:\n%s", s.dir, diff)
	}
}

func fastDeflate(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.NoCompression) }
