package real

import (
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// ownCacheK80 returns a shell with a cache that a test may damage, and the option that names the miniature project.
func ownCacheK80(t *testing.T) (*kit.Shell, string) {
	s := shell(t).GPUs(kit.K80)
	debianCUDA(t)
	return s, "-source=" + mini(s, "old")
}

func TestALockKeepsItsHashes(t *testing.T) {
	t.Parallel()
	s, source := ownCacheK80(t)
	good := kit.Must(artifact.Open(build(s, source).Dir))(t)
	s.Run("lock", source).Want(0)
	trusted := kit.Must(os.ReadFile(s.Path("ncclbuild.lock")))(t)

	t.Log("an edited manifest is not believed")
	for _, edit := range []func(*artifact.Manifest){
		func(m *artifact.Manifest) { m.Tag = "v2.30.7-1" },
		func(m *artifact.Manifest) { m.Pinned = true },
		func(m *artifact.Manifest) { m.Version, m.Tag = m.Version.Series(), m.Version.Series().String() },
	} {
		edited := good.Manifest
		edit(&edited)
		kit.Must(artifact.Seal(good.Dir, edited))(t)
		s.Run("build", "-lock=ncclbuild.lock").Want(1, "has been edited")
		s.Run("install", "-lock=ncclbuild.lock", "-prefix=p", "-from="+good.Dir).Want(1, "has been edited")
	}

	t.Log("other files under the same key do not replace the hashes, from the cache or from a store")
	s.Write(good.Dir+"/include/extra.h", "// planted\n")
	kit.Must(artifact.Seal(good.Dir, good.Manifest))(t)
	s.Run("build", source, "-store=store").Want(0, "published")
	s.Run("lock", source).Want(1, "the lock's inputs, but its files differ")
	s.With("NCCLBUILD_HOME="+s.Path("other")).Run("lock", source, "-store=store").Want(1, "the store", "its files differ")
	if now := kit.Must(os.ReadFile(s.Path("ncclbuild.lock")))(t); string(now) != string(trusted) {
		t.Errorf("the lock has become:\n%s", now)
	}
}

func TestResultsReplaceOnlyEarlierResults(t *testing.T) {
	s := k80Shell(t)
	source := "-source=" + mini(s, "old")
	for _, c := range []struct{ command, option, ending string }{{"lock", "-lock=", ".lock"}, {"export", "-out=", ".tar"}} {
		write := func(name string) kit.Result { return s.Run(c.command, source, c.option+name+c.ending) }
		mine := s.Write("mine"+c.ending, "my own file\n")
		s.Exec("mkfifo", "fifo"+c.ending).Want(0)
		kit.Check(t, os.Symlink("first"+c.ending, s.Path("link"+c.ending)))
		write("mine").Want(2, "exists, and is not")
		write("fifo").Want(2, "not an ordinary file")
		write("link").Want(2, "broken symbolic link")
		write("first").Want(0)
		write("link").Want(0)
		kit.Must(os.Readlink(s.Path("link" + c.ending)))(t)
		if files.Size(mine) != int64(len("my own file\n")) {
			t.Errorf("%s replaced %s", c.command, mine)
		}
	}
	if data := kit.Must(os.ReadFile(s.Path("first.tar")))(t); !strings.HasPrefix(string(data[257:]), "ustar") {
		t.Error("first.tar is not a plain tarball")
	}
	s.Run("install", "-from=first.tar", "-prefix=p").Want(0)
	for _, format := range []string{"-format=tarball", "-format=wheel"} {
		s.Run("export", source, format, "-out=dist").Want(0)
		s.Write(strings.TrimSpace(s.Run("export", source, format, "-out=dist").Want(0).Stdout), "my own file\n")
		s.Run("export", source, format, "-out=dist").Want(2, "is not an earlier export")
	}
	s.Run("export", source, "-out=x.tar.xz").Want(2, "writes no .xz files")

	t.Log("a damaged lock is kept, since it may hold trusted hashes")
	s.Write("cut.lock", string(kit.Must(os.ReadFile(s.Path("first.lock")))(t)[:200]))
	s.Run("lock", source, "-lock=cut.lock").Want(2, "is not a lock that this ncclbuild can read")
}

func TestPlanAndLockTryThePatches(t *testing.T) {
	s := k80Shell(t)
	source := "-source=" + mini(s, "old")
	patch := "-patch=" + s.Write("p", "--- a/src/init.cc\n+++ b/src/init.cc\n@@ -1,2 +1,2 @@\n-no such line\n+other\n nor this\n")
	for _, command := range []string{"plan", "lock", "build"} {
		s.Run(command, source, patch).Want(2, "does not apply")
	}
}

func TestCIAnUnreadableArtifactIsKept(t *testing.T) {
	t.Parallel()
	s, source := ownCacheK80(t)
	if os.Getuid() != 0 {
		kit.Missing(t, "root, to act as two users")
	}
	dir := build(s, source).Dir
	s.Run("lock", source).Want(0)
	s.Exec("chmod", "755", "..").Want(0)
	s.Exec("chown", "-hR", "65534:65534", s.Dir).Want(0)
	kit.Check(t, os.Chown(dir, 0, 0))
	kit.Check(t, os.Chmod(dir, 0o700))
	s.Exec("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", kit.Binary(t), "build", "-lock=ncclbuild.lock").Want(1, "cannot be read")
	kit.Must(artifact.Open(dir))(t)
}
