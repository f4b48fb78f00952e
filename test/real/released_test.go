package real

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
)

// method1 holds locks that the released binary wrote, with their hashes. They are never changed.
const method1 = "testdata/method-1/"

// lockedToolkit returns the toolchain that the released locks name, package for package.
func lockedToolkit(t *testing.T) string {
	t.Helper()
	needCondaClient(t)
	lock := kit.Must(lockfile.Read(method1 + "few-sm80.lock"))(t)
	return kit.Must(parts.LockedToolkit(t.Context(), lock))(t)
}

// buildReleasedLock builds from a copy of a lock, and demands the lock's key and hashes.
func buildReleasedLock(t *testing.T, s *kit.Shell, path string, options ...string) builder.Result {
	t.Helper()
	lock := kit.Must(lockfile.Read(path))(t)
	options = append(options, "-lock="+s.Write(filepath.Base(path), string(lock.Bytes())), "-cuda="+lockedToolkit(t))
	if got := plan(s, append(options, "-verbose")...).KeyText; got != lock.Spec.Text() {
		t.Fatalf("the key's text is now:\n%s", got)
	}
	result := build(s, options...)
	built := kit.Must(artifact.Open(result.Dir))(t)
	if built.SHA256() != lock.Library || built.Files.Digest() != lock.Files {
		t.Fatalf("%s gives the library %s and the files %s", path, built.SHA256(), built.Files.Digest())
	}
	return result
}

// wantManifest checks the one file that a lock's hashes leave out.
func wantManifest(t *testing.T, result builder.Result, want files.Digest) {
	t.Helper()
	if got := kit.Must(files.Hash(filepath.Join(result.Dir, artifact.ManifestFile)))(t); got != want {
		t.Errorf("the manifest has the hash %s, and the released binary's had %s", got, want)
	}
}

func TestCITheReleasedFewKernelLock(t *testing.T) {
	s := sharing(shell(t))
	result := buildReleasedLock(t, s, method1+"few-sm80.lock", "-source="+cuda(t, "12.6").source)
	wantManifest(t, result, "20dbb156036360e937a25633d7c35c1288367231582ed2a4b422195320d38766")
}

func TestALockOfRealNCCLByTheDefaultMethod(t *testing.T) {
	s, source := sharing(shell(t)), "-source="+cuda(t, "12.6").source
	const path = "testdata/method-4/few-sm80.lock"
	buildReleasedLock(t, s, path, source)
	lock := kit.Must(lockfile.Read(path))(t)
	unlocked := plan(s, source, "-arch=8.0+PTX", "-only="+lock.Spec.Settings().Only, "-cuda="+lockedToolkit(t))
	if *unlocked.Key != lock.Spec.Key() {
		t.Errorf("the same build without a lock has another key, so %s no longer tests the default method", path)
	}
}

func TestCITheFewKernelLockOfMethod3(t *testing.T) {
	buildReleasedLock(t, sharing(shell(t)), "testdata/method-3/few-sm80.lock", "-source="+cuda(t, "12.6").source)
}

func TestALockOfTheMiniatureByMethod2(t *testing.T) {
	s := sharing(shell(t))
	buildReleasedLock(t, s, "testdata/method-2/mini-new.lock", "-source="+mini(s, "new"))
}

func TestALockOfTheMiniatureByMethod3(t *testing.T) {
	s := sharing(shell(t))
	buildReleasedLock(t, s, "testdata/method-3/mini-typed.lock", "-source="+mini(s, "typed"))
}

func TestCIALockOfTheMiniatureByMethod6(t *testing.T) {
	s := sharing(shell(t))
	source := mini(s, "new")
	appendTo(s, source+"/Makefile", "NVPRUNE ?= nvprune\n")
	buildReleasedLock(t, s, "testdata/method-6/mini-new.lock", "-source="+source)
}

func TestMethod4DoesNotBatchKernelsThatHaveCode(t *testing.T) {
	s := sharing(shell(t))
	source := "-source=" + mini(s, "symmetric")
	three := buildReleasedLock(t, s, "testdata/method-3/mini-symmetric.lock", source)
	four := buildReleasedLock(t, s, "testdata/method-4/mini-symmetric.lock", source)
	// Method 3 makes one batch of all four kernels. Method 4 leaves out of it the two that have code for sm_70.
	if objects := func(r builder.Result) int { return r.Stats.Compiled + r.Stats.Reused }; objects(four) != objects(three)+2 {
		t.Errorf("%d objects by method 4, and %d by method 3", objects(four), objects(three))
	}
}

func TestSlowTheReleasedWholeLock(t *testing.T) {
	buildReleasedLock(t, sharing(shell(t)), method1+"whole-sm80.lock", "-source="+cuda(t, "12.6").source)
}

func TestReleasedLocksOfTheMiniature(t *testing.T) {
	s := sharing(shell(t))
	old := buildReleasedLock(t, s, method1+"mini-old.lock", "-source="+mini(s, "old"))
	wantManifest(t, old, "931615f957a210d6fae397bfe3a539c27c1fe5178784f87117a847d9165524e7")
	patch := kit.Must(filepath.Abs(method1 + "extra.patch"))(t)
	patched := buildReleasedLock(t, s, method1+"mini-new.lock", "-source="+mini(s, "new"), "-patch="+patch)
	wantManifest(t, patched, "3181738e819f160af32be632264db0c9ae31721788e7b1df3bf4d74acccf8ad5")
}

// releasedBinary compiles the first release from this repository's history.
func releasedBinary(t *testing.T, s *kit.Shell) string {
	const commit = "c04e714"
	archive := exec.Command("git", "-C", "../..", "archive", "--output="+s.Path("released.tar"), commit)
	if archive.Run() != nil {
		kit.Missing(t, "the commit "+commit+" in this clone's history")
	}
	kit.Check(t, os.Mkdir(s.Path("released"), 0o755))
	s.Exec("tar", "-xf", "released.tar", "-C", "released").Want(0)
	compile := exec.Command("go", "build", "-buildvcs=false", "./cmd/ncclbuild")
	compile.Dir = s.Path("released")
	kit.Finish(t, compile).Want(0)
	return s.Path("released/ncclbuild")
}

func TestSlowWhatTheReleasedBinaryMadeStillWorks(t *testing.T) {
	s := shell(t).GPUs(kit.K80)
	debianCUDA(t)
	released, source := releasedBinary(t, s), "-source="+mini(s, "new")
	const lock = "-lock=ncclbuild.lock"
	v := s.Venv("venv", false)
	s.NCCL(v.NCCL(), "2.9.9")
	s.Record(v.Site, "nvidia", "nvidia-nccl-cu12", "2.9.9")
	before := kit.Snap(t, v.Dir)
	s.Exec(released, "lock", source).Want(0)
	s.Exec(released, "install", source, lock, "-store=store", v.Option()).Want(0, "published")
	tarball := strings.TrimSpace(s.Exec(released, "export", lock).Want(0).Stdout)

	t.Log("its install and its cache")
	s.Run("status", v.Option()).Want(0, "intact")
	s.Run("install", lock, v.Option()).Want(0, "nothing changed")
	s.Run("verify", lock, source).Want(0, "equal")
	s.Run("rollback", v.Option()).Want(0)
	before.Unchanged(t)
	s.Run("clean", "-size=0").Want(0)
	if left := files.Glob(s.Home, "[as]*/*"); len(left) > 0 {
		t.Errorf("clean left %v", left)
	}

	t.Log("its store, its tarball and its lock, each with an empty cache")
	emptyCache := func(name string) *kit.Shell { return s.With("NCCLBUILD_HOME=" + s.Path(name)) }
	emptyCache("first").Run("install", lock, "-store=store", "-prefix=p").Want(0, "from the store")
	emptyCache("second").Run("install", lock, "-from="+tarball, v.Option()).Want(0, "the interpreter loads that file")
	emptyCache("third").Run("build", lock, source).Want(0, "building NCCL")
}
