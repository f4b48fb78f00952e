package quick

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/cluster"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/export"
	"ncclbuild/internal/library"
)

// flawed is a library, a machine, and what every command must say of the two.
type flawed struct {
	name, gpu, release string
	sm                 int
	inputs             []string // more lines of its key
	newerGlibc         bool
	torchNeeds         string
	// says is part of the reason that each command gives. It is empty for the one library that serves.
	says string
	// option asks for such a library before it is built. As a variable, it is one that names the targets.
	option, variable string
}

const (
	h100With580 = "NVIDIA H100 PCIe, 00000000:08:00.0, 0x233110DE, 580.65.06, 9.0"
	v100With470 = "Tesla V100-SXM2-16GB, 00000000:07:00.0, 0x1DB110DE, 470.239.06, 7.0"
)

var flawedLibraries = []flawed{
	{name: "sound", gpu: kit.V100, release: "2.29.7", sm: 70},
	{name: "no code", gpu: kit.V100, release: "2.29.7", sm: 80, says: "it has sm_80", option: "-arch=8.0", variable: "TORCH_CUDA_ARCH_LIST=8.0"},
	{
		name: "old PTX", gpu: h100With580, release: "2.29.7", sm: 80, inputs: []string{"gencode -gencode=arch=compute_80,code=compute_80"},
		says: "FP8 reductions silently do nothing", option: "-arch=8.0+PTX", variable: "NVCC_GENCODE=-arch=sm_80",
	},
	{name: "few kernels", gpu: kit.V100, release: "2.29.7", sm: 70, inputs: []string{"only sendrecv"}, says: "-only", option: "-only=sendrecv"},
	{name: "new glibc", gpu: kit.V100, release: "2.29.7", sm: 70, newerGlibc: true, says: "2.99"},
	{name: "old driver", gpu: v100With470, release: "2.29.7", sm: 70, says: "needs driver 525.60.13", option: "-cuda=12.6"},
	{name: "known fault", gpu: rtx5090, release: "2.25.1", sm: 120, says: "more shared memory", option: "-tag=2.25.1"},
	{name: "missing symbol", gpu: kit.V100, release: "2.27.7", sm: 70, torchNeeds: "ncclCommResume", says: "lacks ncclCommResume", option: "-tag=2.27.7"},
}

// futureGlibc is the variable with which a library that needs a newer glibc can be loaded.
func futureGlibc(s *kit.Shell) string { return "LD_LIBRARY_PATH=" + s.Path("future") }

func (f flawed) artifact(s *kit.Shell) artifact.Artifact {
	a := s.Artifact(f.release, f.sm, append(f.inputs, "cxx gcc 12.2.0", "static-cudart on", "static-stdlib off")...)
	code := kit.GPUCode(f.sm)
	if f.name == "old PTX" {
		code += kit.PTXCode(f.sm)
	}
	if f.newerGlibc {
		future := s.Library("future/librt.so.1", "int novel(void) { return 0; }", "-Wl,--version-script="+s.Write("map", "GLIBC_2.99 { global: *; };"))
		s.Library(a.LibraryPath(), kit.NCCLSource(f.release)+code+kit.Calls("novel"), "-Wl,-soname,"+artifact.Soname, future)
	} else {
		s.NCCL(a.LibraryPath(), f.release, code)
	}
	return kit.Must(artifact.Seal(a.Dir, a.Manifest))(s.T)
}

// places put a library where an environment's torch will find it, and return the folder above its lib.
var places = map[string]func(s *kit.Shell, v kit.Venv, a artifact.Artifact) (top, lib string){
	"venv": func(s *kit.Shell, v kit.Venv, a artifact.Artifact) (string, string) {
		forceInstall(s, a, v.Option())
		return v.Site + "/nvidia/nccl", "lib"
	},
	"conda": func(s *kit.Shell, v kit.Venv, a artifact.Artifact) (string, string) {
		s.Write(v.Dir+"/conda-meta/history", "")
		forceInstall(s, a, v.Option())
		return v.Dir, "lib"
	},
	"prefix": func(s *kit.Shell, _ kit.Venv, a artifact.Artifact) (string, string) {
		forceInstall(s, a, "-prefix=p")
		return s.Path("p"), "lib"
	},
	"deb": func(s *kit.Shell, _ kit.Venv, a artifact.Artifact) (string, string) {
		for _, deb := range kit.Must(export.Debs(export.Build{Artifact: a}, s.Dir))(s.T) {
			s.Exec(kit.Program(s.T, "dpkg-deb"), "-x", saveExport(s, deb), "system").Want(0)
		}
		return s.Path("system/usr"), "lib/" + cpu.Own.Multiarch()
	},
	"wheel": func(s *kit.Shell, v kit.Venv, a artifact.Artifact) (string, string) {
		s.Exec(v.Python, "-m", "zipfile", "-e", saveExport(s, kit.Must(export.Wheel(export.Build{Artifact: a}))(s.T)), v.Site).Want(0)
		return v.Site + "/nvidia/nccl", "lib"
	},
}

func forceInstall(s *kit.Shell, a artifact.Artifact, where string) {
	s.With(futureGlibc(s)).Run("install", "-from="+a.Dir, where, "-force", "-partial").Want(0)
}

// machine returns a shell with the flaw's GPU, an active environment, and a Slurm whose one node is this machine.
func (f flawed) machine(t *testing.T) (*kit.Shell, kit.Venv) {
	s := kit.NewShell(t).GPUs(f.gpu)
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	s.Write("bin/sinfo", "#!/bin/sh\necho n1 idle 2 gpu up\n")
	s.Write("bin/srun", "#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"\n")
	v := s.Venv("env", false)
	return s.With("VIRTUAL_ENV=" + v.Dir), v
}

func (f flawed) addTorch(s *kit.Shell, v kit.Venv, lib string) {
	s.Importer(v.Site, "torch", kit.Calls(cmp.Or(f.torchNeeds, "ncclAllReduce")), kit.RPath(lib), s.NCCL("link/"+artifact.Soname, "2.29.7"))
	s.Write(v.Site+"/torch/version.py", "__version__ = '2.5.1'\n") // with no CUDA of its own to judge
}

// want demands success for the sound library, and otherwise a failure that gives the reason.
func (f flawed) want(t *testing.T, r kit.Result) {
	t.Helper()
	if f.says == "" {
		r.Want(0)
	} else if r.Code == 0 || !strings.Contains(r.All(), f.says) {
		t.Errorf("%s: exit status %d, and want a failure that says %q:\n%s", r.Command, r.Code, f.says, r.All())
	}
}

func (f flawed) wantSummary(t *testing.T, command string, got *library.Summary) {
	t.Helper()
	if got == nil || got.Serves != (f.says == "") || !strings.Contains(got.Why, f.says) {
		t.Errorf("%s says %+v, and want %q", command, got, f.says)
	}
}

func TestEveryCommandGivesTheSameVerdict(t *testing.T) {
	for _, f := range flawedLibraries {
		for place, put := range places {
			t.Run(f.name+" in a "+place, func(t *testing.T) {
				t.Parallel()
				s, v := f.machine(t)
				top, lib := put(s, v, f.artifact(s))
				f.addTorch(s, v, top+"/"+lib)
				f.judgeInPlace(t, s, v, top, filepath.Join(top, lib, artifact.Soname))
			})
		}
		t.Run(f.name+" in the cache", func(t *testing.T) {
			t.Parallel()
			f.judgeLocked(t)
		})
		if f.option != "" {
			t.Run(f.name+" before it is built", func(t *testing.T) {
				t.Parallel()
				f.judgePlanned(t)
			})
		}
	}
}

func (f flawed) judgeInPlace(t *testing.T, s *kit.Shell, v kit.Venv, top, path string) {
	before, prefix := kit.Snap(t, top), "-prefix="+top
	for _, line := range [][]string{
		{"status"}, {"doctor"}, {"selftest"}, {"inspect", path}, {"install", "-from=" + path, "-dryrun", "-prefix=" + top},
		{"status", prefix}, {"doctor", prefix}, {"selftest", prefix}, {"selftest", "-path=" + path}, {"env", prefix},
	} {
		f.want(t, s.Run(line...))
	}
	f.wantSummary(t, "plan", kit.JSON[builder.Plan](s.Run("plan", "-json").Want(0)).Existing)
	nodes := kit.JSON[cluster.Report](s.Run("cluster", "-json", "-dryrun", "-partition=gpu", "-store=store").Want(0)).Nodes
	f.wantSummary(t, "cluster", nodes[0].Existing)
	// With nothing to download from, a bare install fails if it sets out to replace the library.
	if done := s.Run("install", "-json", "-offline", v.Option()); kit.JSON[builder.Installation](done).AlreadyServes != (f.says == "") || (done.Code == 0) != (f.says == "") {
		t.Errorf("a bare install gives status %d: %s", done.Code, done.All())
	}
	before.Unchanged(t)
}

// judgeLocked gives the library to the commands that take one from the cache.
func (f flawed) judgeLocked(t *testing.T) {
	s, v := f.machine(t)
	f.addTorch(s, v, v.Site+"/nvidia/nccl/lib")
	a := f.artifact(s)
	lock := lockfile.File{Spec: a.Spec}
	lock.Record(a.Manifest)
	kit.Check(t, lock.Write(s.Path("lock")))
	kit.Check(t, os.MkdirAll(s.Home+"/artifacts", 0o755))
	kit.Check(t, os.Rename(a.Dir, s.Home+"/artifacts/"+string(a.Key)))

	s.Run("build", "-lock=lock").Want(0) // a lock keeps giving its bytes
	f.want(t, s.Run("env", "-lock=lock"))
	f.want(t, s.Run("install", "-lock=lock"))
	if f.name != "few kernels" { // which is what such a build is for
		f.want(t, s.Run("selftest", "-lock=lock"))
	}
	for _, format := range []string{"-format=deb", "-format=wheel"} {
		if exported := s.Run("export", "-lock=lock", format); f.variable == "" {
			f.want(t, exported)
		} else {
			exported.Want(0) // the lock names another machine's GPU, which the library does serve
		}
	}
}

// judgePlanned asks each command that builds for such a library. None may get as far as a download.
func (f flawed) judgePlanned(t *testing.T) {
	s, v := f.machine(t)
	f.addTorch(s, v, v.Site+"/nvidia/nccl/lib")
	commands := []string{"export", "env", "install"}
	if f.name != "few kernels" { // which may be built, as long as it stays in the cache
		commands = append(commands, "plan", "build", "lock")
	}
	for _, command := range commands {
		if f.variable != "" {
			f.want(t, s.With(f.variable).Run(command))
		} else {
			f.want(t, s.Run(command, f.option))
		}
	}
	f.want(t, s.Run("install", f.option))
	f.want(t, s.Run("cluster", "-dryrun", "-partition=gpu", "-store=store", f.option))
}
