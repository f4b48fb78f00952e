package real

import (
	"os"
	"strings"
	"testing"
	"time"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository"
)

func TestCITheOriginTravelsWithTheArtifact(t *testing.T) {
	t.Parallel()
	s, _ := ownCacheK80(t)
	dir := mini(s, "old")
	git := func(args ...string) string {
		return strings.TrimSpace(s.Exec("git", append([]string{"-C", dir, "-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...).Want(0).Stdout)
	}
	git("init", "-q")
	git("add", ".")
	git("commit", "-qm", "Start")
	commit := git("rev-parse", "HEAD")
	patch := s.Write("notes.patch", "--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+a note\n")
	options := []string{"-source=" + dir, "-patch=" + patch}
	s.Run(append([]string{"lock"}, options...)...).Want(0)
	built := build(s, append(options, "-store=store")...)

	node := bareNode(t)
	taken := build(node, "-lock="+s.Path("ncclbuild.lock"), "-store="+s.Path("store"))
	for _, result := range []builder.Result{built, taken} {
		if o := result.Origin; o.Commit != commit || o.URL != "" || len(o.PatchNames) != 1 || o.PatchNames[0] != "notes.patch" {
			t.Errorf("the origin is %+v", o)
		}
		s.Exec("grep", "-l", commit, result.Provenance, result.SBOM).Want(0, result.Provenance, result.SBOM)
		s.Exec("grep", s.Dir, result.Provenance, result.SBOM).Want(1)
	}
	s.Run("list").Want(0, built.Key.Short(), "sm_37", "11.8", "built here", "patched with notes.patch", time.Now().UTC().Format("2006-"))
	node.Run("list", "-store="+s.Path("store")).Want(0, built.Key.Short(), "sm_37", "11.8", "patched with notes.patch")

	t.Log("a store that the first release filled has no documents")
	kit.Check(t, os.RemoveAll(files.Glob(s.Path("store"), "origin-*")[0]))
	listed := kit.JSON[repository.Listing](node.Run("list", "-json", "-store="+s.Path("store")).Want(0)).Artifacts
	if len(listed) != 1 || listed[0].Tag != built.Tag || len(listed[0].Patches) != 1 || listed[0].Size == 0 {
		t.Errorf("it is listed as %+v", listed)
	}
	if old := build(bareNode(t), "-lock="+s.Path("ncclbuild.lock"), "-store="+s.Path("store")); !files.Exists(old.SBOM) || old.Origin.Commit != "" {
		t.Errorf("its artifact is %+v", old)
	}

	t.Log("a clone has a commit, and a folder with an edit has none")
	s.Write(dir+"/README", "more\n")
	if o := build(s, "-source="+dir).Origin; o.Commit != "" {
		t.Errorf("an edited folder has the origin %+v", o)
	}
	if o := build(s, "-source=file://"+dir).Origin; o.Commit != commit || o.URL != "" {
		t.Errorf("a clone has the origin %+v", o)
	}
}

func TestCleaningAStore(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	options := published(s, s.Path("store"))
	lock, store := options[0], options[1]
	other := build(s, "-source="+mini(s, "old"), store)
	theirs := []string{s.Write("store/thesis/text", "mine"), s.Write("store/source-"+strings.Repeat("0", 64)+"/notes", "mine")}
	before := kit.Snap(t, s.Path("store"))

	s.Run("clean", store).Want(2, "-age or -size")
	s.Run("clean", store, "-age=0", "-lock=missing.lock").Want(2)
	s.Run("clean", "-store=typo", "-age=0").Want(2, "there is no folder")
	s.Run("clean", store, "-age=0", "-lock=").Want(2, "has no value")
	s.Run("clean", "-store=", "-age=1d").Want(2, "has no value")
	s.With("NCCLBUILD_SIZE=0").Run("clean", store, "-age=1d").Want(0, "removed 0 entries")
	s.Run("clean", store, "-size=0", lock, "-dryrun").Want(0, "would remove artifact-"+string(other.Key), "would remove 1 entry")
	// The variable is for builds, and a script's clean must go on trimming the cache alone.
	s.With("NCCLBUILD_STORE="+s.Path("store"), "NCCLBUILD_HOME="+s.Path("empty")).Run("clean", "-size=0").Want(0)
	before.Unchanged(t)

	s.Run("clean", store, "-size=0", lock).Want(0, "removed 1 entry", "kept 1 entry that the lock files need")
	if left := files.Glob(s.Path("store"), "*-"+string(other.Key)); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
	bareNode(t).Run("build", lock, store).Want(0, "from the store")
	s.Run("clean", store, "-age=0").Want(0, "removed 1 entry")
	s.Exec("cat", theirs...).Want(0, "minemine")
}

func TestOneBuildIsWithdrawnByItsKey(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	options := published(s, s.Path("store"))
	good, node := build(s, "-source="+mini(s, "old"), options[1]), bareNode(t)
	bad := build(node, options...)
	s.Run("clean", "-key="+bad.Key.Short()).Want(2, "add -store")
	s.Run("clean", options[1], "-key=0123456789ab").Want(2, "has 0 builds")
	s.Run("clean", options[1], strings.ToUpper(bad.Key.Short())).Want(0, "removed 1 entry")
	node.Run(append([]string{"install", "-prefix=p"}, options...)...).Want(0) // from its own cache, which must not put it back
	if left := files.Glob(s.Path("store"), "*-"+string(bad.Key)); len(left) > 0 || len(files.Glob(s.Path("store"), "artifact-"+string(good.Key))) != 1 {
		t.Errorf("the store has %v", files.Glob(s.Path("store"), "*"))
	}
}
