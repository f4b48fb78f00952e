package real

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/system/elfx"
)

// condaLike lays Debian's CUDA 11.8 out as a conda prefix that has no static runtime.
func condaLike(s *kit.Shell) string {
	const debian, libraries = "/usr/lib/nvidia-cuda-toolkit", "/usr/lib/x86_64-linux-gnu"
	prefix := s.Path("conda env")
	s.Write(prefix+"/bin/nvcc.profile", "TOP = $(_HERE_)/..\nNVVMIR_LIBRARY_DIR = "+debian+"/libdevice\nPATH += $(TOP)/bin:"+debian+"/bin:\n"+
		`INCLUDES += "-I$(TOP)/include" $(_SPACE_)`+"\n"+`LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib"`+"\n")
	kit.Check(s.T, files.Copy(debian+"/bin/nvcc", prefix+"/bin/nvcc", 0o755))
	links := map[string]string{"bin/crt": debian + "/bin/crt", "lib/libcudadevrt.a": libraries + "/libcudadevrt.a"}
	for _, path := range files.Glob("/usr/include", "*") {
		if spec.IsCUDAHeader(filepath.Base(path)) {
			links["include/"+filepath.Base(path)] = path
		}
	}
	for link, target := range links {
		kit.Check(s.T, os.MkdirAll(filepath.Dir(prefix+"/"+link), 0o755))
		kit.Check(s.T, os.Symlink(target, prefix+"/"+link))
	}
	kit.Check(s.T, files.Copy(libraries+"/libcudart.so", prefix+"/lib/libcudart.so.11.0", 0o755))
	return prefix
}

func TestTheStaticRuntimeIsFoundInAnOddPlace(t *testing.T) {
	s := k80Shell(t)
	prefix := condaLike(s)
	odd := s.Write(prefix+"/pkgs/cuda-toolkit/lib64/libcudart_static.a", string(kit.Must(os.ReadFile("/usr/lib/x86_64-linux-gnu/libcudart_static.a"))(t)))
	// This would hide the source's own.
	s.Write(prefix+"/include/nccl_net.h", "inline int netListen(int device) { return device; }\n")
	// An archive of another CUDA lies nearer.
	kit.Check(t, os.Symlink(plan(s, "-arch=80", "-cuda="+cuda(t, "12.6").toolkit).Cudart.Path, prefix+"/lib/libcudart_static.a"))
	s, before := s.With("PATH="+prefix+"/bin:"+s.Env.Get("PATH")), kit.Snap(t, prefix)

	p := plan(s)
	if p.Tag != "v2.21.5-1" || p.Gencode.Names() != "sm_37" || p.Cudart.Path != odd || !p.Cudart.Static || p.NVCC != prefix+"/bin/nvcc" {
		t.Fatalf("plan: %+v", p)
	}
	// The default g++ 12 is too new for CUDA 11.8.
	if filepath.Base(p.CXX) != "g++-11" {
		t.Errorf("compiler %s, want g++-11", p.CXX)
	}
	source := mini(s, "new")
	sourceBefore := kit.Snap(t, source)
	if result := build(s, "-source="+source); result.Pinned || !result.Reproducible {
		t.Errorf("result: %+v", result)
	}
	before.Unchanged(t)
	sourceBefore.Unchanged(t)
}

func TestCITheSharedRuntimeStandsInForAMissingStaticOne(t *testing.T) {
	s := k80Shell(t)
	options := []string{"-cuda=" + condaLike(s), "-source=" + mini(s, "old")}
	s.Run(append([]string{"plan"}, options...)...).Want(0, "no libcudart_static.a", "linked with the shared")
	result := build(s, options...)
	// The stub must not stand in for the real function.
	if imports := kit.Must(elfx.Imports(result.Library, "cuda"))(t); !slices.Contains(imports, "cudaGetLastError") {
		t.Errorf("the library does not take cudaGetLastError from the runtime: %v", imports)
	}
	const whichRuntime = `import ctypes, sys; ctypes.CDLL(sys.argv[1]); print({l.split(None, 5)[5] for l in open("/proc/self/maps") if "libcudart" in l})`
	s.Exec("python3", "-c", whichRuntime, result.Library).Want(0, "nccl-cudart/libcudart.so.11.0")

	// An environment's own runtime is never hidden, whether it is as new as ours or older.
	for name, runtime := range map[string]string{
		"new": "/usr/lib/x86_64-linux-gnu/libcudart.so", "old": part(t, parts.Runtime11) + "/lib/libcudart.so",
	} {
		v := s.Venv(name, false)
		own := s.Write(v.Site+"/nvidia/cuda_runtime/lib/libcudart.so.11.0", string(kit.Must(os.ReadFile(runtime))(t)))
		s.Run(append([]string{"install", v.Option()}, options...)...).Want(0)
		s.Exec(v.Python, "-c", whichRuntime, v.NCCL()).Want(0, own).Without("nccl-cudart")
	}
}

func TestKeplerIsReproducibleInBothLayouts(t *testing.T) {
	for _, layout := range []string{"old", "new"} {
		t.Run(layout, func(t *testing.T) {
			s := k80Shell(t)
			source := mini(s, layout)
			// The varied build finds no GPU, and keeps debug information, which is where paths would show.
			buildElsewhere(t, build(s, "-source="+source, "-symbols"), source, "", "-arch=k80", "-symbols")
		})
	}
}

func TestRefusalsComeBeforeCompiling(t *testing.T) {
	s := shell(t)
	debianCUDA(t)
	s.Run("build", "-arch=compute_30", "-cuda=/usr/bin/nvcc").Want(3, "cannot compile for sm_30", "CUDA 9.0 to 10.2") // a GPU too old
	s.Run("build", "-arch=k80", "-cuda=/usr/lib/cuda", "-tag=2.29.7").Want(3, "need CUDA 12", "leave out -tag")       // a release too new
	s.Run("build", "-arch=120", "-offline").Want(3, "cannot compile for sm_120", "-offline")                          // no toolkit
	s.Run("plan", "-arch=k80", "-cuda=/usr/lib/cuda").Want(0, "is too new for CUDA 11.8").Without("#error")
	s.Run("build", "-arch=k80", "-cxx=g++-12").Want(3, "unsupported GNU version", "g++-11")                                 // a compiler too new
	s.With("CUDA_HOME=/nonexistent").Run("build", "-arch=70").Want(2, "CUDA_HOME names /nonexistent")                       // never replaced silently
	s.GPUs(kit.K80).Run("build", "-arch=k80", "-cuda="+cuda(t, "12.6").toolkit).Want(3, "cannot compile for sm_37", "11.8") // Kepler on CUDA 12
	if logs := files.Glob(s.Home, "logs/*"); len(logs) > 0 {
		t.Errorf("make was run: %v", logs)
	}
}

func TestOneToolkitSuppliesEverything(t *testing.T) {
	s := sharing(shell(t))
	debianCUDA(t)
	toolkit := cuda(t, "12.6").toolkit
	kit.Check(t, os.MkdirAll(s.Path("root/usr/local"), 0o755))
	kit.Check(t, os.Symlink("/usr/lib/nvidia-cuda-toolkit", s.Path("root/usr/local/cuda")))
	s = s.With("PATH=" + toolkit + "/bin:" + s.Env.Get("PATH"))
	p := plan(s, "-arch=70")
	for _, path := range []string{p.NVCC, p.Cudart.Headers, p.Cudart.Path} {
		if !files.Within(path, toolkit) {
			t.Errorf("%s is not of %s", path, toolkit)
		}
	}
	// The system's g++ would take a header that this toolkit lacks from Debian's CUDA, without a word.
	source := mini(s, "new")
	s.Write(source+"/src/extra.cc", "#include <nvToolsExt.h>\n")
	s.Run("build", "-arch=70", "-cxx=/usr/bin/g++", "-source="+source).Want(1, "/usr/include/nvToolsExt.h", "another CUDA")
}

func TestTheGeneratorNeedsOnlyAWorkingPython(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "new")
	kit.Check(t, os.Chmod(source+"/src/device/generate.py", 0o644))
	build(s, "-source="+source)
	s.Write(source+"/src/device/generate.py", "#!/usr/bin/env python3\nimport no_such_module\n")
	s.Run("build", "-source="+source).Want(3, "generator failed", "no_such_module")
	s.Write("bin/python3", "#!/bin/sh\nexit 127\n")
	s.Run("build", "-source="+source).Want(3, "needs python3")
}

func TestAFailedBuildShowsItsFirstError(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "new")
	s.Write(source+"/src/broken.cc", "int first = undeclared_one;\nint second = undeclared_two;\n")
	s.Run("build", "-source="+source).Want(1, "broken.cc:1", "undeclared_one", s.Home+"/logs/").Without("undeclared_two")
}

func TestAWrongLibraryIsRefused(t *testing.T) {
	s := k80Shell(t)
	for _, c := range []struct{ file, old, new, want string }{
		{"src/Makefile", "-soname,libnccl.so.2", "-soname,libother.so", "soname"},
		{"src/init.cc", "20000 +", "20001 +", "ncclGetVersion gives"},
		{"src/init.cc", "ncclResult_t ncclRedOpDestroy", "ncclResult_t other", "does not export ncclRedOpDestroy"},
		{"src/init.cc", "return netListen(op, 0);", "int absent(); return absent();", "does not load"},
	} {
		source := mini(s, "new")
		s.Write(source+"/"+c.file, strings.Replace(string(kit.Must(os.ReadFile(source+"/"+c.file))(t)), c.old, c.new, 1))
		s.Run("build", "-source="+source).Want(1, "failed ncclbuild's checks", c.want)
	}
}

func TestUnknownStepsFallBackToPlainNVCC(t *testing.T) {
	s := k80Shell(t)
	prefix := condaLike(s)
	kit.Check(t, os.Rename(prefix+"/bin/nvcc", prefix+"/bin/real"))
	s.Write(prefix+"/bin/nvcc", "#!/bin/sh\ncase \"$*\" in *--keep*) echo '#$ newtool x';; esac\nexec \"$(dirname \"$0\")/real\" \"$@\"\n")
	if result := build(s, "-cuda="+prefix, "-source="+mini(s, "new")); result.Reproducible || !strings.Contains(result.Reason, "newtool") {
		t.Errorf("result: %+v", result)
	}
}
