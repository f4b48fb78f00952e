package quick

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/doctor"
)

// onlyFix returns the fix of doctor's finding, which must be the only one and must start with a text.
func onlyFix(s *kit.Shell, option, start string) string {
	s.T.Helper()
	findings := kit.JSON[doctor.Report](s.Run("doctor", "-json", option).Want(1)).Findings
	if len(findings) != 1 || !strings.HasPrefix(findings[0].Fix, start) {
		s.T.Fatalf("want one fix that starts with %q: %+v", start, findings)
	}
	return findings[0].Fix
}

// Each case has all the means of those after it too, and must take the cheapest.
func TestTheCheapestFixComesFirst(t *testing.T) {
	t.Parallel()
	broken := func(t *testing.T) (*kit.Shell, kit.Venv) {
		s := kit.NewShell(t).GPUs(kit.V100)
		s = withOwnIndex(sparingABuild(s, 70))
		v := s.Venv("venv", strings.Contains(t.Name(), "package"))
		s.NCCL(v.NCCL(), "2.9.9", kit.GPUCode(70))
		s.Extension(v.Site, "torch", "ncclCommRegister")
		return s, v
	}
	withCopy := func(s *kit.Shell) string { return s.NCCL("root/usr/local/lib/libnccl.so.2", "2.27.5", kit.GPUCode(70)) }
	withPackage := func(s *kit.Shell, v kit.Venv) {
		good := func(site string) { s.NCCL(site+"/nvidia/nccl/lib/libnccl.so.2", "2.21.5", kit.GPUCode(70)) }
		s.Wheel("nvidia", "nvidia-nccl-cu12", "2.21.5", good)
		good(v.Site)
		s.Record(v.Site, "nvidia", "nvidia-nccl-cu12", "2.21.5")
		s.NCCL(v.NCCL(), "2.9.9", kit.GPUCode(70))
	}

	t.Run("a link", func(t *testing.T) {
		s, v := broken(t)
		withCopy(s)
		withPackage(s, v)
		old := kit.Must(os.ReadFile(v.NCCL()))(t)
		s.NCCL(v.NCCL()+".21.5", "2.21.5", kit.GPUCode(70))
		kit.Check(t, os.Symlink("libnccl.so.2.21.5", strings.TrimSuffix(v.NCCL(), ".2")))
		mends(s, v, onlyFix(s, v.Option(), "ln "), "import torch")
		if kept := kit.Must(os.ReadFile(v.NCCL() + ".~1~"))(t); string(kept) != string(old) {
			t.Error("the fix lost the old library")
		}
	})
	t.Run("the package", func(t *testing.T) {
		s, v := broken(t)
		withCopy(s)
		withPackage(s, v)
		mends(s, v, onlyFix(s, v.Option(), "cp --backup=numbered "+v.NCCL()), "import torch")
		s.Run("inspect", filepath.Dir(v.NCCL())+"/kept-libnccl").Want(0, "NCCL 2.9.9")
		s.Run("doctor", v.Option()).Want(0, "package nvidia-nccl-cu12 2.21.5")
	})
	t.Run("a newer package", func(t *testing.T) {
		s, v := broken(t)
		s.Record(v.Site, "nvidia", "nvidia-nccl-cu12", "2.9.9")
		s.Wheel("nvidia", "nvidia-nccl-cu12", "2.27.5", func(site string) { s.NCCL(site+"/nvidia/nccl/lib/libnccl.so.2", "2.27.5", kit.GPUCode(70)) })
		mends(s, v, onlyFix(s, v.Option(), v.Python+" -m pip install --upgrade --no-deps 'nvidia-nccl-cu12>=2.19.3'"), "import torch")
	})
	t.Run("another copy", func(t *testing.T) {
		s, v := broken(t)
		s.NCCL("root/opt/nccl/lib/libnccl.so.2", "2.29.7", kit.GPUCode(90)) // newer, but not for this GPU
		mends(s, v, onlyFix(s, v.Option(), "ncclbuild install -python="+v.Python+" -from="+withCopy(s)), "import torch")
	})
	t.Run("a build", func(t *testing.T) {
		s, v := broken(t)
		mends(s, v, onlyFix(s, v.Option(), "ncclbuild install -python="+v.Python+" -arch=native"), "import torch")
	})
}

func TestAFixAlsoChangesTheVariableThatDecides(t *testing.T) {
	s := sparingABuild(kit.NewShell(t).GPUs(kit.V100), 70)
	v := s.Venv("venv", false)
	s.Importer(v.Site, "horovod", kit.Calls("ncclCommRegister"), s.NCCL("cluster/libnccl.so.2", "2.14.3", kit.GPUCode(70)))
	s = s.With("LD_LIBRARY_PATH="+s.Path("cluster"), "HOME="+s.Dir)
	mends(s, v, onlyFix(s, v.Option(), "ncclbuild install -prefix="), "import horovod")
}

func TestATorchThatMustBeReplacedComesFirst(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := s.Venv("venv", false)
	s.Importer(v.Site, "torch", kit.GPUCode(80), kit.RPath("$ORIGIN/../../nvidia/nccl/lib"), s.NCCL(v.NCCL(), "2.21.5", kit.GPUCode(80)))
	if findings := kit.JSON[doctor.Report](s.Run("doctor", "-json", v.Option()).Want(1)).Findings; findings[0].Kind != "torch-no-gpu-code" {
		t.Errorf("%+v", findings)
	}
}

// program compiles a program that needs one of NCCL's functions, and has code of its own for a capability.
func program(s *kit.Shell, function string, sm int) string {
	source := s.Write("main.c", kit.Calls(function)+kit.GPUCode(sm)+"int main(void) { return 0; }\n")
	s.Exec("gcc", source, s.NCCL("link/libnccl.so.2", "2.29.7"), "-Wl,--no-as-needed", "-o", "server").Want(0)
	return s.Path("server")
}

func TestDoctorOnAProgram(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	server := program(s, "ncclCommRegister", 70)
	option := "-program=" + server
	good := s.NCCL("root/usr/local/cuda/lib64/libnccl.so.2", "2.21.5", kit.GPUCode(70))
	s.NCCL("old/libnccl.so.2", "2.14.3", kit.GPUCode(70))
	for _, s := range []*kit.Shell{s, s.With("LD_LIBRARY_PATH=" + s.Path("old"))} {
		s.Exec(server).Want(127)
		s.Exec("sh", "-ec", onlyFix(s, option, "export LD_LIBRARY_PATH=")+"\n./server; ncclbuild doctor -program=server").Want(0, "no fault found", good)
	}

	// The folder with the old NCCL has a library that the program needs, so it must stay.
	needy := s.Library("libneedy.so", kit.Calls("ncclCommRegister"), good, s.Library("old/libfoo.so", ""))
	both := s.With("LD_LIBRARY_PATH=" + s.Path("old") + ":" + filepath.Dir(good))
	onlyFix(both, "-program="+needy, "export LD_LIBRARY_PATH="+filepath.Dir(good)+":"+s.Path("old"))
	s.Run("doctor", "-program=true").Want(0, "not linked with NCCL")

	s = s.With("LD_LIBRARY_PATH=" + s.Path("root/usr/local/cuda/lib64"))
	program(s, "ncclCommRegister", 80)
	s.Run("doctor", option).Want(1, "server has no code of its own for Tesla V100")
	s.Run("doctor", "-program="+s.Library("libggml-cuda.so", kit.Calls("ncclCommResume"), good)).Want(1, "lacks ncclCommResume", "install -prefix=")
	s.Run("doctor", "-program="+s.Write("start.sh", "#!/bin/sh\n")).Want(2, "not a script")
	s.Run("doctor", option, "-prefix=.").Want(2, "give one of them")
}

func TestDoctorOnAPrefix(t *testing.T) {
	s := sparingABuild(kit.NewShell(t).GPUs(kit.V100), 70)
	s.NCCL("prefix/lib/libnccl.so.2", "2.21.5", kit.GPUCode(80))
	fix := onlyFix(s, "-prefix=prefix", "ncclbuild install -prefix="+s.Path("prefix"))
	s.Exec("sh", "-ec", fix+"; ncclbuild doctor -prefix=prefix").Want(0, "no fault found", "installed by ncclbuild", "export LD_LIBRARY_PATH="+s.Path("prefix/lib"))
	kit.Check(t, os.Mkdir(s.Path("empty"), 0o755))
	s.Run("doctor", "-prefix=empty").Want(1, "cannot find", "-prefix="+s.Path("empty"))
	s.NCCL("empty/lib/libnccl.so.2.21.5", "2.21.5", kit.GPUCode(70))
	s.Exec("sh", "-ec", onlyFix(s, "-prefix=empty", "ln -sfn")+"; ncclbuild doctor -prefix=empty").Want(0)
	s.With("NCCLBUILD_PREFIX=absent").Run("doctor").Want(0)
	s.Run("doctor", "-prefix=absent").Want(2, "not a folder")
}

func TestDoctorFindsTheProjectsVenv(t *testing.T) {
	s := kit.NewShell(t)
	v := s.Venv(".venv", false)
	s.Write("src/train.py", "")
	s.Exec("sh", "-c", "cd src && ncclbuild doctor").Want(0, v.Python, "examined")
}

func TestFaultsThatNoImportShows(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100, kit.V100)
	v := s.Venv("venv", false)
	s.NCCL("system/libnccl.so.2", "2.27.5", kit.GPUCode(80))
	diagnose(s.With("LD_LIBRARY_PATH="+s.Path("system")), v, "no-gpu-code", "a plain dlopen", "install -prefix=")

	s.Library(v.Site+"/jax_plugins/xla_cuda12/xla_cuda_plugin.so", "")
	diagnose(s, v, "nccl-missing", "cannot work across GPUs", "ncclbuild install -python=")
	s.Write("bin/uv", "#!/bin/sh\n")
	diagnose(s, v, "nccl-missing", "uv pip install", "nvidia-nccl-cu12")
	kit.Check(t, os.RemoveAll(v.Site+"/jax_plugins"))

	s.Library(v.Site+"/vllm/_C.abi3.so", kit.GPUCode(80))
	diagnose(s, v, "own-kernels-no-gpu-code", "vllm has no code", "will not help")
}

func TestATorchThatCannotUseAnotherNCCL(t *testing.T) {
	s := kit.NewShell(t)
	v := s.Venv("venv", false)
	s.NCCL("system/libnccl.so.2", "2.27.5")
	withCopy := s.With("LD_LIBRARY_PATH=" + s.Path("system"))
	s.Importer(v.Site, "torch", "int _ZN2at3addE, _ZTVN4c10d16ProcessGroupNCCLE;")
	s.Run("doctor", v.Option()).Want(0, "links NCCL statically")
	diagnose(withCopy, v, "static-nccl")
	s.Importer(v.Site, "torch", "int _ZN2at3addE;")
	diagnose(withCopy, v, "torch-without-nccl", "gloo")
}

// newTorch has the words by which the model knows the loading of torch 2.10.
const newTorch = `
def _preload_cuda_lib(): maj_cuda_version, "/proc/self/maps"
def _preload_cuda_deps():
    cuda_libs = [
        ("cuda_runtime", "libcudart.so.*[0-9]"),
        ("nccl", "libnccl.so.*[0-9]"),
    ]
`

func TestCurrentPackagesLoadTheWheelFirst(t *testing.T) {
	s := kit.NewShell(t)
	v := s.Venv("venv", false)
	wheel := s.NCCL(v.NCCL(), "2.27.5")
	s.NCCL("system/libnccl.so.2", "2.14.3")
	s = s.With("LD_LIBRARY_PATH=" + s.Path("system"))

	s.Importer(v.Site, "torch", kit.Calls("ncclCommRegister"), wheel)
	runtime := s.Library(v.Site+"/nvidia/cu12/lib/libcudart.so.12", "")
	s.Library(v.Site+"/torch/lib/libtorch_global_deps.so", "", kit.RPath("$ORIGIN/../../nvidia/cu12/lib"), runtime)
	s.Library(v.Site+"/jax_plugins/xla_cuda12/xla_cuda_plugin.so", "")
	s.Importer(v.Site, "cupy_backends", kit.Calls("ncclCommRegister"), wheel)
	s.Write(v.Site+"/sglang/__init__.py", "")
	s.Run("doctor", v.Option()).Want(1, "torch cannot load", "cupy_backends cannot load")

	s.Write(v.Site+"/torch/__init__.py", newTorch)
	s.Write(v.Site+"/jax_plugins/xla_cuda12/__init__.py", "def _load_nvidia_libraries(): pass\n")
	s.Write(v.Site+"/cupy_backends/cuda/libs/__init__.py", "from cuda import pathfinder\n")
	s.Run("doctor", v.Option()).Want(0, "LOADED by torch, through its path", "LOADED by jax_plugins", "LOADED by cupy_backends", "LOADED by sglang")
	diagnose(s.With("SGLANG_NCCL_SO_PATH=/absent/libnccl.so.2"), v, "nccl-missing", "unset SGLANG_NCCL_SO_PATH")
}

func TestAFixLeavesTorchAndNCCLAlone(t *testing.T) {
	t.Parallel()
	s := kit.NewShell(t)
	s = withOwnIndex(s)
	v := s.Venv("venv", true)
	cudnn := func(site string) {
		s.Library(site+"/nvidia/cudnn/lib/libcudnn.so.9", "int cudnnCreate(void) { return 0; }")
	}
	s.Wheel("nvidia", "nvidia-cudnn-cu12", "9.1.0.70", cudnn, "nvidia-nccl-cu12")
	cudnn(s.Path("gone"))
	s.Importer(v.Site, "torch", kit.Calls("cudnnCreate", "ncclAllReduce"), kit.RPath("$ORIGIN/../../nvidia/cudnn/lib:$ORIGIN/../../nvidia/nccl/lib"),
		s.Path("gone/nvidia/cudnn/lib/libcudnn.so.9"), s.NCCL(v.NCCL(), "2.21.5"))
	s.Record(v.Site, "torch", "torch", "2.5.1", "nvidia-cudnn-cu12==9.1.0.70", "nvidia-nccl-cu12==2.21.5")
	torch, nccl := kit.Snap(t, v.Site+"/torch"), kit.Snap(t, v.Site+"/nvidia/nccl")
	mends(s, v, onlyFix(s, v.Option(), v.Python), "import torch")
	torch.Unchanged(t)
	nccl.Unchanged(t)
}

func TestAWorkingTorchOnAK80IsNotUpgraded(t *testing.T) {
	t.Parallel()
	s := kit.NewShell(t).GPUs(kit.K80)
	v := s.Venv("venv", false)
	s.Importer(v.Site, "torch", kit.GPUCode(37)+"int ncclAllReduce(void) { return 0; }")
	s.Write(v.Site+"/torch/version.py", "__version__ = '1.13.1+cu117'\ncuda = '11.7'\n")
	s.NCCL(v.NCCL(), "2.14.3", kit.GPUCode(35))
	onlyFix(s, v.Option(), diagnose(s, v, "static-nccl", "if this torch works, leave it as it is").Fix)
	s.Run("doctor", v.Option()).Without("pip install")
}
