package quick

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestOddPathsStayText(t *testing.T) {
	for _, name := range []string{"two words", `it's "so"`, "$(touch pwned) $HOME", "#é[1]*", "-dash"} {
		s := kit.NewShell(t)
		s = s.With("NCCLBUILD_HOME=" + s.Path(name+"/cache"))
		v := s.Venv(name+"/venv", false)
		s.NCCL(v.NCCL(), "2.9.9")
		s.Extension(v.Site, "torch", "ncclRedOpDestroy")
		tarball := name + "/nccl.tar.gz"
		kit.Check(t, os.Rename(strings.TrimPrefix(from(s, s.Artifact("2.29.7", 70)), "-from="), s.Path(tarball)))
		python, before := "-python="+name+"/venv", kit.Snap(t, v.Dir)

		s.Run("doctor", python).Want(1, v.NCCL(), "ncclRedOpDestroy")
		s.Run("install", python, "-from="+tarball).Want(0, v.NCCL())
		s.Run("doctor", python).Want(0, "installed by ncclbuild")
		s.Run("rollback", python).Want(0)
		before.Unchanged(t)
		s.Run("install", "-prefix="+name+"/prefix", "-from="+tarball).Want(0)
		s.Run("status", "-prefix="+name+"/prefix").Want(0, "intact")
		s.Run("clean", "-size=0").Want(0)
		if files.Exists(s.Path("pwned")) {
			t.Errorf("%s was run as code", name)
		}
	}
}

func TestAnOrdinaryUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("every other test has run as an ordinary user")
	}
	s := kit.NewShell(t)
	v, tarball := oldWheel(s), from(s, s.Artifact("2.29.7", 70))
	s.Exec("sh", "-ec", "chmod 755 . .. && mkdir -m 777 cache").Want(0)
	asUser := func(args ...string) kit.Result {
		cmd := s.Command("ncclbuild", append(args, v.Option())...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return kit.Finish(t, cmd)
	}
	before := kit.Snap(t, v.Dir)
	asUser("install", tarball).Want(3, "cannot write to", "its owner")
	before.Unchanged(t)

	t.Log("what root installed can be looked at, and not undone")
	s.Exec("sh", "-c", `umask 077 && NCCLBUILD_HOME=roots ncclbuild install "$@"`, "sh", tarball, v.Option()).Want(0)
	asUser("status").Want(0, "intact")
	asUser("doctor").Want(0)
	asUser("install", tarball).Want(0, "nothing changed")
	asUser("rollback").Want(1, "permission denied", "run as a user who has access")
	s.Run("rollback", v.Option()).Want(0)

	t.Log("a folder of the environment that is not the user's stops the install part way")
	s.Exec("chown", "-R", "65534", v.Dir).Want(0)
	s.Exec("chown", "-R", "0", v.Site+"/nvidia/nccl/lib").Want(0)
	asUser("install", tarball).Want(1, "permission denied")
	before.Unchanged(t)

	s.Exec("chown", "-R", "65534", v.Dir).Want(0)
	asUser("install", tarball).Want(0, "the interpreter loads that file")
	asUser("rollback").Want(0)
	before.Unchanged(t)
}
