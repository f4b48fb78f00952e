package real

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestAFailedBuildNamesItsRealCause(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "new")
	// The compiler first complains of something else, as one does whose last file was cut short.
	full := wrapCompiler(s, `case "$*" in *init.cc*) echo 'cannot find -lcudart_static'; echo 'No space left on device'; exit 1;; esac`)
	s.Run("build", "-source="+source, "-cxx="+full).Want(1, "the disk is full", "free space")

	s.Exec("sh", "-ec", `cp -r "$1" windows; find windows -type f -exec sed -i 's/$/\r/' {} +`, "sh", source).Want(0)
	s.Run("build", "-source=windows").Want(2, "Windows line ends (CRLF)")
}

func TestCIAGroupSharesACacheAndAStore(t *testing.T) {
	t.Parallel()
	s := shell(t).GPUs(kit.K80)
	debianCUDA(t)
	if os.Getuid() != 0 {
		kit.Missing(t, "root, to act as two users")
	}
	const group, first, second = 5000, 5001, 5002
	s.Exec("sh", "-ec", fmt.Sprintf(`tar -C "$1" -cf source.tar .; chmod 755 . ..; mkdir cache store; chgrp %d cache store; chmod 2775 cache store`, group),
		"sh", mini(s, "new")).Want(0)
	as := func(user uint32, line string) kit.Result {
		cmd := s.Command("sh", "-ec", "umask 002; "+line)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{group}}}
		return kit.Finish(t, cmd)
	}
	const command = "ncclbuild build -json -source=source.tar -store=store"
	built := kit.JSON[builder.Result](as(first, command).Want(0))

	t.Log("what merely cannot be read is kept, and clean goes on past it")
	source := files.Glob(s.Home, "sources/*")[0]
	step := files.Glob(s.Home, "steps/*/*")[0]
	s.Exec("chmod", "go=", source, step).Want(0)
	as(second, command).Want(1, "cannot read the cached source")
	s.Exec("chmod", "g=rwx", source).Want(0)
	rebuilt := kit.JSON[builder.Result](as(second, "rm -r store/artifact-* cache/artifacts/*; "+command).Want(0, "published"))
	if sameFiles(t, built, rebuilt); rebuilt.Stats.Reused == 0 || !files.Exists(step+"/entry.json") {
		t.Errorf("the first user's steps were not reused and kept: %+v", rebuilt.Stats)
	}
	s.Exec("sh", "-ec", `chmod g=rwx "$1"; chmod go= "$2"`, "sh", step, source).Want(0)
	as(second, "ncclbuild clean -size=0").Want(1, "1 of the cache's entries cannot be removed")
	if left := files.Glob(s.Home, "*/*"); len(left) != 1 || left[0] != source {
		t.Errorf("clean left %q", left)
	}
}
