package quick

import (
	"os"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/export"
	"ncclbuild/internal/library"
)

// foreignForms returns one NCCL that ncclbuild did not build, as a library, a prefix and a wheel.
func foreignForms(s *kit.Shell) (library, prefix, wheel string) {
	fill := func(top string) {
		s.NCCL(top+"/lib/libnccl.so.2", "2.27.5", kit.GPUCode(70))
		s.Write(top+"/include/nccl.h", "#define NCCL_MAJOR 2\n#define NCCL_MINOR 27\n#define NCCL_PATCH 5\n")
		s.Write(top+"/include/other.h", "")
	}
	fill(s.Path("their prefix"))
	wheel = s.Wheel("nvidia", "nvidia-nccl-cu12", "2.27.5", func(site string) { fill(site + "/nvidia/nccl") })
	return s.NCCL("alone/libnccl.so.2.27.5", "2.27.5", kit.GPUCode(70)), s.Path("their prefix"), wheel
}

func TestInspect(t *testing.T) {
	s := kit.NewShell(t)
	path, prefix, wheel := foreignForms(s)
	for _, path := range []string{path, prefix, wheel} {
		got := kit.JSON[library.Report](s.Run("inspect", "-json", path).Want(0))
		if got.Version.String() != "2.27.5" || got.CUDA.String() != "12.6" || got.Code.Names() != "sm_70" || got.Driver.Major() != 525 || got.Serves != nil {
			t.Errorf("%s: %+v", path, got)
		}
		s.Run("inspect", "-path="+path, "-arch=V100").Want(0, "need not build")
		s.Run("inspect", "-path="+path, "-arch=v100,h100").Want(1, "no code for a GPU (capability 9.0)")
	}
	s.Run("inspect", s.NCCL("m40/libnccl.so.2", "2.27.5", kit.GPUCode(52)), "-arch=5.2").Want(1, "memory pool")
	s.GPUs(kit.V100).Run("inspect", path).Want(0, "capability 7.0 it has machine code")

	s.Run("inspect").Want(2, "nothing to inspect")
	s.Run("inspect", "absent").Want(2, "there is no file")
	s.Run("inspect", s.Write("notes.txt", "hello")).Want(1, "not an intact")
	s.Run("inspect", s.Library("libother.so", "")).Want(1, "is not NCCL")
	s.Run("inspect", s.Path("bin")).Want(1, "holds no libnccl.so")
}

func TestInstallFromALibraryAPrefixOrAWheel(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := oldWheel(s)
	library, prefix, wheel := foreignForms(s)
	before, theirs := kit.Snap(t, v.Dir), kit.Snap(t, prefix)
	for _, path := range []string{library, prefix, prefix + "/lib/libnccl.so.2", wheel} {
		s.Run("install", v.Option(), "-from="+path, "-tag=2.27.5").Want(0, "installed NCCL 2.27.5", "it reports the right version")
		s.Run("install", v.Option(), "-from="+path).Want(0, "nothing changed")
		s.Exec(v.Python, "-B", "-c", "import torch").Want(0)
		s.Run("status", v.Option()).Want(0, "NCCL 2.27.5 for sm_70: intact")
		if hasHeader := files.Exists(v.Site + "/nvidia/nccl/include/nccl.h"); hasHeader != (path != library) || files.Exists(v.Site+"/nvidia/nccl/include/other.h") {
			t.Errorf("%s brings the wrong headers", path)
		}
		s.Run("rollback", v.Option()).Want(0)
		before.Unchanged(t)
	}
	theirs.Unchanged(t)

	s.Run("install", v.Option(), "-from="+s.NCCL("h100/libnccl.so.2", "2.27.5", kit.GPUCode(90))).Want(3, "no code for Tesla V100")
	s.Run("install", v.Option(), "-from="+s.NCCL("old/libnccl.so.2", "2.10.3", kit.GPUCode(70))).Want(3, "lacks ncclRedOpDestroy")
	s.Run("install", v.Option(), "-from="+s.Artifact("2.29.7", 70, "only sendrecv").LibraryPath()).Want(2, "-partial")
	s.Run("install", v.Option(), "-from="+s.NCCL("bare/libnccl.so.2", "2.27.5")).Want(3, "no GPU code")
	s.Run("install", v.Option(), "-from="+library, "-make=TRACE=1").Want(2, "cannot use -make")
	before.Unchanged(t)
}

func TestStatusKnowsOurOwnWheel(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	s.Run("install", v.Option(), from(s, s.Artifact("2.27.5", 70))).Want(0)

	wheel := kit.Must(export.Wheel(export.Build{Artifact: s.Artifact("2.29.7", 70)}))(t)
	kit.Check(t, files.Replace(s.Path(wheel.Name), 0o644, wheel.Write))
	kit.Check(t, os.RemoveAll(v.Site+"/nvidia"))
	kit.Check(t, os.RemoveAll(files.Glob(v.Site, "nvidia_nccl*")[0]))
	s.Exec(v.Python, "-m", "zipfile", "-e", wheel.Name, v.Site).Want(0)
	s.Run("status", v.Option()).Want(0, "NCCL 2.29.7 for sm_70: wheel", "which ncclbuild exported")
	s.Run("doctor", v.Option()).Want(0)

	s.NCCL(v.NCCL(), "2.21.5")
	s.Run("status", v.Option()).Want(1, "replaced")
}
