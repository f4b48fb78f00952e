package real

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/doctor"
)

// fewKernelBuild returns the options of the real NCCL that the tests install.
func fewKernelBuild(t *testing.T) []string {
	return []string{
		"-arch=80", "-tag=2.29.7", "-cuda=" + lockedToolkit(t), "-source=" + cuda(t, "12.6").source, "-only=SendRecv|AllReduce Sum f32 RING SIMPLE", "-partial",
	}
}

func withLibrary(t *testing.T, args ...string) []string { return append(args, fewKernelBuild(t)...) }

// cloneTorch returns a private copy, made of hard links, of a real PyTorch environment.
func cloneTorch(s *kit.Shell, t *testing.T, p parts.Part) string {
	dir := kit.Must(os.MkdirTemp(filepath.Dir(part(t, p)), "clone-"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s.Exec("cp", "-al", part(t, p), dir+"/env").Want(0)
	return dir + "/env"
}

// nccls lists what belongs to NCCL in a conda prefix. Hashing all ten gigabytes would take long.
func nccls(s *kit.Shell, prefix string) string {
	return s.Exec("sh", "-c", `cd "$1" && find . -path '*nccl*' -printf '%p %y %m %l\n' -type f -exec sha256sum {} + | sort && ls -A . lib include bin`, "sh", prefix).Want(0).Stdout
}

// downgradeNCCL leaves a conda environment as `conda install --no-deps nccl=2.9.9` would.
func downgradeNCCL(t *testing.T, s *kit.Shell, prefix string) {
	s.Exec("sh", "-ec", `cd "$1"; rm lib/libnccl* include/nccl*.h conda-meta/nccl-*; cd "$2"; cp -a --parents lib/libnccl* include/nccl*.h conda-meta/nccl-* "$1"`,
		"sh", prefix, part(t, parts.NCCL299)).Want(0)
}

func TestCIAnInstallMendsARealPyTorchInConda(t *testing.T) {
	t.Parallel()
	s := sharing(shell(t))
	prefix := cloneTorch(s, t, parts.Torch21)
	python, env := prefix+"/bin/python", "-python="+prefix
	s.Run("doctor", env).Want(0, "no fault found", "compiled against NCCL 2.21.5")
	s.Run("plan", env, "-arch=70", "-cuda="+cuda(t, "12.6").toolkit).Want(0, "v2.21.5-1: the release that the environment's torch expects", "built with CUDA 11.8")
	downgradeNCCL(t, s, prefix)
	s.Exec(python, "-c", "import torch").Want(1, "undefined symbol: nccl")
	s.Run("doctor", env).Want(1, prefix+"/lib/libnccl.so.2 (NCCL 2.9.9)", "DT_RPATH", "ncclRedOpDestroy", "needs NCCL 2.14.3 or newer", "ncclbuild install")
	s.Run("install", env, "-arch=70", "-tag=2.9.9", "-cuda="+cuda(t, "12.6").toolkit).Want(3, "ncclRedOpDestroy", "lacks")
	before := nccls(s, prefix)

	s.Run(withLibrary(t, "install", env)...).Want(0, "installed NCCL v2.29.7-1 as "+prefix+"/lib/libnccl.so.2", "torch 2.1.2.post304 was built with CUDA 11.8")
	s.Exec(python, "-c", "import torch").Want(0)
	s.Run("doctor", env).Want(1, "NCCL 2.29.7", "installed by ncclbuild", "lacks most of its kernels", "faults found: 1\n")
	s.Run("selftest", env, "-partial").Want(0, "2.29.7", "skipped")
	s.Run(withLibrary(t, "install", env)...).Want(0, "nothing changed")

	s.With("NCCLBUILD_HOME="+s.Path("none")).Run("rollback", env).Want(0)
	if after := nccls(s, prefix); after != before {
		t.Errorf("after the rollback:\n%s\nbefore the install:\n%s", after, before)
	}
	s.Exec(python, "-c", "import torch").Want(1, "undefined symbol: nccl")
}

// TestSlowNewPyTorch is kept out of CI for its size: the environment takes ten gigabytes.
func TestSlowNewPyTorch(t *testing.T) {
	s := sharing(shell(t))
	t.Cleanup(func() { kit.Check(t, parts.Torch210.Remove()) }) // no other test uses it
	loadsAsTheRealLoader(t, s, parts.Torch210)
	prefix := cloneTorch(s, t, parts.Torch210)
	s.Run("doctor", "-python="+prefix).Want(0, "no fault found")
	s.GPUs(kit.K80).Run("doctor", "-python="+prefix).Want(1, "has no code of its own for Tesla K80", "NCCL has no code", "driver is too old")
	// This is the build that doctor's conda command gives a V100.
	v100 := kit.JSON[doctor.Report](s.GPUs(kit.V100).Run("doctor", "-python="+prefix, "-json").Without("torch-no-gpu-code"))
	if len(v100.Hardware.GPUs) != 1 || len(v100.Loaded["torch"]) == 0 {
		t.Errorf("doctor did not examine torch on the V100: %+v", v100)
	}
	s.GPUs()
	if files.Exists("/usr/bin/nvcc") {
		s.Run("plan", "-python="+prefix, "-arch=k80").Want(3, "lacks", "which the Python environment needs")
		s.Run("plan", "-python="+prefix, "-arch=k80", "-tag=2.21.5").Want(3, "it lacks ncclAlltoAll")
		s.Run("plan", "-python="+prefix, "-arch=k80", "-tag=2.21.5", "-force").Want(0, "itself cannot run, whatever the NCCL, because it has no code for a GPU (capability 3.7)")
	}
	whole := buildReleasedLock(t, s, method1+"whole-sm80.lock", "-source="+cuda(t, "12.6").source)
	s.Run("install", "-python="+prefix, "-from="+whole.Dir).Want(0, "the interpreter loads that file")
	s.Exec(prefix+"/bin/python", "-c", "import torch").Want(0)
}

// loadsAsTheRealLoader demands that doctor finds no fault in a real PyTorch, and names only files that its import maps.
func loadsAsTheRealLoader(t *testing.T, s *kit.Shell, p parts.Part) {
	t.Helper()
	prefix := part(t, p)
	mapped := s.Exec(prefix+"/bin/python", "-c", `import torch; print(open("/proc/self/maps").read())`).Want(0).Stdout
	report := kit.JSON[doctor.Report](s.With("NCCLBUILD_ROOT=/").Run("doctor", "-json", "-python="+prefix).Want(0))
	if len(report.Loaded["torch"]) < 20 {
		t.Fatalf("the model loads only %v", report.Loaded)
	}
	for _, path := range report.Loaded["torch"] {
		if !strings.Contains(mapped, " "+files.Real(path)+"\n") {
			t.Errorf("the model loads %s, and the real loader does not", path)
		}
	}
}

func TestSlowTheLoaderModelOnRealCuPyJAXAndXGBoost(t *testing.T) {
	s, prefix := sharing(shell(t)), part(t, parts.Frameworks)
	t.Cleanup(func() { kit.Check(t, parts.Frameworks.Remove()) }) // it takes 6 GB, and no other test uses it
	s.NCCL("old/libnccl.so.2", "2.9.9")
	s = s.With("NCCLBUILD_ROOT=/", "LD_LIBRARY_PATH="+s.Path("old"))
	report := kit.JSON[doctor.Report](s.Run("doctor", "-json", "-python="+prefix).Want(0))
	plugin := files.Glob(prefix, "lib/python3.12/site-packages/jax_plugins/*/xla_cuda_plugin.so")[0]
	for name, code := range map[string]string{
		"cupy_backends": "import cupy.cuda.nccl",
		"libxgboost.so": "import ctypes; ctypes.CDLL('" + prefix + "/lib/libxgboost.so')",
		// JAX opens NCCL only for a collective, which takes a GPU, so this shows only where its loader would look.
		"jax_plugins": "import ctypes; ctypes.CDLL('" + plugin + "'); ctypes.CDLL('libnccl.so.2')",
	} {
		mapped := s.Exec(prefix+"/bin/python", "-c", code+`; print(open("/proc/self/maps").read())`).Want(0).Stdout
		if !slices.Contains(report.Loaded[name], prefix+"/lib/libnccl.so.2") {
			t.Errorf("for %s the model loads %v", name, report.Loaded[name])
		}
		for _, path := range report.Loaded[name] {
			if !strings.Contains(mapped, " "+files.Real(path)+"\n") {
				t.Errorf("for %s the model loads %s, and the real loader does not", name, path)
			}
		}
	}
}

func TestCITheLoaderModelOnRealPyTorch(t *testing.T) {
	t.Parallel()
	loadsAsTheRealLoader(t, shell(t), parts.Torch21)
}

func TestCIDoctorMendsAMismatchOfRealCuBLAS(t *testing.T) {
	s := shell(t)
	v, old := s.Venv("venv", false), part(t, parts.Runtime11)+"/lib"
	dir := v.Site + "/nvidia/cublas/lib"
	kit.Check(t, os.MkdirAll(dir, 0o755))
	// Debian's copies are NVIDIA's own files, which find each other by DT_RUNPATH as the wheel's do.
	debianCUDA(t)
	for _, name := range []string{"libcublas.so.11", "libcublasLt.so.11"} {
		kit.Check(t, os.Symlink("/usr/lib/x86_64-linux-gnu/"+name, dir+"/"+name))
	}
	load := "python -c 'import ctypes; ctypes.CDLL(\"" + dir + "/libcublas.so.11\")'"
	s = s.With("LD_LIBRARY_PATH=/opt/mine:"+old, "PATH="+v.Dir+"/bin:"+s.Env.Get("PATH"))
	s.Exec("sh", "-c", load).Want(1, "cublasLt")
	report := kit.JSON[doctor.Report](s.Run("doctor", "-json", v.Option()).Want(1, dir+"/libcublas.so.11", old+"/libcublasLt.so.11", "rebuilding NCCL will not help"))
	if fix := report.Findings[0].Fix; fix != "export LD_LIBRARY_PATH=/opt/mine" {
		t.Fatalf("fix: %s", fix)
	}
	s.Exec("sh", "-c", report.Findings[0].Fix+" && "+load+" && ncclbuild doctor "+v.Option()).Want(0)
}

// manager is pip or uv, for one environment.
type manager struct {
	kit.Venv
	run func(args ...string) kit.Result
}

func managers(s *kit.Shell, t *testing.T) map[string]manager {
	uv := part(t, parts.Tools) + "/bin/uv"
	s = s.With("UV_CACHE_DIR="+s.Path("uv-cache"), "UV_OFFLINE=1", "PIP_NO_INDEX=1", "PIP_FIND_LINKS="+s.Path("wheels"), "UV_FIND_LINKS="+s.Path("wheels"))
	byPip := s.Venv("pip", true)
	s.Exec(uv, "venv", "--python", kit.Program(t, "python3"), s.Path("uv")).Want(0)
	byUV := kit.VenvAt(s.Path("uv"))
	return map[string]manager{
		"pip": {byPip, func(args ...string) kit.Result {
			if args[0] == "uninstall" {
				args = append(args, "-y")
			}
			return s.Exec(byPip.Python, append([]string{"-m", "pip"}, args...)...)
		}},
		"uv": {byUV, func(args ...string) kit.Result {
			if args[0] == "install" {
				args = append(args, "--no-index")
			}
			return s.Exec(uv, slices.Concat([]string{"pip"}, args, []string{"--python", byUV.Python})...)
		}},
	}
}

func TestCIAnInstallMendsAStaleWheelUnderPipAndUV(t *testing.T) {
	t.Parallel()
	s := sharing(shell(t))
	old := part(t, parts.NCCL299)
	// The package with no CUDA suffix is NVIDIA's old one.
	for _, name := range []string{"nvidia-nccl-cu11", "nvidia-nccl"} {
		s.Wheel("nvidia", name, "2.9.9", func(site string) {
			s.Write(site+"/nvidia/nccl/lib/libnccl.so.2", string(kit.Must(os.ReadFile(old+"/lib/libnccl.so.2"))(t)))
			s.Write(site+"/nvidia/nccl/include/nccl.h", string(kit.Must(os.ReadFile(old+"/include/nccl.h"))(t)))
			s.Write(site+"/nvidia/nccl/__init__.py", "")
		})
	}
	s.Wheel("ext", "ext", "1.0", func(site string) { s.Extension(site, "ext", "ncclRedOpDestroy") })
	for tool, m := range managers(s, t) {
		// mend installs, checks and rolls back.
		mend := func(untouched string) {
			t.Helper()
			s.Exec(m.Python, "-c", "import ext").Want(1, "undefined symbol: ncclRedOpDestroy")
			site, other := kit.Snap(t, m.Site), kit.Snap(t, untouched)
			s.Run(withLibrary(t, "install", m.Option())...).Want(0, m.NCCL())
			s.Exec(m.Python, "-c", "import ext").Want(0)
			m.run("check").Want(0)
			other.Unchanged(t)
			s.Run("rollback", m.Option()).Want(0)
			site.Unchanged(t)
			other.Unchanged(t)
		}
		for _, name := range []string{"nvidia-nccl", "nvidia-nccl-cu11"} {
			t.Log(tool, name)
			m.run("install", name, "ext").Want(0)
			mend(map[string]string{"uv": s.Path("uv-cache"), "pip": s.Path("wheels")}[tool])

			// The package manager puts its own NCCL back.
			s.Run(withLibrary(t, "install", m.Option())...).Want(0)
			m.run("install", "--force-reinstall", name).Want(0)
			s.Run("status", m.Option()).Want(1, "replaced")
			s.Run("doctor", m.Option()).Want(1, "a package manager has replaced", "ncclRedOpDestroy")
			s.Run(withLibrary(t, "install", m.Option(), "-nobuild")...).Want(0)
			s.Exec(m.Python, "-c", "import ext").Want(0)

			m.run("uninstall", name).Want(0)
			s.Run("rollback", m.Option()).Want(0)
			if left := kit.Must(files.ReadTree(m.Site, func(rel string) bool { return !strings.HasPrefix(rel, "nvidia") && rel[0] != '.' }))(t); len(left) > 0 {
				t.Errorf("%s uninstall left %v", tool, left)
			}
		}
		t.Log(tool, "with a link to somebody's build folder")
		folder := s.Path(tool + " build")
		kit.Check(t, os.MkdirAll(m.Site+"/nvidia", 0o755))
		kit.Check(t, os.RemoveAll(m.Site+"/nvidia/nccl"))
		s.Exec("cp", "-r", old, folder).Want(0)
		kit.Check(t, os.Symlink(folder, m.Site+"/nvidia/nccl"))
		mend(folder)
	}
}

func TestCITheExportedWheel(t *testing.T) {
	s := sharing(shell(t))
	s.Wheel("ext", "ext", "1.0", func(site string) { s.Extension(site, "ext", "ncclCommResume") }, "nvidia-nccl-cu12==2.29.7")
	path := strings.TrimSpace(s.Run(withLibrary(t, "export", "-format=wheel", "-out=wheels")...).Want(0, "nvidia_nccl_cu12-2.29.7+", "-py3-none-manylinux_2_").Stdout)
	again := strings.TrimSpace(s.Run(withLibrary(t, "export", "-format=wheel", "-out=again")...).Want(0).Stdout)
	s.Exec("cmp", path, again).Want(0)
	for i, pin := range []string{"nvidia-nccl-cu12==2.29.7", "nvidia-nccl-cu13==2.29.7", "nvidia-nccl-cu12==2.27.5"} {
		v := s.Venv("torch", false)
		s.Extension(v.Site, "torch", "ncclAllReduce")
		s.Record(v.Site, "torch", "torch", "2.5.1", pin)
		if exported := s.Run(withLibrary(t, "export", "-format=wheel", "-out=again", v.Option())...); i == 0 {
			exported.Want(0)
		} else {
			exported.Want(3, "will not satisfy torch's pin "+pin)
		}
	}
	for _, m := range managers(s, t) {
		m.run("install", "ext").Want(0)
		m.run("check").Want(0)
		s.Exec(m.Python, "-c", "import ext").Want(0)
		s.Exec(m.Python, "-c", "import nvidia.nccl.lib as l; print(l.__file__)").Want(0, filepath.Dir(m.NCCL()))
		s.Run("selftest", m.Option(), "-partial").Want(0, "2.29.7")
		if len(files.Glob(m.Site, "nvidia_nccl*/licenses/LICENSE.txt")) != 1 {
			t.Error("the wheel lacks NCCL's licence")
		}
	}
}

func TestCIEnvAndPrefixServeOtherBuilds(t *testing.T) {
	s := sharing(shell(t))
	s = s.With("PATH=" + s.Env.Get("PATH") + ":" + part(t, parts.Tools) + "/bin")
	s.Write("main.c", "#include <nccl.h>\n#include <stdio.h>\nint main(void) { int v; ncclGetVersion(&v); printf(\"%d %d\\n\", v, NCCL_VERSION_CODE); }\n")
	s.Write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nfind_path(INC nccl.h REQUIRED)\nfind_library(LIB nccl REQUIRED)\n"+
		"add_executable(main main.c)\ntarget_include_directories(main PRIVATE ${INC} $ENV{CUDA_INC})\ntarget_link_libraries(main ${LIB})\n")
	s = s.With("CUDA_INC=" + plan(s, fewKernelBuild(t)...).Cudart.Headers)
	settings := s.Run(withLibrary(t, "env")...).Want(0, "USE_SYSTEM_NCCL=1", "NCCL_ROOT=", "NCCL_INCLUDE_DIR=", "NCCL_LIB_DIR=").Stdout
	s.Exec("sh", "-ec", settings+"cmake -S . -B out && cmake --build out && out/main").Want(0, "22907 22907")

	// The same settings keep PyTorch's build from an NCCL 1 that lies about.
	s.Write("root/usr/local/include/nccl.h", "#define NCCL_MAJOR 1\n")
	doctor := "ncclbuild doctor " + s.Venv("venv", false).Option()
	s.Exec("sh", "-c", doctor).Want(1, "ncclbuild env")
	s.Exec("sh", "-ec", settings+doctor).Want(1, "lacks most of its kernels", "faults found: 1\n")

	prefix := s.Path("a prefix")
	s.Run(withLibrary(t, "install", "-prefix="+prefix)...).Want(0)
	s.With("PKG_CONFIG_PATH="+prefix+"/lib/pkgconfig", "LD_LIBRARY_PATH="+prefix+"/lib").
		Exec("sh", "-ec", `eval gcc main.c -I'"$CUDA_INC"' "$(pkg-config --cflags --libs nccl)" && ./a.out`).Want(0, "22907 22907")
}
