package quick

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
)

// pasted returns the command that an output gives on the line after a heading.
func pasted(r kit.Result, heading string) string {
	_, rest, _ := strings.Cut(r.Want(0, heading).Stdout, heading)
	return text.FirstLine(rest)
}

func TestInstallSaysHowTheLoaderFindsAPrefix(t *testing.T) {
	s := kit.NewShell(t)
	from, prefix := "-from="+s.Artifact("2.29.7", 80).Dir, s.Path("it's a prefix")
	install := func(s *kit.Shell) kit.Result { return s.Run("install", from, "-prefix="+prefix) }
	// The headings of the two commands that it may give.
	const forShell, forMachine = "for this shell, run:", "for the whole machine, run:"
	s.Write("root/etc/ld.so.conf", "# a comment\ninclude /etc/ld.so.conf.d/*.conf\n")
	// The real ldconfig, on the files of the test's root. It does not look for included files there, so it gets them joined.
	ldconfig := func() {
		s.Exec("sh", "-ec", `cat root/etc/ld.so.conf.d/* > all.conf; "$0" -X -i -f "$PWD/all.conf" -C "$PWD/root/etc/ld.so.cache"`, kit.Program(t, "ldconfig")).Want(0)
	}

	first := install(s).Want(0, "will not start", "/etc/ld.so.conf.d/00-nccl.conf")
	s.Write("main.c", "int ncclGetVersion(int*);\nint main(void) { int v; ncclGetVersion(&v); return v != 22907; }\n")
	s.Exec("gcc", "main.c", "-L"+prefix+"/lib", "-lnccl").Want(0)
	s.Exec("./a.out").Want(127, artifact.Soname)
	s.Exec("sh", "-ec", pasted(first, forShell)+"; ./a.out").Want(0)
	install(s.With("LD_LIBRARY_PATH="+prefix+"/lib")).Want(0, "from this shell find it", "00-nccl.conf").Without(forShell)

	rival := s.NCCL(s.Path("cuda/lib/"+artifact.Soname), "2.18.6")
	s.Write("root/etc/ld.so.conf.d/000_cuda.conf", filepath.Dir(rival)+"\n")
	s.Write("root/etc/ld.so.conf.d/late.conf", prefix+"/lib/\n")
	ldconfig()
	command := pasted(install(s).Want(0, "they get "+rival+" through ld.so.cache"), forMachine)
	printLine, _, _ := strings.Cut(command, " | ")
	s.Write("root/etc/ld.so.conf.d/00-nccl.conf", s.Exec("sh", "-c", printLine).Want(0).Stdout)
	if command := pasted(install(s), forMachine); strings.TrimPrefix(command, "sudo ") != "ldconfig" {
		t.Errorf("the command is %q, want ldconfig alone", command)
	}
	ldconfig()
	install(s).Want(0, "programs find the library without LD_LIBRARY_PATH").Without(forShell).Without(forMachine)
	install(s.With("LD_LIBRARY_PATH="+filepath.Dir(rival))).Want(0, "they get "+rival, forShell).Without(forMachine)
	install(s.With("LD_PRELOAD="+rival)).Want(0, "export LD_PRELOAD=")
	s.Run("install", from, "-prefix="+prefix, "-json").Want(0).
		Field("loader", map[string]any{"needs": "nothing", "found": true, "loads": prefix + "/lib/" + artifact.Soname, "through": "ld.so.cache"})
}

func TestEnvDescribesAPrefix(t *testing.T) {
	s := kit.NewShell(t)
	s.Run("env", "-prefix=p").Want(1, "there is no NCCL in", "install -prefix=")
	s.Exec("sh", "-c", `eval "$(ncclbuild env -prefix=p)"`).Want(1, "there is no NCCL in")
	s.Run("install", "-from="+s.Artifact("2.29.7", 80).Dir, "-prefix=p").Want(0)
	homeless := *s
	homeless.Env = s.Env.Without("HOME", "NCCLBUILD_HOME")
	homeless.Run("env", "-prefix=p").Want(0, "NCCL_HOME="+s.Path("p")+"\n").Without(s.Home).Without("CUDA")
	homeless.Run("env").Want(2, "NCCLBUILD_HOME")
	s.Run("env", "-prefix=p", "-arch=70").Want(2, "cannot use -arch")
	s.Run("env", "-prefix=p", "-format=fish").Want(2, "-format=module")

	t.Log("a prefix that something else filled")
	s.Run("env", "-prefix="+s.Artifact("2.29.7", 80, "only sendrecv").Dir, "-partial").Want(0, "few kernels (-only)")
	for _, prefix := range []string{"theirs", "a:b"} {
		s.NCCL(s.Path(prefix+"/lib64/"+artifact.Soname), "2.18.6")
	}
	s.Run("env", "-prefix=theirs").Want(0, "NCCL_LIB_DIR="+s.Path("theirs/lib64")+"\n")
	s.Run("env", "-prefix=theirs", "-toolchain").Want(3, "nothing records which toolchain")
	s.Run("env", "-prefix=a:b").Want(2, "colon")
	s.Run("install", "-from=theirs", "-prefix=p").Want(0)
	s.Run("env", "-prefix=p", "-toolchain").Want(3, "leave out -toolchain")
}

func TestLmodLoadsTheModulefile(t *testing.T) {
	const lmod = "/usr/share/lmod/lmod/init/bash"
	if !files.Exists(lmod) {
		kit.Missing(t, "Lmod")
	}
	s := kit.NewShell(t).With("LD_LIBRARY_PATH=/before")
	from := "-from=" + s.Artifact("2.29.7", 80).Dir
	for _, name := range []string{"plain", "a  b $HOME [pwd] {c 'd' `e` #g ]] é"} {
		prefix := s.Path(name)
		s.Run("install", from, "-prefix="+prefix).Want(0)
		s.Write("modules/nccl/2.29.7", s.Run("env", "-prefix="+prefix, "-format=Module").Want(0).Stdout)
		const show = `printf '<%s>' "$NCCL_HOME" "$LD_LIBRARY_PATH"; `
		s.Exec("bash", "-ec", ". "+lmod+"; module use modules; module load nccl; "+show+"pkg-config --modversion nccl; module unload nccl; "+show).
			Want(0, "<"+prefix+"><"+prefix+"/lib:/before>2.29.7\n<></before>")
	}
	s.Run("install", from, `-prefix=a"b`).Want(0)
	s.Run("env", `-prefix=a"b`, "-format=module").Want(2, "Lmod misreads").Without("#%Module")
}

// A package's layout is found by CMake and pkg-config wherever it is unpacked.
func TestBuildFilesCanBeMoved(t *testing.T) {
	s := kit.NewShell(t)
	a, lib := s.Artifact("2.29.7", 80), "lib/"+strings.TrimSpace(s.Exec("gcc", "-dumpmachine").Stdout)
	s.NCCL(s.Path("tree/usr/"+lib+"/"+artifact.Soname), "2.29.7")
	s.Write("tree/usr/"+artifact.Header, "int ncclGetVersion(int*);\n")
	for _, f := range a.BuildFiles(artifact.Layout{Lib: lib}) {
		s.Write("tree/usr/"+f.Path, string(f.Data))
	}
	kit.Check(t, os.Symlink("usr/lib", s.Path("tree/lib")))
	s.Write("main.c", "#include <nccl.h>\nint main(void) { int v; ncclGetVersion(&v); return v != 22907; }\n")
	s.Write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nset(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit TRUE)\n"+
		"find_package(NCCL 2.29 REQUIRED)\nadd_executable(main main.c)\ntarget_link_libraries(main NCCL::nccl)\n")
	kit.Program(t, "cmake")
	s.Exec("sh", "-ec", `cmake -S . -B out -DCMAKE_PREFIX_PATH="$PWD/tree" && cmake --build out && out/main`).Want(0)
	include := s.With("PKG_CONFIG_PATH="+s.Path("tree/usr/"+lib+"/pkgconfig")).Exec(kit.Program(t, "pkg-config"), "--variable=includedir", "nccl").Want(0)
	if got := files.Real(strings.TrimSpace(include.Stdout)); got != s.Path("tree/usr/include") {
		t.Errorf("pkg-config gives %s", got)
	}
}
