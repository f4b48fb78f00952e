package real

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ncclbuild/builder"
	"ncclbuild/internal/compare"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/elfx"
	"ncclbuild/internal/files"
	"ncclbuild/internal/headers"
)

func sameFiles(t *testing.T, a, b builder.Result) {
	t.Helper()
	if differences := kit.Must(compare.Folders(a.Dir, b.Dir))(t); len(differences) > 0 {
		t.Errorf("two builds differ:\n%s", strings.Join(differences, "\n"))
	}
}

// k80Shell is case 1's machine, with a cache that the tests share.
func k80Shell(t *testing.T) *kit.Shell {
	s := sharing(shell(t))
	debianCUDA(t)
	return s.GPUs(slices.Repeat([]string{kit.K80}, 8)...)
}

// condaLike lays Debian's CUDA 11.8 out as a conda prefix that has no static runtime.
func condaLike(s *kit.Shell) string {
	const debian, libraries = "/usr/lib/nvidia-cuda-toolkit", "/usr/lib/x86_64-linux-gnu"
	prefix := s.Path("conda env")
	s.Write(prefix+"/bin/nvcc.profile", "TOP = $(_HERE_)/..\nNVVMIR_LIBRARY_DIR = "+debian+"/libdevice\nPATH += $(TOP)/bin:"+debian+"/bin:\n"+
		`INCLUDES += "-I$(TOP)/include" $(_SPACE_)`+"\n"+`LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib"`+"\n")
	kit.Check(s.T, files.Copy(debian+"/bin/nvcc", prefix+"/bin/nvcc", 0o755))
	links := map[string]string{"bin/crt": debian + "/bin/crt", "lib/libcudadevrt.a": libraries + "/libcudadevrt.a"}
	for _, path := range files.Glob("/usr/include", "*") {
		if headers.OfCUDA(filepath.Base(path)) {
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

func TestCase1ArchiveInAnOddPlace(t *testing.T) {
	s := k80Shell(t)
	prefix := condaLike(s)
	odd := s.Write(prefix+"/pkgs/cuda-toolkit/lib64/libcudart_static.a", string(kit.Must(os.ReadFile("/usr/lib/x86_64-linux-gnu/libcudart_static.a"))(t)))
	// Case 10: this would hide the source's own.
	s.Write(prefix+"/include/nccl_net.h", "inline int netListen(int device) { return device; }\n")
	// An archive of another CUDA lies nearer.
	kit.Check(t, os.Symlink(plan(s, "-arch=80", "-cuda="+cuda(t, "12.6").toolkit).Cudart.Path, prefix+"/lib/libcudart_static.a"))
	s, before := s.With("PATH="+prefix+"/bin:"+s.Env.Get("PATH")), kit.Snap(t, prefix)

	p := plan(s)
	if p.Tag != "v2.21.5-1" || p.Gencode.Names() != "sm_37, compute_37" || p.Cudart.Path != odd || !p.Cudart.Static || p.NVCC != prefix+"/bin/nvcc" {
		t.Fatalf("plan: %+v", p)
	}
	// Case 12: the default g++ 12 is too new for CUDA 11.8.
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

func TestCase1ArchiveAbsent(t *testing.T) {
	s := k80Shell(t)
	options := []string{"-cuda=" + condaLike(s), "-source=" + mini(s, "old")}
	s.Run(append([]string{"plan"}, options...)...).Want(0, "no libcudart_static.a", "linking the shared")
	result := build(s, options...)
	// Case 15: the stub must not stand in for the real function.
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
	s.Run("build", "-arch=compute_30", "-cuda=/usr/bin/nvcc").Want(3, "cannot compile for sm_30", "CUDA 9.0 to 10.2")       // case 8
	s.Run("build", "-arch=k80", "-cuda=/usr/lib/cuda", "-tag=2.29.7").Want(3, "need CUDA 12", "leave out -tag")             // a release too new
	s.Run("build", "-arch=120", "-offline").Want(3, "cannot compile for sm_120", "-offline")                                // no toolkit
	s.Run("build", "-arch=k80", "-cxx=g++-12").Want(3, "unsupported GNU version", "g++-11")                                 // case 12
	s.With("CUDA_HOME=/nonexistent").Run("build", "-arch=70").Want(2, "CUDA_HOME names /nonexistent")                       // never replaced silently
	s.GPUs(kit.K80).Run("build", "-arch=k80", "-cuda="+cuda(t, "12.6").toolkit).Want(3, "cannot compile for sm_37", "11.8") // Kepler on CUDA 12
	if logs := files.Glob(s.Home, "logs/*"); len(logs) > 0 {
		t.Errorf("make was run: %v", logs)
	}
}

func TestCase11OneToolkitSuppliesEverything(t *testing.T) {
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

func TestCase13Generator(t *testing.T) {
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
		s.Run("build", "-source="+source).Want(1, "is refused", c.want)
	}
}

// wrapCompiler returns a g++-11 that first runs some shell code.
func wrapCompiler(s *kit.Shell, code string) string {
	return s.Write("wrapped/g++", "#!/bin/sh\n"+code+"\nexec /usr/bin/g++-11 \"$@\"\n")
}

func TestCase14GoesOnWithFewerJobs(t *testing.T) {
	s := k80Shell(t)
	cxx := wrapCompiler(s, fmt.Sprintf(`case "$*" in *init.cc*) mkdir %s/once 2>/dev/null && kill -9 $$;; esac`, s.Dir))
	s.Run("build", "-source="+mini(s, "new"), "-cxx="+cxx, "-jobs=4").Want(0, "out of memory with 4 jobs; going on with 2")
}

func TestAStoppedBuildLeavesNoCompilerAndGoesOn(t *testing.T) {
	s := k80Shell(t)
	// The compile of init.cc writes half an object and hangs, for as long as a file exists.
	hang, started := s.Write("hang", ""), s.Path("started")
	cxx := wrapCompiler(s, fmt.Sprintf(`case "$*" in *"-c init.cc"*) [ -e %s ] && { echo half > ../../build/obj/init.o; echo $$ > %s; exec sleep 600; };; esac`, hang, started))
	options := []string{"-source=" + mini(s, "new"), "-cxx=" + cxx, "-jobs=1"}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		_ = os.Remove(started)
		cmd := s.Command("ncclbuild", append([]string{"build"}, options...)...)
		kit.Check(t, cmd.Start())
		var pid []byte
		eventually(t, "the compiler starts", func() bool {
			pid, _ = os.ReadFile(started)
			return bytes.HasSuffix(pid, []byte("\n"))
		})
		kit.Check(t, cmd.Process.Signal(signal))
		if cmd.Wait() == nil {
			t.Errorf("a build stopped by %v succeeded", signal)
		}
		eventually(t, "the compiler ends", func() bool {
			command, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline")
			return len(command) == 0
		})
	}
	kit.Check(t, os.Remove(hang))
	if resumed := build(s, options...); resumed.Stats.Reused == 0 {
		t.Errorf("nothing was reused: %+v", resumed.Stats)
	}
	s.Run(append([]string{"verify"}, options...)...).Want(0, "equal")
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until", what)
		}
	}
}

func flipByte(t *testing.T, path string, offset int) {
	t.Helper()
	data := kit.Must(os.ReadFile(path))(t)
	data[offset] ^= 1
	kit.Check(t, os.WriteFile(path, data, 0o644))
}

func TestTheCache(t *testing.T) {
	s := shell(t).GPUs(kit.K80)
	debianCUDA(t)
	// make could not work below this path.
	s.Home = s.Path(`a "cache" with $HOME, # and é`)
	s = s.With("NCCLBUILD_HOME=" + s.Home)
	source := "-source=" + mini(s, "new")
	plan(s, source)

	var both [2]kit.Result
	var group sync.WaitGroup
	for i := range both {
		group.Go(func() { both[i] = s.Run("build", "-json", source) })
	}
	group.Wait()
	first, second := kit.JSON[builder.Result](both[0].Want(0)), kit.JSON[builder.Result](both[1].Want(0))
	if first.Cached == second.Cached || first.SHA256 != second.SHA256 {
		t.Fatalf("two builds at once did not compile once: %+v and %+v", first, second)
	}

	t.Log("verify points to a planted change")
	static := first.Dir + "/lib/libnccl_static.a"
	flipByte(t, first.Library, bytes.Index(kit.Must(os.ReadFile(first.Library))(t), []byte("NCCL version")))
	flipByte(t, static, bytes.Index(kit.Must(os.ReadFile(static))(t), []byte("NCCL version")))
	s.Run("verify", source).Want(1, "lib/libnccl.so.2.21.5: section .rodata", "lib/libnccl_static.a: object init.o, section .rodata")

	t.Log("damaged entries are misses with a reason")
	for _, path := range files.Glob(s.Home, "steps/*/*/0") {
		if bytes.Contains(kit.Must(os.ReadFile(path))(t), []byte("NCCL version")) {
			flipByte(t, path, 100)
		}
	}
	again := kit.JSON[builder.Result](s.Run("build", "-json", source).Want(0, "dropping the damaged artifact"))
	if log := kit.Must(os.ReadFile(again.Stats.Log))(t); again.SHA256 != first.SHA256 || !bytes.Contains(log, []byte("compiling init.o again")) {
		t.Errorf("the damage was not mended: %+v\n%s", again, log)
	}

	t.Log("a patch to one host file recompiles that file, and a second target gives a cold build's bytes")
	patch := s.Write("a.patch", "\ufeff--- a/src/enhcompat.cc\r\n+++ b/src/enhcompat.cc\r\n@@ -2 +2,2 @@\r\n"+
		" extern \"C\" __attribute__((weak, visibility(\"hidden\"))) int cudaGetLastError() { return 34; }\r\n+int patched = 1;\r\n")
	if patched := build(s, source, "-patch="+patch); patched.Stats.Compiled != 2 || patched.SHA256 == first.SHA256 {
		t.Errorf("want the file and the device link compiled: %+v", patched.Stats)
	}
	s.Run("build", source, "-patch="+patch+","+patch).Want(2, "does not apply")
	build(s, source, "-arch=37;70")
	s.Run("verify", source, "-arch=37;70").Want(0, "equal")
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

func TestEachInputChangesTheKey(t *testing.T) {
	s := k80Shell(t)
	prefix, source := condaLike(s), mini(s, "new")
	base := []string{"-cuda=" + prefix, "-source=" + source, "-cxx=" + wrapCompiler(s, "")}
	seen := map[files.Digest]string{}
	differs := func(what string, args ...string) {
		t.Helper()
		key := *plan(s, append(slices.Clone(base), args...)...).Key
		if seen[key] != "" {
			t.Errorf("%s gives the same key as %s", what, seen[key])
		}
		seen[key] = what
	}
	differs("nothing")
	for _, option := range []string{"-arch=35", "-only=sendrecv", "-symbols", "-fast=on", "-patch=" + s.Write("p", "x")} {
		differs(option, option)
	}
	for _, change := range []struct{ what, path, content string }{
		{"the source", source + "/README", "more"},
		{"a CUDA header", prefix + "/include/cuda_new.h", "more"},
		{"ptxas", prefix + "/bin/ptxas", "#!/bin/sh\nexec /usr/bin/ptxas \"$@\"\n"},
		{"cudart", prefix + "/lib/libcudart.so.11.0", string(kit.Must(os.ReadFile(prefix+"/lib/libcudart.so.11.0"))(t)) + "more"},
		{"the compiler", "wrapped/g++", "#!/bin/sh\nexec /usr/bin/g++-11 -B" + s.Dir + "/own/ -isystem " + s.Dir + "/headers \"$@\"\n"},
		{"binutils", "own/as", "#!/bin/sh\nexec /usr/bin/as \"$@\"\n"},
		{"a system header", "headers/more.h", "more"},
	} {
		s.Write(change.path, change.content)
		differs(change.what)
	}
}

func TestLock(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "old")
	s.Run("lock", "-source="+source).Want(0, "wrote ncclbuild.lock")
	first := build(s, "-lock=ncclbuild.lock", "-source="+source)
	if lock := kit.Must(os.ReadFile(s.Path("ncclbuild.lock")))(t); !bytes.Contains(lock, []byte(first.SHA256)) {
		t.Fatalf("the lock lacks the library's hash:\n%s", lock)
	}
	lock := "-lock=" + s.Path("ncclbuild.lock")
	other := shell(t).GPUs(kit.H100).With("TORCH_CUDA_ARCH_LIST=9.0")
	other.Run("build", lock, "-source="+source, "-cuda="+condaLike(other)).Want(3, "- static-cudart on", "+ static-cudart off").Without("+ gencode")
	sameFiles(t, first, build(other, lock, "-source="+source))
}

func TestLockRecreatesAProvidedToolchain(t *testing.T) {
	s := shell(t)
	cuda(t, "12.6")
	source := "-source=" + mini(s, "new")
	s.With("NCCLBUILD_HOME="+string(parts.Home())).Run("lock", source, "-cuda=12.6", "-arch=70").Want(0)
	first := build(sharing(s.With()), "-lock=ncclbuild.lock", source, "-cuda="+cuda(t, "12.6").toolkit)
	s.Run("build", "-lock=ncclbuild.lock", source, "-offline").Want(3, "cannot be provided with -offline")
	online := *s
	online.Env = append(os.Environ(), "NCCLBUILD_HOME="+s.Home)
	result := online.Exec(kit.Binary(t), "build", "-json", "-lock=ncclbuild.lock", source).Want(0, "installing the locked toolchain", "about 1 GB", "License")
	sameFiles(t, first, kit.JSON[builder.Result](result))
}

func TestGitSources(t *testing.T) {
	s := k80Shell(t)
	real := cuda(t, "12.6")
	commit := func(dir, tag string) string {
		git := func(args ...string) kit.Result {
			return s.Exec("git", append([]string{"-C", dir, "-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...).Want(0)
		}
		git("init", "-q")
		git("add", "-Af")
		git("commit", "-qm", "all")
		git("tag", tag)
		return strings.TrimSpace(git("rev-parse", "HEAD").Stdout)
	}
	upstream := s.Path("upstream")
	kit.Check(t, os.CopyFS(upstream, os.DirFS(real.source)))
	commit(upstream, "v2.29.7-1")
	s.Write(".gitconfig", "[core]\n\tautocrlf = true\n")
	fresh := s.With("NCCLBUILD_HOME="+s.Path("fresh"), "NCCLBUILD_UPSTREAM=file://"+upstream)
	fresh.Run("lock", "-arch=70", "-cuda="+real.toolkit).Want(0, "v2.29.7-1")
	if !files.Exists(s.Path("fresh/sources/" + filepath.Base(real.source))) {
		t.Error("the clone does not have the pinned tree hash")
	}

	fork := mini(s, "new")
	hash, url := commit(fork, "v2.21.5-1"), "-source=file://"+fork
	s.Run("build", url, "-tag=2.21.5").Want(1, "not v2.21.5-1", "tree hash")
	s.Run("build", url, "-tag=2.19.3").Want(2, "has no refs/tags/v2.19.3-1")
	s.Run("build", url, "-tag=2.99.1").Want(2, "not pinned", "-force")
	byCommit := build(s, url, "-tag="+hash)
	if byFolder := build(s, "-source="+fork); byCommit.Pinned || byCommit.Key != byFolder.Key {
		t.Errorf("a clone and its folder give %+v and %+v", byCommit, byFolder)
	}
}
