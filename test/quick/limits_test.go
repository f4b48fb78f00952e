package quick

import (
	"os"
	"syscall"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestHugeFilesAreRefusedUnread(t *testing.T) {
	t.Parallel()
	s := kit.NewShell(t)
	inflate := func(path string) { kit.Check(t, os.Truncate(s.Write(path, ""), 1<<40)) } // a sparse terabyte
	s.NCCL("built/lib/libnccl.so.2", "2.27.3")
	s.Run("install", "-from=built", "-prefix=p").Want(0)
	inflate("built/include/nccl.h")
	s.Run("install", "-from=built", "-prefix=q").Want(2, "nccl.h", "limit")
	inflate("p/.ncclbuild/1/record.json")
	s.Run("status", "-prefix=p").Want(1, "record.json")
	v := oldWheel(s)
	inflate(files.Glob(v.Site, "nvidia_nccl*/RECORD")[0])
	s.Run("doctor", v.Option()).Want(1, "RECORD is larger than the limit")
}

func TestAPipeIsRefusedAsAPipe(t *testing.T) {
	t.Parallel()
	s := kit.NewShell(t)
	kit.Check(t, syscall.Mkfifo(s.Path("fifo"), 0o600))
	s.Run("install", "-from=fifo", "-prefix=p").Want(2, "pipe")
	s.Run("inspect", "fifo").Want(2, "pipe")
}

func TestAnArchiveWithSoInItsName(t *testing.T) {
	t.Parallel()
	s := kit.NewShell(t)
	s.NCCL("built/lib/libnccl.so.2", "2.27.3")
	s.Exec("tar", "-czf", "nccl.socket-fix.tar.gz", "built").Want(0)
	s.Run("install", "-from=nccl.socket-fix.tar.gz", "-prefix=p").Want(0)
}

func TestSelftestGivesUpALibraryThatNeverLoads(t *testing.T) {
	t.Parallel()
	s := kit.NewShell(t)
	s.NCCL("libnccl.so.2", "2.27.3", "int pause(void); __attribute__((constructor)) void hang(void) { pause(); }")
	s.Run("selftest", "-path=libnccl.so.2", "-timeout=1s").Want(1, "loading the library: timed out (-timeout=1s)")
}

func TestAModulefileRefusesAPathThatLmodWouldChange(t *testing.T) {
	t.Parallel()
	s := kit.NewShell(t)
	archive := from(s, s.Artifact("2.27.3", 70))
	for _, prefix := range []string{"a\tb", "\U0001F600", "caf\xe9"} {
		s.Run("install", archive, "-prefix="+prefix).Want(0)
		s.Run("env", "-prefix="+prefix, "-format=module").Want(2, "modulefile")
	}
}
