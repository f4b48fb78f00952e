package real

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/elfx"
)

// withConsumer puts a small project that uses NCCL into the shell's folder.
func withConsumer(s *kit.Shell) *kit.Shell {
	for _, program := range []string{"cmake", "pkg-config", "mpicc", "mpirun"} {
		kit.Program(s.T, program)
	}
	if !files.IsDir("/usr/share/lmod") {
		kit.Missing(s.T, "Lmod")
	}
	kit.Check(s.T, os.CopyFS(s.Dir, os.DirFS("testdata/consumer")))
	return s.With("OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_pml=ob1")
}

func needsSharedNCCL(s *kit.Shell, program string) bool {
	return slices.Contains(kit.Must(elfx.Read(s.Path(program)))(s.T).Needed, artifact.Soname)
}

const sameVersions = "library 22907, header 22907"

func TestProgramsBuildOnADownloadedToolchain(t *testing.T) {
	s := withConsumer(sharing(shell(t)))
	settings := s.Run(withLibrary(t, "env", "-toolchain")...).Want(0).Stdout
	after := func(script string) kit.Result { return s.Exec("sh", "-ec", settings+script) }

	t.Log("make, with nvcc, with the C++ compiler and with mpicc")
	after("make && ./version && mpirun --oversubscribe -n 2 ./ranks").Want(0, sameVersions, "sum of versions 45814, CUDA 12060", "code=sm_80")

	t.Log("CMake")
	after("cmake -S . -B out && cmake --build out").Want(0, "NCCL 2.29.7 is ")
	t.Log("pkg-config")
	after(`$CC version.c $(pkg-config --cflags --libs nccl-static) -o by-name
		$CC version.c $(pkg-config --cflags nccl) -Wl,-Bstatic $(pkg-config --static --libs nccl | sed 's/ -lm / -Wl,-Bdynamic -lm /') -o by-flag`).Want(0)
	for program, isShared := range map[string]bool{"out/shared": true, "out/static": false, "by-name": false, "by-flag": false} {
		s.Exec(s.Path(program)).Want(0, sameVersions)
		if needsSharedNCCL(s, program) != isShared {
			t.Errorf("%s needs the shared library: %v", program, !isShared)
		}
	}

	t.Log("the variables alone lead to the same key")
	others := slices.DeleteFunc(fewKernelBuild(t), func(option string) bool { return option == "-arch=80" || option == "-cuda="+lockedToolkit(t) })
	after("ncclbuild plan -json "+text.Command(others...)).Want(0, string(*plan(s, fewKernelBuild(t)...).Key))

	t.Log("a modulefile sets what the shell settings do")
	s.Write("modules/nccl/1", s.Run(withLibrary(t, "env", "-toolchain", "-format=module")...).Want(0).Stdout)
	if strings.Contains(settings, s.Home) {
		t.Errorf("the settings point into the cache:\n%s", settings)
	}
	const show = `printenv CUDA_HOME CXX NVCC_GENCODE CUDAARCHS PATH LD_LIBRARY_PATH PKG_CONFIG_PATH LDFLAGS NVCC_APPEND_FLAGS`
	flagged := s.With("LDFLAGS=-O1 -s")
	flagged.Exec("bash", "-ec", ". /usr/share/lmod/lmod/init/bash; module use modules; module load nccl; "+show).
		Want(0, flagged.Exec("sh", "-ec", settings+show).Want(0, "-O1 -s -Wl,").Stdout)

	t.Log("a prefix links statically with no help from the cache, and leads back to its toolchain")
	s.Run(withLibrary(t, "install", "-prefix=p")...).Want(0)
	s.Exec("sh", "-ec", `eval "$(ncclbuild env -prefix=p -partial)"
		"$1"/bin/*-gcc -I$(echo "$1"/targets/*/include) version.c $(pkg-config --cflags --libs nccl-static) && ./a.out`,
		"sh", lockedToolkit(t)).Want(0, sameVersions)
	s.Run("env", "-prefix=p", "-partial", "-toolchain").Want(0, "CUDA_HOME="+lockedToolkit(t)+"\n")
	fresh := s.With("NCCLBUILD_HOME=" + s.Path("empty"))
	fresh.Run("env", "-prefix=p", "-partial", "-toolchain").Want(3, "built with CUDA 12.6.85 and gcc 13", "-cuda").Without("export")
	toolkitsCache := filepath.Dir(filepath.Dir(lockedToolkit(t))) // there it counts as a download, which the lock then names
	s.With("NCCLBUILD_HOME=" + toolkitsCache).Run(withLibrary(t, "lock")...).Want(0)
	fresh.Run("env", "-prefix=p", "-partial", "-toolchain", "-lock=ncclbuild.lock", "-offline").Want(3, "the locked toolchain", "cannot be downloaded with -offline")
	fresh.Run("env", "-prefix=p", "-partial", "-toolchain", "-cuda="+lockedToolkit(t)).Want(0, "CUDA_HOME="+lockedToolkit(t)+"\n")
}

func TestSlowCMakeBuildsAnMPIProgramWithKernels(t *testing.T) {
	s := withConsumer(sharing(shell(t)))
	settings := s.Run(withLibrary(t, "env", "-toolchain")...).Want(0).Stdout
	s.Exec("sh", "-ec", settings+"cmake -S . -B out -DWITH_MPI=1 && cmake --build out -v && mpirun --oversubscribe -n 2 out/ranks").
		Want(0, "sum of versions 45814, CUDA 12060", "code=[sm_80]")
}

func TestToolchainOfALockOnDebian(t *testing.T) {
	s := withConsumer(k80Shell(t))
	source := "-source=" + mini(s, "old")
	s.Run("lock", source).Want(0)
	key := string(build(s, "-lock=ncclbuild.lock", source).Key)
	if plain := s.Run("env", source).Want(0).Stdout; regexp.MustCompile(`CUDA|CXX| PATH=`).MatchString(plain) {
		t.Errorf("plain env changes the toolkit:\n%s", plain)
	}

	// The artifact is found by its key alone, and the shell names another toolkit and compiler.
	other := s.With("CUDA_HOME="+cuda(t, "12.6").toolkit, "CXX=g++-12")
	settings := other.Run("env", "-toolchain", "-lock=ncclbuild.lock").
		Want(0, "CUDA_HOME=/usr\n", "CXX=/usr/bin/g++-11\n", "CUDAARCHS=37-real\n").Without(" PATH=").Stdout
	other.Exec("sh", "-ec", settings+"make ranks && ./ranks && ncclbuild plan -json "+source).Want(0, "CUDA 11080", "code=sm_37", key)

	t.Log("a toolchain of the same versions is not taken for it")
	s.Run("install", "-lock=ncclbuild.lock", "-prefix=p").Want(0)
	lookAlike := []string{"env", "-toolchain", "-prefix=p", "-cuda=" + condaLike(s)}
	s.Run(lookAlike...).Want(3, "is not the toolchain that built the library", "cudart", "-force")
	s.Run(append(lookAlike, "-force")...).Want(0, "warning: this toolchain differs", "CUDARTLIB=:libcudart.so.11.0")
	s.Run("lock", source, "-arch=35", "-lock=other.lock").Want(0)
	s.Run("env", "-toolchain", "-prefix=p", "-lock=other.lock").Want(2, "for another build")
}
