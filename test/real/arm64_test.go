package real

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/doctor"
	"ncclbuild/internal/export"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository"
)

const (
	gh200    = "NVIDIA GH200 480GB, 00000009:01:00.0, 0x234210DE, 550.54.14, 9.0"
	fenceFix = "-patch=05d026f4685c1c15f53f8f76af91766e3e0eb4b6"
)

// grace returns a shell on a GH200.
func (e emulator) grace(t *testing.T) *kit.Shell {
	s := e.shell(t).GPUs(gh200)
	e.library(s, "root/usr/lib/libcuda.so.1", "")
	return s
}

// library compiles C source into an arm64 library.
func (e emulator) library(s *kit.Shell, path, source string, flags ...string) string {
	kit.Check(s.T, os.MkdirAll(filepath.Dir(s.Path(path)), 0o755))
	s.Exec(e.enter, append([]string{"gcc", "-shared", "-fPIC", "-o", path, s.Write("library.c", source)}, flags...)...).Want(0)
	return s.Path(path)
}

// venv makes an arm64 environment with a torch that loads NCCL as the wheels do, and with a stand-in for NVIDIA's NCCL.
func (e emulator) venv(s *kit.Shell, name string, ncclFlags ...string) kit.Venv {
	s.Exec(e.enter, "python3", "-m", "venv", "--without-pip", name).Want(0)
	v := kit.VenvAt(s.Path(name))
	site := kit.Must(filepath.Rel(s.Dir, v.Site))(s.T)
	s.Importer(v.Site, "torch", "")
	e.library(s, site+"/nvidia/nccl/lib/libnccl.so.2", kit.NCCLSource("2.21.5")+kit.GPUCode(90), append(ncclFlags, "-Wl,-soname,libnccl.so.2")...)
	e.library(s, site+"/torch/lib/libtorch_cuda.so", kit.Calls("ncclAllReduce"), v.NCCL(), kit.RPath("$ORIGIN/../../nvidia/nccl/lib"))
	return v
}

func TestSlowArm64UnderEmulation(t *testing.T) {
	e := newEmulator(t)

	t.Run("a build is reproducible, installs and exports", func(t *testing.T) {
		s := e.withToolkit(e.grace(t), "sbsa-linux")
		source := "-source=" + mini(s, "new")
		built := build(s, source, "-symbols", "-store="+filepath.Dir(s.Write("store/.keep", "")))
		if !built.Reproducible || built.Gencode.Names() != "sm_90, compute_90" {
			t.Errorf("%+v", built)
		}
		elsewhere := e.withToolkit(e.grace(t), "sbsa-linux").With(largePages, "TZ=Asia/Tokyo")
		if second := build(elsewhere, "-source="+mini(elsewhere, "new"), "-symbols", "-jobs=1"); second.Cached || second.Key != built.Key {
			t.Errorf("the second build: %+v", second)
		} else {
			sameFiles(t, built, second)
		}
		options := []string{source, "-symbols"}
		e.installsAndRollsBack(s.With(largePages), built, options)
		e.exportsAsArm64(s, options)
		s.Run(append([]string{"lock", "-lock=arm64.lock"}, options...)...).Want(0)
		isKnownOnX86(s, built)
	})

	t.Run("a Jetson takes the toolkit of its JetPack", func(t *testing.T) {
		s := e.shell(t)
		s.Write("root/proc/device-tree/compatible", "nvidia,p3737-0000+p3701-0000\x00nvidia,tegra234\x00")
		s.Write("root/sys/module/nvidia/version", "35.4.1\n")
		s.Run("build").Want(3, "sudo apt install nvidia-jetpack")
		e.withToolkit(s, "aarch64-linux")
		s.Run("plan").Want(0, "targets/aarch64-linux/lib/libcudart_static.a", "jetson-containers")
		if built := build(s, "-source="+mini(s, "old")); !strings.HasPrefix(built.Gencode.Names(), "sm_87") {
			t.Errorf("%+v", built)
		}
	})

	t.Run("a toolchain that cannot be had is named", func(t *testing.T) {
		s := e.grace(t)
		source := "-source=" + mini(s, "new")
		s.Run("build", source).Want(3, "linux-sbsa", "cuda-minimal-build-12-")
		s.Run("plan", "-arch=sm_30").Want(3).Without("cuda_10.2")
	})

	t.Run("the hang over InfiniBand is told where there is such a network", func(t *testing.T) {
		s := e.withToolkit(e.grace(t), "sbsa-linux")
		v := e.venv(s, "venv")
		s.Write("root/sys/class/infiniband/rdmap0/ports/1/link_layer", "Unspecified\n")
		for _, command := range []string{"plan", "doctor"} {
			s.Run(command, v.Option()).Want(0).Without(fenceFix)
		}
		s.Write("root/sys/class/infiniband/rocep1s0f0/ports/1/link_layer", "Ethernet\n")
		for _, command := range []string{"plan", "doctor"} {
			s.Run(command, v.Option()).Want(0, fenceFix)
		}
	})

	t.Run("doctor agrees with the loader on the size of pages", func(t *testing.T) {
		s := e.grace(t)
		v := e.venv(s, "venv", "-Wl,-z,max-page-size=4096")
		s.Exec(e.enter, v.Python, "-c", "import torch").Want(0)
		s.Run("doctor", v.Option()).Want(0, "64 KB")
		s = s.With(largePages)
		s.Exec(e.enter, v.Python, "-c", "import torch").Want(1, "page-aligned")
		report := kit.JSON[doctor.Report](s.Run("doctor", "-json", v.Option()).Want(1))
		if len(report.Findings) != 1 || report.Findings[0].Kind != "page-size" {
			t.Errorf("%+v", report.Findings)
		}
	})

	t.Run("the model of the loader and the search for toolkits pass their own tests", func(t *testing.T) {
		s := goShell(kit.NewShell(t), "../..").With("GOARCH=arm64", "PATH="+kit.SystemPath+":"+os.Getenv("PATH"), "NCCLBUILD_TEST=")
		s.Exec(e.enter, "go", "test", "-count=1", "-v", "./internal/system/loader", "-layouts=100").Want(0, "PASS: TestTheModelAgreesWithTheRealLoader", "PASS: TestTheCacheAgreesWithLdconfig")
		s.Exec(e.enter, "go", "test", "-count=1", "-v", "./toolchain", "./recipes", "./internal/system/elfx").Want(0, "PASS: TestLayouts")
	})
}

func (e emulator) installsAndRollsBack(s *kit.Shell, built builder.Result, options []string) {
	v := e.venv(s, "venv")
	before := kit.Snap(s.T, v.Site+"/nvidia")
	s.Run(append([]string{"install", v.Option()}, options...)...).Want(0)
	s.Exec(e.enter, v.Python, "-c", `import platform, torch; print(platform.machine(), open("/proc/self/maps").read())`).Want(0, "aarch64", v.NCCL())
	s.Exec("cmp", v.NCCL(), built.Library).Want(0)
	s.Run("status", v.Option()).Want(0)
	s.Run("doctor", v.Option()).Want(0, v.NCCL())
	s.Run("rollback", v.Option()).Want(0)
	before.Unchanged(s.T)
}

// exportsAsArm64 leaves the exports in the folder out.
func (e emulator) exportsAsArm64(s *kit.Shell, options []string) {
	t := s.T
	exported := func(format, out string) (paths []string) {
		for _, file := range kit.JSON[export.Result](s.Run(append([]string{"export", "-json", "-format=" + format, "-out=" + out}, options...)...).Want(0)).Files {
			paths = append(paths, file.Path)
		}
		return paths
	}
	exported("tarball", "out")

	pip := []string{"python3", files.Glob("/usr/share/python-wheels", "pip-*.whl")[0] + "/pip", "install", "--no-index", "--target=site", exported("wheel", "out")[0]}
	s.Exec(pip[0], pip[1:]...).Want(1, "not a supported wheel")
	s.Exec(e.enter, pip...).Want(0)
	s.Exec(e.enter, "python3", "-c", "import ctypes; ctypes.CDLL('site/nvidia/nccl/lib/libnccl.so.2').ncclGetVersion").Want(0)

	s.Write("debian/var/lib/dpkg/status", "")
	dpkg := append([]string{"dpkg", "--root=" + s.Path("debian"), "--log=/dev/null", "--force-depends", "--force-not-root", "--no-triggers", "--unpack"}, exported("deb", "out")...)
	s.Exec(dpkg[0], dpkg[1:]...).Want(1, "(arm64) does not match system")
	s.Exec(e.enter, dpkg...).Want(0)
	s.Exec("test", "-e", "debian/usr/lib/aarch64-linux-gnu/libnccl.so.2").Want(0)

	rpm := append([]string{"--dbpath=" + s.Path("rpmdb"), "--install", "--test", "--nodeps", "--nosignature", "--ignoresize"}, exported("rpm", "out")...)
	s.Exec(e.enter, append([]string{"rpm"}, rpm...)...).Want(0)
	s.Exec(kit.Program(t, "rpm"), rpm...).Want(len(files.Glob(s.Dir, "out/*.rpm")), "intended for a different architecture")

	image := exported("oci", "out/image")[0]
	s.Exec(kit.Program(t, "skopeo"), "inspect", "--format={{.Os}}/{{.Architecture}}", "oci:"+image+":latest").Want(0, "linux/arm64")
	s.Exec(kit.Program(t, "umoci"), "unpack", "--rootless", "--image="+image+":latest", "bundle").Want(0)
	s.Exec(e.enter, "python3", "-c", "import ctypes; ctypes.CDLL('bundle/rootfs/opt/nccl/lib/libnccl.so.2').ncclGetVersion").Want(0)
}

// isKnownOnX86 gives this machine's own ncclbuild what the arm64 one has left in a shell's folder.
func isKnownOnX86(arm *kit.Shell, built builder.Result) {
	t := arm.T
	s, tarball, store := kit.NewShell(t), files.Glob(arm.Dir, "out/*aarch64*.tar.gz")[0], "-store="+arm.Path("store")
	if report := kit.JSON[library.Report](s.Run("inspect", "-json", tarball, "-arch=h100").Want(0)); report.CPU != cpu.ARM64 {
		t.Errorf("%+v", report)
	}
	listed := kit.JSON[repository.Listing](s.Run("list", "-json", store).Want(0)).Artifacts
	if !slices.ContainsFunc(listed, func(a repository.Listed) bool { return a.Key == built.Key && a.CPU == cpu.ARM64 }) {
		t.Errorf("%+v", listed)
	}
	for format, out := range map[string]string{"tarball": "out", "wheel": "out", "deb": "out", "rpm": "out", "oci": "out/image"} {
		s.Run("export", "-from="+tarball, "-format="+format, "-out="+out).Want(0)
	}
	s.Exec("diff", "-r", "out", arm.Path("out")).Want(0)
	s.Run("install", "-prefix=prefix", "-lock="+arm.Path("arm64.lock"), store).Want(3, "linux/arm64")
}
