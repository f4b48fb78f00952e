package real

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestGitSources(t *testing.T) {
	s := k80Shell(t)
	real := cuda(t, "12.6")
	commit := func(dir, tag string) string {
		git := func(args ...string) kit.Result {
			return s.Exec("git", append([]string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...).Want(0)
		}
		git("init", "-q")
		git("add", "-Af")
		git("commit", "-qm", "all")
		git("tag", tag)
		return strings.TrimSpace(git("rev-parse", "HEAD").Stdout)
	}
	upstream := s.Path("upstream")
	kit.Check(t, os.CopyFS(upstream, os.DirFS(real.source)))
	commit(upstream, "v2.29.7-1")
	s.Write(".gitconfig", "[core]\n\tautocrlf = true\n")
	fresh := s.With("NCCLBUILD_HOME="+s.Path("fresh"), "NCCLBUILD_UPSTREAM=file://"+upstream)
	fresh.Run("lock", "-arch=70", "-cuda="+real.toolkit).Want(0, "v2.29.7-1")
	if !files.Exists(s.Path("fresh/sources/" + filepath.Base(real.source))) {
		t.Error("the clone does not have the pinned tree hash")
	}

	misfit := "-patch=" + s.Write("misfit.patch", "--- a/src/init.cc\n+++ b/src/init.cc\n@@ -1,2 +1,2 @@\n-no such line\n+other\n nor this\n")
	fresh.With("NCCLBUILD_HOME="+s.Path("fresher")).Run("lock", "-arch=70", "-tag=2.29.7", "-cuda="+real.toolkit, misfit).Want(2, "does not apply")

	fork := mini(s, "new")
	hash, url := commit(fork, "v2.21.5-1"), "-source=file://"+fork
	s.Run("build", url, "-tag=2.21.5").Want(1, "not v2.21.5-1", "tree hash")
	s.Run("build", url, "-tag=2.19.3").Want(2, "has no refs/tags/v2.19.3-1")
	s.Run("build", url, "-tag=2.99.1").Want(2, "has no v2.99.1-1")
	fresh.Run("build", "-tag=2.99.1").Want(2, "not pinned", "-force")
	byCommit := build(s, url, "-tag="+hash)
	if byFolder := build(s, "-source="+fork); byCommit.Pinned || byCommit.Key != byFolder.Key {
		t.Errorf("a clone and its folder give %+v and %+v", byCommit, byFolder)
	}
	s.Write(fork+"/src/broken.cc", "not committed")
	if short := build(s, "-source="+fork, "-tag="+hash[:8]); short.Key != byCommit.Key {
		t.Errorf("a short hash gives %+v", short)
	}
}

func TestOddPathsNeverReachMake(t *testing.T) {
	s := k80Shell(t)
	const odd = `-it's "$(touch pwned)" #é`
	patch := s.Write(odd+"/a.patch", "--- /dev/null\n+++ b/src/extra.cc\n@@ -0,0 +1 @@\n+int extra = 1;\n")
	kit.Check(t, os.Rename(mini(s, "new"), s.Path(odd+"/source")))
	options := []string{"-source=" + odd + "/source", "-patch=" + patch, "-store=" + odd + "/store", "-lock=" + odd + "/lock"}
	s.Run(append([]string{"lock"}, options...)...).Want(0)
	built := kit.JSON[struct{ Install string }](s.Run(append([]string{"build", "-json"}, options...)...).Want(0, "published"))

	// The printed commands must survive a shell too.
	v := s.Venv(odd+"/venv", false)
	s.With("VIRTUAL_ENV="+v.Dir).Exec("sh", "-c", built.Install).Want(0, v.NCCL())
	fresh := s.With("NCCLBUILD_HOME=" + s.Path(odd+"/cache"))
	fresh.Exec("sh", "-ec", fresh.Run(append([]string{"env"}, options...)...).Want(0).Stdout+`test -f "$NCCL_LIB_DIR/libnccl.so"`).Want(0)
	if files.Exists(s.Path("pwned")) {
		t.Error("a path was run as code")
	}
}
