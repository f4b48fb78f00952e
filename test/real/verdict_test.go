package real

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/system/elfx"
)

func TestCIAnInstallKeepsTheTargetsOfTheEarlierOne(t *testing.T) {
	s := k80Shell(t)
	source, v := "-source="+mini(s, "new"), s.Venv("venv", false)
	code := func() string {
		return kit.JSON[install.Status](s.Run("status", "-json", v.Option()).Want(0)).Gencode.Names()
	}
	s.GPUs(kit.H100).Run("install", source, v.Option(), "-cuda=11.8").Want(0)
	s.GPUs(kit.V100).Run("status", v.Option()).Want(1, "no code for Tesla V100")
	s.Run("install", source, v.Option(), "-cuda=11.8").Want(0, "keeping the code for sm_90")
	if got := code(); got != "sm_70, sm_90, compute_90" {
		t.Errorf("the second install has %s", got)
	}
	s.Run("selftest", source, v.Option(), "-cuda=11.8").Want(0)
	s.GPUs(kit.H100).Run("install", source, v.Option(), "-cuda=11.8").Want(0, "nothing changed")
	s.GPUs(kit.V100).Run("install", source, v.Option(), "-cuda=11.8", "-arch=native").Want(0, "9.0 (H100)")
	if got := code(); got != "sm_70" {
		t.Errorf("with -arch it has %s", got)
	}
}

func TestABuildThatReadAHeaderOutsideItsKey(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "new")
	s.Write(source+"/src/site.cc", fmt.Sprintf("#include %q\nextern const char site[] = SITE;\n", s.Path("current/site.h")))
	has := func(result builder.Result, text string) bool { return elfx.HasText(result.Library, text) }
	s.Write("one/site.h", `#define SITE "fabric one"`)
	s.Exec("ln", "-s", "one", "current").Want(0)
	if first := build(s, "-source="+source); !has(first, "fabric one") || !build(s, "-source="+source).Cached {
		t.Error("the first build lacks the header's text, or is not served again")
	}
	s.Write("one/site.h", `#define SITE "fabric two"`)
	if p := plan(s, "-source="+source); p.Artifact != builder.ToCompile || !has(build(s, "-source="+source), "fabric two") {
		t.Errorf("after an edit the artifact is %s, or the old one is served", p.Artifact)
	}
	s.Write("other/site.h", `#define SITE "fabric three"`)
	s.Exec("ln", "-sfn", "other", "current").Want(0)
	if !has(build(s, "-source="+source), "fabric three") {
		t.Error("the old one is served after a link has changed")
	}
	s.Run("build", "-source="+source, "-store=store").Want(1, "is not published", "site.h")
	kit.Check(t, os.MkdirAll(s.Path("store"), 0o755))
	s.Run("install", "-source="+source, "-store=store", "-prefix=p").Want(0, "is not published")
	if published := files.Glob(s.Path("store"), "*"); len(published) > 0 {
		t.Errorf("the store has %v", published)
	}
	s.Run("lock", "-source="+source).Want(0, "site.h")
	if lock := kit.Must(lockfile.Read(s.Path(lockfile.DefaultName)))(t); lock.Files != "" {
		t.Errorf("the lock has hashes that no other build need give:\n%s", lock.Bytes())
	}
}

func TestCIVerifyReadsTheStore(t *testing.T) {
	s := k80Shell(t)
	source := "-source=" + mini(s, "new")
	built := build(s, source)
	s.Run("verify", source, "-store=store").Want(1, "has no artifact-")
	build(s, source, "-store=store")
	if against := kit.JSON[builder.Verification](s.Run("verify", "-json", source, "-store=store").Want(0)).Against; !slices.Contains(against, s.Path("store")) {
		t.Errorf("the rebuild was compared with %q", against)
	}

	s.Exec("cp", "-a", built.Dir, "other").Want(0)
	other := kit.Must(artifact.ReadManifest(s.Path("other")))(t)
	flipByte(t, other.LibraryPath(), 4000)
	kit.Must(artifact.Seal(other.Dir, other.Manifest))(t)
	kit.Must(kit.Must(store.Open(s.Path("bad")))(t).Put(t.Context(), store.ArtifactName(built.Key), other.Dir, t.TempDir()))(t)
	s.Run("verify", source, "-store=bad").Want(1, "in the store, lib/libnccl.so.2.21.5")
}

func TestSavedSettingsOutliveAnUpgradeOfThePrefix(t *testing.T) {
	s := k80Shell(t)
	s.Run("install", "-source="+mini(s, "old"), "-prefix=p").Want(0)
	saved := s.Write("nccl.sh", s.Run("env", "-prefix=p", "-toolchain").Want(0).Stdout)
	s.Run("install", "-source="+mini(s, "new"), "-prefix=p").Want(0)
	s.Exec("sh", "-c", `. "$1"; "$2" --modversion nccl`, "sh", saved, kit.Program(t, "pkg-config")).Want(0, "2.21.5")
}

func TestARealLibraryWithFewKernelsIsKnownWithNoRecord(t *testing.T) {
	s := sharing(shell(t))
	built := build(s, fewKernelBuild(t)...)
	kit.Check(t, files.Copy(built.Library, s.Path("libnccl.so.2"), 0o644))
	got := kit.Must(library.Read(s.Path("libnccl.so.2"), ""))(t)
	if !got.Partial || got.Key != "" || got.Code.Serves(90) != gencode.NoCode {
		t.Errorf("it reads as partial: %t, with the key %q and %s", got.Partial, got.Key, got.Code.Names())
	}
}
