package quick

import (
	"bufio"
	"io"
	"os"
	"sync"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestInstallsAreUndoneOneByOne(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	first, second := from(s, s.Artifact("2.21.5", 70)), from(s, s.Artifact("2.29.7", 70))
	original := kit.Snap(t, v.Dir)
	s.Run("install", v.Option(), first, "-dryrun").Want(0, "would install")
	original.Unchanged(t)

	s.With("VIRTUAL_ENV="+v.Dir).Run("install", first).Want(0, "the interpreter loads that file")
	// libnccl.so and libnccl.so.2 are one file, so no process can get two releases.
	s.Exec(v.Python, "-c", "import os, sys; sys.exit(not os.path.samefile(sys.argv[1], sys.argv[1][:-2]))", v.NCCL()).Want(0)
	withFirst := kit.Snap(t, v.Dir)
	s.Run("install", v.Option(), first).Want(0, "nothing changed")
	withFirst.Unchanged(t)

	s.Run("install", v.Option(), second).Want(0)
	s.Run("status", v.Option()).Want(0, "v2.29.7-1 for sm_70: intact")
	s.Run("rollback", v.Option()).Want(0)
	withFirst.Unchanged(t)
	s.Run("rollback", v.Option()).Want(0)
	original.Unchanged(t)
	s.Run("rollback", v.Option()).Want(0, "no install to undo")
	s.Run("status", v.Option()).Want(1, "installed nothing", "lacks ncclRedOpDestroy")
}

func TestRefusalsLeaveTheEnvironmentAlone(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	good, before := from(s, s.Artifact("2.29.7", 70)), kit.Snap(t, v.Dir)
	s.Run("install", v.Option(), from(s, s.Artifact("2.10.3", 70))).Want(3, "lacks ncclRedOpDestroy", "libtorch_cuda.so needs", "-tag=2.11.4")
	s.Run("install", v.Option(), from(s, s.Artifact("2.29.7", 70, "only sendrecv")), "-force").Want(2, "-partial")
	s.GPUs(kit.V100, kit.H100).Run("install", v.Option(), good).Want(3, "no code for NVIDIA H100")
	s.GPUs("Tesla V100, 00000000:07:00.0, 0x1DB110DE, 470.1, 7.0").Run("install", v.Option(), good).Want(3, "needs driver 525.60.13")
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	s.GPUs(kit.H100).With("TORCH_CUDA_ARCH_LIST=7.0").Run("install", v.Option()).Want(3, "no code for NVIDIA H100", "TORCH_CUDA_ARCH_LIST")
	s.GPUs()

	data := kit.Must(os.ReadFile(good[len("-from="):]))(t)
	s.Run("install", v.Option(), "-from="+s.Write("cut.tar.gz", string(data[:len(data)/2]))).Want(1, "not an intact export")
	s.With("LD_PRELOAD="+s.NCCL("other/libnccl.so.2", "2.21.5")).Run("install", v.Option(), good).Want(1, "was undone", "other/libnccl.so.2")
	before.Unchanged(t)
}

func TestAStaticTorchGetsNoInstall(t *testing.T) {
	s := kit.NewShell(t)
	v := s.Venv("venv", false)
	s.Importer(v.Site, "torch", "int ncclAllReduce(void) { return 0; }")
	s.Run("doctor", v.Option()).Want(0)
	s.Run("install", v.Option(), "-arch=70").Want(3, "links NCCL statically")
	s.NCCL(v.NCCL(), "2.29.7")
	s.Run("doctor", v.Option()).Want(1, "links NCCL statically", "will not help")
}

func TestRollbackLosesNoEdit(t *testing.T) {
	s := kit.NewShell(t)
	s.Run("install", "-prefix=a $prefix", from(s, s.Artifact("2.29.7", 70))).Want(0)
	s.Write("a $prefix/include/nccl.h", "mine")
	s.Run("status", "-prefix=a $prefix").Want(1, "include/nccl.h")
	s.Run("rollback", "-prefix=a $prefix").Want(1, "would replace", "-force")
	s.Run("rollback", "-prefix=a $prefix", "-force").Want(0)
	left := files.Glob(s.Path("a $prefix"), "*/*")
	if len(left) != 1 || string(kit.Must(os.ReadFile(left[0]))(t)) != "mine" {
		t.Errorf("left %v", left)
	}
}

func TestInstallsAtOnceUnderARunningProcess(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	running := s.Command(v.Python, "-uc", `import ctypes as c, sys; l = c.CDLL(sys.argv[1]); print(); input(); v = c.c_int(); l.ncclGetVersion(c.byref(v)); print(v.value)`, v.NCCL())
	in, out := kit.Must(running.StdinPipe())(t), bufio.NewReader(kit.Must(running.StdoutPipe())(t))
	kit.Check(t, running.Start())
	kit.Must(out.ReadString('\n'))(t)

	option, results := from(s, s.Artifact("2.29.7", 70)), make([]kit.Result, 3)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i] = s.Run("install", v.Option(), option) })
	}
	group.Wait()
	for _, result := range results {
		result.Want(0)
	}
	s.Run("status", v.Option(), "-json").Want(0).Field("rollbacks", 1)

	kit.Must(io.WriteString(in, "\n"))(t)
	if version := kit.Must(out.ReadString('\n'))(t); version != "20909\n" {
		t.Errorf("the running process now has %q", version)
	}
	kit.Check(t, running.Wait())
}

func TestAPrefixKeepsNoOtherVersion(t *testing.T) {
	s := kit.NewShell(t)
	s.NCCL("p/lib/libnccl.so.2.29.7", "2.29.7")
	before := kit.Snap(t, s.Path("p"))
	s.Run("install", "-prefix=p", from(s, s.Artifact("2.21.5", 70))).Want(0)
	s.Exec(kit.Program(t, "ldconfig"), "-n", "p/lib").Want(0)
	s.Run("status", "-prefix=p").Want(0, "intact")
	s.Run("rollback", "-prefix=p").Want(0)
	before.Unchanged(t)
}

func TestAVenvLeavesItsBaseAlone(t *testing.T) {
	s := kit.NewShell(t)
	base, v := s.Venv("base", false), s.Venv("venv", false)
	s.Run("install", base.Option(), from(s, s.Artifact("2.29.7", 70))).Want(0)
	s.Write(v.Site+"/base.pth", base.Site+"\n")
	s.Run("rollback", v.Option()).Want(0, "no install to undo")
	s.Run("status", base.Option()).Want(0, "intact")
}

func TestAVenvWithItsBasesTorchIsRefused(t *testing.T) {
	s := kit.NewShell(t)
	base, v := oldWheel(s), s.Venv("inner", false)
	s.Write(v.Site+"/base.pth", base.Site+"\n") // as --system-site-packages does
	tarball, before := from(s, s.Artifact("2.29.7", 70)), kit.Snap(t, base.Dir)
	s.Run("install", v.Option(), tarball, "-force").Want(3, base.NCCL(), "other environments share", "install torch into the venv")
	s.Run("install", v.Option(), "-arch=70").Want(3, "other environments share")
	before.Unchanged(t)

	s.Run("install", base.Option(), tarball).Want(0)
	before = kit.Snap(t, base.Dir)
	s.Run("rollback", v.Option()).Want(0, "no install to undo")
	s.Extension(v.Site, "torch", "ncclRedOpDestroy")
	s.Run("install", v.Option(), tarball).Want(0, v.NCCL())
	before.Unchanged(t)
}

func TestADamagedBackupIsReportedAndNotRestored(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	s.Run("install", v.Option(), from(s, s.Artifact("2.29.7", 70))).Want(0)
	s.Exec("find", v.Site+"/.ncclbuild/1/old", "-size", "+8k", "-type", "f", "-exec", "truncate", "-s", "100", "{}", "+").Want(0)
	before := kit.Snap(t, v.Dir)
	s.Run("status", v.Option()).Want(1, "damaged", "the backup of nvidia/nccl/lib/libnccl.so.2")
	s.Run("status", v.Option(), "-json").Want(1).Field("state", "damaged").Field("damaged_backups", []string{"nvidia/nccl/lib/libnccl.so.2"})
	diagnose(s, v, "install-damaged", "ncclbuild rollback -", " -force` skips")
	s.Run("rollback", v.Option()).Want(1, "missing or damaged", "nothing was changed", "-force")
	s.Run("rollback", v.Option(), "-force", "-dryrun", "-json").Want(0).Field("not_restored", 5)
	before.Unchanged(t)
	s.Run("rollback", v.Option(), "-force").Want(0, "gave up", "the earlier library is lost").Without(saysUndone)
	s.Exec(v.Python, "-c", "import torch").Want(0)
}

func TestAStateFolderThatIsALinkIsRefused(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	s.Write("mine/results/a", "mine")
	kit.Check(t, os.Symlink(s.Path("mine"), v.Site+"/.ncclbuild"))
	mine, venv := kit.Snap(t, s.Path("mine")), kit.Snap(t, v.Dir)
	s.Run("install", v.Option(), "-arch=70").Want(3, ".ncclbuild is a link")
	s.Run("rollback", v.Option()).Want(3, ".ncclbuild is a link")
	mine.Unchanged(t)
	venv.Unchanged(t)
}
