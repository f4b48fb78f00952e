package install

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/pyenv"
)

// fixtures are compiled once, and serve any number of worlds.
type fixtures struct {
	shell     *kit.Shell
	artifacts []artifact.Artifact
	libraries map[string]string // the content of an NCCL that ncclbuild did not build, by its version
	loads     map[files.Digest]bool
	other     string // the content of a library that is not NCCL
}

func newFixtures(t *testing.T) *fixtures {
	s := kit.NewShell(t)
	f := &fixtures{shell: s, libraries: map[string]string{}, loads: map[files.Digest]bool{}}
	f.artifacts = []artifact.Artifact{s.Artifact("2.27.3", 70), s.Artifact("2.29.7", 70), s.Artifact("2.29.7", 80)}
	f.other = string(kit.Must(os.ReadFile(s.Library("libother.so", "")))(t))
	var paths []string
	for _, a := range f.artifacts {
		paths = append(paths, a.LibraryPath())
	}
	for _, version := range []string{"2.9.9", "2.20.5", "2.21.5"} {
		path := s.NCCL(version+"/"+artifact.Soname, version)
		f.libraries[version], paths = string(kit.Must(os.ReadFile(path))(t)), append(paths, path)
	}
	// The real loader loads each library here, so that later a hash is enough to show that a file loads.
	for _, path := range paths {
		s.Exec(kit.Program(t, "python3"), "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).ncclGetVersion", path).Want(0)
		f.loads[kit.Must(files.Hash(path))(t)] = true
	}
	return f
}

// layout is how NCCL lies in an environment before the first install.
type layout string

const (
	fromWheel     layout = "a wheel"
	linkedInside  layout = "a wheel, with nvidia as a relative link"
	linkedOutside layout = "a link to a build folder outside"
	byHand        layout = "a library that no package owns"
	plainPrefix   layout = "a prefix"
)

var layouts = []layout{fromWheel, linkedInside, linkedOutside, byHand, plainPrefix}

// world is an environment on disk, and a folder beside it that nothing may change.
type world struct {
	*fixtures
	t       *testing.T
	layout  layout
	dir     string
	env     string // may be moved
	outside kit.Snapshot
	decoys  map[string]string // the content of the user's own files, by their paths below the base
}

func (f *fixtures) newWorld(t *testing.T, l layout) *world {
	dir := files.Real(t.TempDir())
	w := &world{fixtures: f, t: t, layout: l, dir: dir, env: dir + "/env", decoys: map[string]string{}}
	w.write(dir+"/outside/lib/"+artifact.Soname, f.libraries["2.9.9"])
	w.write(dir+"/outside/include/nccl.h", "// outside\n")
	kit.Check(t, os.MkdirAll(w.path(""), 0o755))
	top := w.installer().Top
	switch l {
	case linkedInside:
		kit.Check(t, os.Mkdir(w.env+"/nv", 0o755))
		kit.Check(t, os.Symlink("../../nv", w.path("nvidia")))
		w.pipInstall("2.20.5")
	case fromWheel:
		w.pipInstall("2.20.5")
	case linkedOutside:
		kit.Check(t, os.Mkdir(w.path("nvidia"), 0o755))
		kit.Check(t, os.Symlink(dir+"/outside", w.path(top)))
		top = "elsewhere"
	case byHand:
		w.write(w.library(), f.libraries["2.9.9"])
	case plainPrefix:
		w.write(w.library()+".9.9", f.libraries["2.9.9"])
		kit.Check(t, os.Symlink(artifact.Soname+".9.9", w.library()))
	}
	for _, rel := range []string{
		"nvidia/cublas/lib/libcublas.so.12", filepath.Join(top, "lib/libnccl-net.so"), filepath.Join(top, "include/mine.h"), "1/old/0",
	} {
		w.plant(rel)
	}
	w.outside = kit.Snap(t, dir+"/outside")
	return w
}

func (w *world) installer() Installer {
	target := Target{Kind: Wheel, Base: w.path(""), Top: wheelTop}
	if w.layout == plainPrefix {
		target = Target{Kind: Prefix, Base: w.path("")}
	}
	return Installer{Target: target, Notes: io.Discard}
}

func (w *world) path(rel string) string { return filepath.Join(w.env, "lib/site", rel) }
func (w *world) library() string        { return w.installer().LibraryPath() }

// loaded returns the hash of the file that the loader would find, or "".
func (w *world) loaded() files.Digest {
	sum, _ := files.Hash(w.library())
	return sum
}

// write replaces a file as pip does, and so never writes into a file that has another name.
func (w *world) write(path, content string) {
	kit.Check(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	_ = os.Remove(path)
	kit.Check(w.t, os.WriteFile(path, []byte(content), 0o644))
}

func (w *world) plant(rel string) {
	w.decoys[rel] = "the user's own " + rel
	if strings.Contains(rel, ".so") {
		w.decoys[rel] = w.other + w.decoys[rel]
	}
	w.write(w.path(rel), w.decoys[rel])
}

func (w *world) checkDecoys() {
	w.t.Helper()
	w.outside.Unchanged(w.t)
	for rel, want := range w.decoys {
		if got, err := os.ReadFile(w.path(rel)); string(got) != want {
			w.t.Fatalf("the decoy %s holds %q: %v", rel, got, err)
		}
	}
}

// tree describes all in the environment but its state folder, by paths that survive a move.
func (w *world) tree() map[string]string {
	entries := map[string]string{}
	kit.Check(w.t, filepath.WalkDir(w.env, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if d.Name() == stateDir {
			return filepath.SkipDir
		}
		entry, _ := files.Describe(path)
		entries[kit.Must(filepath.Rel(w.path(""), path))(w.t)] = fmt.Sprint(kit.Must(d.Info())(w.t).Mode(), " ", entry.SHA256.Short())
		return nil
	}))
	return entries
}

// stored counts the distinct files in the state folder that have some content.
func (w *world) stored(sum files.Digest) int {
	var seen []fs.FileInfo
	_ = files.Walk(w.path(stateDir), nil, func(rel string, d fs.DirEntry) error {
		if got, _ := files.Hash(w.path(stateDir + "/" + rel)); got != sum || !d.Type().IsRegular() {
			return nil
		}
		info := kit.Must(d.Info())(w.t)
		for _, other := range seen {
			if os.SameFile(info, other) {
				return nil
			}
		}
		seen = append(seen, info)
		return nil
	})
	return len(seen)
}

// wheel returns the installed NCCL package, if there is one.
func (w *world) wheel() (pyenv.Package, bool) {
	if packages := pyenv.WheelsIn(w.path(""), "nvidia_nccl_cu12-*"); len(packages) > 0 {
		return packages[0], true
	}
	return pyenv.Package{}, false
}

// pipInstall unpacks a wheel over whatever is there, and writes its RECORD.
func (w *world) pipInstall(version string) {
	info := "nvidia_nccl_cu12-" + version + ".dist-info"
	var record strings.Builder
	for _, file := range [][2]string{
		{wheelTop + "/__init__.py", ""},
		{wheelTop + "/include/nccl.h", "// wheel " + version},
		{wheelTop + "/include/nccl_device/core.h", "// core\n"}, // the artifacts have the same
		{wheelTop + "/lib/" + artifact.Soname, w.libraries[version]},
		{info + "/METADATA", "Metadata-Version: 2.1\nName: nvidia-nccl-cu12\nVersion: " + version},
	} {
		w.write(w.path(file[0]), file[1])
		fmt.Fprintf(&record, "%s,%s,%d\r\n", file[0], pyenv.RecordHash(files.HashBytes([]byte(file[1]))), len(file[1]))
	}
	w.write(w.path(info+"/RECORD"), record.String()+info+"/RECORD,,\r\n")
}

// pipUninstall removes what RECORD lists, whatever its hash, and the folders that this empties.
func (w *world) pipUninstall(p pyenv.Package) {
	for _, row := range kit.Must(p.Rows())(w.t) {
		_ = os.Remove(w.path(row[0]))
		for dir := filepath.Dir(w.path(row[0])); isFolder(dir) && os.Remove(dir) == nil; {
			dir = filepath.Dir(dir)
		}
	}
}
