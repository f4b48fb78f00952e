package quick

import (
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/install"
	"ncclbuild/internal/selftest"
	"ncclbuild/toolchain"
)

// These tests hold that a check checks what was named.

func TestEveryCommandFindsTheProjectsVenv(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	s.Write("pyproject.toml", "")
	v := s.Venv(".venv", false)
	s.NCCL(v.NCCL(), "2.20.5", kit.GPUCode(70))
	s.Extension(v.Site, "torch", "ncclAllReduce")
	s.Record(v.Site, "torch", "torch", "2.5.1", "nvidia-nccl-cu12==2.20.5")
	s.Dir = filepath.Dir(s.Write("src/train.py", ""))
	for _, command := range []string{"detect", "plan", "install", "status", "selftest", "doctor", "rollback"} {
		s.Run(command).Want(0, v.Dir)
	}
	if p := kit.JSON[builder.Plan](s.Run("plan", "-json").Want(0)); p.Tag != "v2.20.5-1" {
		t.Errorf("the plan is for %s", p.Tag)
	}
	s.Run("export", "-format=wheel", "-tag=2.21.5").Want(3, "torch's pin nvidia-nccl-cu12==2.20.5")
}

func TestStatusFailsUnlessTheInstallLoadsAndSuits(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v, ours := oldWheel(s), from(s, s.Artifact("2.29.7", 70))
	other := s.NCCL("other/libnccl.so.2", "2.29.7", kit.GPUCode(70))
	for _, where := range []string{v.Option(), "-prefix=p"} {
		s.GPUs(kit.V100).Run("install", where, ours).Want(0)
		s.Run("status", where).Want(0, "intact")
		s.With("LD_PRELOAD="+other).Run("status", where).Want(1, "programs load "+other)
		s.Run("status", where, "-arch=h100").Want(1, "capability 9.0", "ncclbuild doctor", "-arch=9.0")
		s.Run("doctor", where, "-arch=h100").Want(1, "capability 9.0", "-arch=native,9.0")
		got := kit.JSON[install.Status](s.GPUs(kit.H100).Run("status", "-json", where).Want(1))
		if !got.Intact || *got.Serves || len(got.Problems) != 1 {
			t.Errorf("on an H100: %+v", got)
		}
		s.Run("status", where, "-force").Want(0, "no code for NVIDIA H100")
		s.Run("doctor", where).Want(1, "-arch=native,7.0")
	}
	s.GPUs(kit.V100).With("LD_LIBRARY_PATH="+filepath.Dir(other)).Run("status", "-prefix=p").Want(1, "programs load "+other, "ncclbuild env")
}

func TestSelftestTestsWhatLoads(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	tested := func(s *kit.Shell, options ...string) string {
		t.Helper()
		return kit.JSON[selftest.Result](s.Run(append([]string{"selftest", "-json"}, options...)...).Want(0)).Library
	}
	s.Run("selftest").Want(1, "there is no NCCL to test")
	s.Run("selftest", "-prefix=absent", "-tag=2.21").Want(1, "there is no NCCL library to test")
	if system := s.NCCL("root/usr/lib/libnccl.so.2", "2.21.5", kit.GPUCode(70)); tested(s) != system {
		t.Error("with no environment, it is not the system's library that is tested")
	}
	v := withTorch(s, "2.21.5", 70)
	active := s.With("VIRTUAL_ENV=" + v.Dir)
	if tested(active) != v.NCCL() || tested(active.With("NCCLBUILD_TAG=2.27")) != v.NCCL() {
		t.Error("it is not the environment's library that is tested")
	}
	s.Run("selftest", v.Option(), "-tag=2.21.5").Want(2, "is not the build that the options describe")

	t.Log("GPUs that are listed, and that CUDA cannot use")
	active.Env = active.Env.Without(toolchain.VisibleVariable)
	noDevice := s.Library("driver/libcuda.so.1", "int cuInit(int flags) { return 100; }")
	active.With("LD_LIBRARY_PATH="+filepath.Dir(noDevice)).Run("selftest").Want(1, "1 x Tesla V100", "CUDA sees none of them")
}

func TestAnEmptyGuardIsAnError(t *testing.T) {
	s := kit.NewShell(t)
	ours := from(s, s.Artifact("2.29.7", 70))
	for _, name := range []string{"trust", "lock", "sign", "from"} {
		variable := "NCCLBUILD_" + strings.ToUpper(name)
		s.Run("install", "-prefix=p", ours, "-"+name+"=").Want(2, "-"+name+" has no value")
		s.With(variable+"= ").Run("install", "-prefix=p").Want(2, variable+" has no value", "unset "+variable)
	}
	for _, line := range []string{"verify -store=", "selftest -path=", "doctor -program=", "status -arch=", "env -prefix=", "export -sign="} {
		s.Run(strings.Fields(line)...).Want(2, "has no value")
	}
	s.Run("build", "-sign=key").Want(2, "nothing to sign without -store")
	if files.Exists(s.Path("p")) {
		t.Error("something was installed")
	}
}

func TestAGuessNeverLeavesTheCache(t *testing.T) {
	s := kit.NewShell(t)
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	s.Run("plan").Want(0, "ASSUMING")
	for _, line := range []string{"lock", "export", "env", "gencode", "build -store=store", "install -prefix=p"} {
		s.Run(strings.Fields(line)...).Want(3, "cannot tell what to build for", "-arch=v100")
	}
}

func TestDoctorReportsTheDriver(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := withTorch(s, "2.21.5", 70)
	s.Run("doctor", v.Option()).Want(0)
	s.Write("bin/nvidia-smi", "#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'; exit 18\n")
	if f := diagnose(s, v, "driver-mismatch"); f.Fix != "reboot the machine" {
		t.Errorf("the fix is: %s", f.Fix)
	}
}

func TestAVirtualGPU(t *testing.T) {
	s := kit.NewShell(t).GPUs("GRID V100-16Q, 00000000:07:00.0, 0x1DB110DE, 550.54.14, 7.0")
	v := withTorch(s, "2.27.5", 70)
	diagnose(s, v, "broken-on-gpu", "may not work", "unified memory")
	s.Run("selftest", v.Option()).Want(0) // which alone can tell
	if p := kit.JSON[builder.Plan](s.Run("plan", "-json", v.Option()).Want(0)); !p.PoolFallback || p.Existing.Serves {
		t.Errorf("the plan is %+v", p)
	}
	if p := kit.JSON[builder.Plan](s.Run("plan", "-json", v.Option(), "-poolfallback=off").Want(0)); p.PoolFallback || !p.Existing.Serves {
		t.Errorf("for one that is known to have pools, the plan is %+v", p)
	}
}

func TestEnvNamesOnlyHeadersOfTheLibrarysRelease(t *testing.T) {
	s := kit.NewShell(t)
	settings := func() map[string]string {
		return kit.JSON[struct{ Set map[string]string }](s.Run("env", "-json", "-prefix=nccl").Want(0)).Set
	}
	s.NCCL("nccl/build/lib/libnccl.so.2", "2.27.3")
	if dir, isSet := settings()["NCCL_INCLUDE_DIR"]; isSet {
		t.Errorf("with no headers, they are said to be in %s", dir)
	}
	const header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 27\n#define NCCL_PATCH "
	s.Write("nccl/build/include/nccl.h", header+"3")
	if set := settings(); set["NCCL_INCLUDE_DIR"] != s.Path("nccl/build/include") || set["NCCL_ROOT"] != s.Path("nccl/build") {
		t.Errorf("for a folder that make has built in: %v", set)
	}
	s.Write("nccl/build/include/nccl.h", header+"7")
	s.Run("env", "-prefix=nccl").Want(1, "the headers of NCCL 2.27.7, and the library of NCCL 2.27.3")
}
