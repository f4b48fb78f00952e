package quick

import (
	"os"
	"slices"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/gencode"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// These tests hold that an install never makes things worse.

func TestABareInstallLeavesAnNCCLThatServes(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := withTorch(s, "2.21.5", 70)
	before := kit.Snap(t, v.Dir)
	s.Run("install", v.Option()).Want(0, "already serves this machine; nothing changed", "ncclbuild install "+v.Option()+" -arch=native")
	for _, option := range []string{"-arch=native", "-tag=2.21.5", "-trust=" + somePublicKey} {
		s.Run("install", v.Option(), option, "-offline").Want(3, "-offline")
	}
	before.Unchanged(t)

	t.Log("with no GPU here, the targets of torch's variable are the ones to serve")
	s.GPUs().Run("install", v.Option()).Want(3, "cannot tell what to build for")
	s.With("TORCH_CUDA_ARCH_LIST=7.0").Run("install", v.Option()).Want(0, "already serves", "-arch=7.0")
	s.With("TORCH_CUDA_ARCH_LIST=7.0 9.0").Run("install", v.Option(), "-offline").Want(3, "-offline")
}

const somePublicKey = "RWQf6LRCGA9i53mlYecO4IzT51TGPpvWucNSCh1CBM0QTaLn73Y7GFO3"

func TestABareInstallForgetsOneThatPipReplacedByAGoodOne(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := oldWheel(s)
	s.Run("install", v.Option(), from(s, s.Artifact("2.21.5", 70))).Want(0)
	kit.Check(t, os.RemoveAll(v.Site+"/nvidia_nccl_cu12-2.9.9.dist-info"))
	theirs := s.NCCL(v.NCCL(), "2.27.5", kit.GPUCode(70))
	s.Record(v.Site, "nvidia", "nvidia-nccl-cu12", "2.27.5")
	sum := kit.Must(files.Hash(theirs))(t)
	s.Run("status", v.Option()).Want(1, "replaced")
	if done := kit.JSON[builder.Installation](s.Run("install", "-json", v.Option()).Want(0)); done.Changed || done.SHA256 != sum {
		t.Errorf("the install gives %+v", done)
	}
	s.Run("status", v.Option()).Want(0)
}

func TestABareInstallDoesNotDropAPatch(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	s.Run("install", "-prefix=p", from(s, s.Artifact("2.29.7", 70, "patch "+string(files.HashWords("fix"))))).Want(0)
	s.Run("install", "-prefix=p").Want(0, "v2.29.7-1 (1 patch)", "already serves")
	s.GPUs(kit.H100).Run("install", "-prefix=p").Want(3, "(1 patch), is no stock release", "-patch")
}

func TestAnInstallNamesTheGPUsThatLoseTheirCode(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := oldWheel(s)
	s.NCCL(v.NCCL(), "2.9.9", kit.GPUCode(70), kit.GPUCode(90))
	done := s.Run("install", "-json", v.Option(), from(s, s.Artifact("2.29.7", 70))).Want(0, "9.0 (H100)")
	if lost := kit.JSON[builder.Installation](done).Lost; !slices.Equal(lost, []gencode.Capability{90}) {
		t.Errorf("lost: %v", lost)
	}
}

func TestAnInstallRefusesATorchThatCouldNotUseIt(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v, ours := s.Venv("venv", false), from(s, s.Artifact("2.29.7", 70))
	s.Write(v.Site+"/torch/version.py", "__version__ = '2.8.0+cpu'\ncuda = None\n")
	before := kit.Snap(t, v.Dir)
	s.Run("install", v.Option(), ours).Want(3, "torch 2.8.0+cpu was built without CUDA", "(cu126)")
	diagnose(s, v, "torch-without-cuda")
	before.Unchanged(t)

	t.Log("unless another package would")
	s.Extension(v.Site, "cupy", "ncclAllReduce")
	s.Run("install", v.Option(), ours).Want(0)
	s.Run("doctor", v.Option()).Want(0, "built without CUDA")

	t.Log("a torch with no code for the GPU")
	s.Importer(v.Site, "torch", kit.Calls("ncclAllReduce")+kit.GPUCode(80), kit.RPath("$ORIGIN/../../nvidia/nccl/lib"), v.NCCL())
	s.Run("install", v.Option()).Want(3, "torch 2.5.1 itself cannot run here", "no code for Tesla V100")
}

func TestNoFileOfTheEarlierBuildStays(t *testing.T) {
	s := kit.NewShell(t)
	v := s.Venv("conda", false)
	s.Write(v.Dir+"/conda-meta/history", "")
	earlier := []string{"lib/libnccl_static.a", "lib/libnccl.so.2.21.5", "lib/pkgconfig/nccl-static.pc", "bin/ncclras", "include/nccl.h"}
	alone := s.NCCL("alone/libnccl.so.2", "2.27.3")
	for top, where := range map[string]string{s.Path("p"): "-prefix=p", v.Dir: v.Option()} {
		for _, name := range earlier {
			s.Write(top+"/"+name, "#define NCCL_MAJOR 2\n#define NCCL_MINOR 21\n#define NCCL_PATCH 5\n")
		}
		before := kit.Snap(t, top)
		s.Run("install", where, "-from="+alone).Want(0, "removes lib/libnccl_static.a", "removes the headers")
		for _, name := range earlier {
			if files.Exists(top + "/" + name) {
				t.Errorf("%s still has %s", top, name)
			}
		}
		s.Run("install", where, "-from="+alone).Want(0, "nothing changed")
		s.Run("rollback", where).Want(0)
		before.Unchanged(t)
	}

	t.Log("headers of the same release stay")
	s.Run("install", "-prefix=p", "-from="+s.NCCL("same/libnccl.so.2", "2.21.5")).Want(0)
	s.Exec("cat", "p/include/nccl.h", "p/lib/pkgconfig/nccl.pc").Want(0, "Version: 2.21.5")
}
