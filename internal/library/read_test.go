package library_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/library"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

func shell(t *testing.T) *kit.Shell {
	return &kit.Shell{T: t, Dir: files.Real(t.TempDir()), Env: run.Env{"PATH=" + kit.SystemPath}}
}

func TestAManifestCountsOnlyForTheFileWithItsHash(t *testing.T) {
	s := shell(t)
	a := s.Artifact("2.29.7", 70, "only sendrecv")
	if got := kit.Must(library.Read(a.Dir+"/lib/"+artifact.Soname, ""))(t); !got.Partial || got.Key != a.Key {
		t.Errorf("the artifact's own library reads as %+v", got)
	}
	s.NCCL(a.LibraryPath(), "2.21.5", kit.GPUCode(80))
	got := kit.Must(library.Find(a.Dir, t.TempDir(), ""))(t)
	if got.Partial || got.Key != "" || got.Version.String() != "2.21.5" || got.Code.Names() != "sm_80" {
		t.Errorf("another library in its place reads as %+v", got)
	}
}

func TestACopyIsKnownThroughTheCache(t *testing.T) {
	s := shell(t)
	home := cache.Dir(s.Path("cache"))
	keep := func(a artifact.Artifact) {
		kit.Check(t, files.Copy(a.LibraryPath(), s.Path(a.Key.Short()), 0o644))
		kit.Check(t, os.Rename(a.Dir, filepath.Join(kit.Must(home.Make(cache.Artifacts))(t), string(a.Key))))
	}
	partial := s.Artifact("2.29.7", 70, "only sendrecv")
	keep(partial)
	copied := s.Path(partial.Key.Short())
	if got := kit.Must(library.Read(copied, home))(t); !got.Partial || got.Key != partial.Key {
		t.Errorf("the copy reads as %+v", got)
	}
	keep(s.Artifact("2.29.7", 70))
	if kit.Must(library.Read(copied, home))(t).Partial {
		t.Error("a library with the bytes of a whole build counts as partial")
	}
}

func TestFewKernelsShowInAnyonesLibrary(t *testing.T) {
	s := shell(t)
	for rows, want := range map[string]bool{"0, 0, 1, 1" + strings.Repeat(", -1", 50): false, "0" + strings.Repeat(", 1", 50): true} {
		path := s.NCCL("libnccl.so.2", "2.29.7", `__attribute__((visibility("hidden"))) const int ncclDevFuncRowToId[] = {`+rows+"};")
		if got := kit.Must(library.Read(path, ""))(t).Partial; got != want {
			t.Errorf("the rows %s are partial: %t", rows, got)
		}
	}
}

func TestOfSeveralLibrariesAFolderGivesTheOneInUse(t *testing.T) {
	s := shell(t)
	for _, release := range []string{"2.9.9", "2.21.5", "2.20.5"} {
		s.NCCL("p/lib/libnccl.so."+release, release)
	}
	want := func(release string) {
		t.Helper()
		if got := kit.Must(library.Find(s.Path("p"), t.TempDir(), ""))(t).Version; got.String() != release {
			t.Errorf("found %s, want %s", got, release)
		}
	}
	want("2.21.5")
	kit.Check(t, os.Symlink("libnccl.so.2.20.5", s.Path("p/lib/libnccl.so")))
	want("2.20.5")
	kit.Check(t, os.Symlink("libnccl.so.2.9.9", s.Path("p/lib/libnccl.so.2")))
	want("2.9.9")
}

func TestAPackagesOwnFunctionsAreNotAskedOfNCCL(t *testing.T) {
	s := shell(t)
	nccl, own := s.NCCL("link/"+artifact.Soname, "2.29.7"), s.Library("site/ops/lib/libown.so", "int ncclOwnHelper(void) { return 0; }")
	s.Importer(s.Path("site"), "ops", kit.Calls("ncclAllReduce", "ncclOwnHelper", "ncclOfTomorrow"), kit.RPath("$ORIGIN"), nccl, own)
	env := &pyenv.Env{Prefix: s.Dir, Sites: []string{s.Path("site")}}
	if got := library.Here(t.Context(), toolchain.Machine{}, toolchain.Hardware{}, env).Needs.Symbols; !slices.Equal(got, []string{"ncclAllReduce", "ncclOfTomorrow"}) {
		t.Errorf("the environment needs %q", got)
	}
}
