package real

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/doctor"
	"ncclbuild/internal/explain"
	"ncclbuild/test/simulator"
)

// These tests make a real program fail, give its log to explain, and do as they are told.

const k40 = "Tesla K40m, 00000000:04:00.0, 0x102310DE, 470.239.06, 3.5"

func withTorchSource(s *kit.Shell) {
	kit.Program(s.T, "cmake")
	kit.Check(s.T, os.CopyFS(s.Path("pytorch"), os.DirFS("testdata/torchlike")))
}

// withNCCL1 returns a shell in which PyTorch's build finds NCCL 1.
func withNCCL1(s *kit.Shell) *kit.Shell {
	s.Write("old/include/nccl.h", "typedef int ncclResult_t;\n")
	s.Library("old/lib/libnccl.so", "")
	return s.With("USE_SYSTEM_NCCL=1", "CMAKE_PREFIX_PATH="+s.Path("old"))
}

func explained(s *kit.Shell, r kit.Result) explain.Report {
	s.T.Helper()
	return kit.JSON[explain.Report](s.Run("explain", "-json", s.Write("failure.log", r.All())).Want(0))
}

var toRun = regexp.MustCompile("\\brun `([^`]+)`|remove (build/CMakeCache\\.txt)")

// advisedFor returns, as a script, what explain says to run and to remove for a failure of a kind. With no kind, the cause must be unknown.
func advisedFor(s *kit.Shell, failure kit.Result, kind explain.Cause) (script string) {
	s.T.Helper()
	report := explained(s, failure)
	advice := strings.Join(report.NextSteps, " ")
	if report.HasCause() {
		advice = report.Findings[0].Fix
	}
	advice, _, _ = strings.Cut(advice, "; with plain make")
	for _, m := range toRun.FindAllStringSubmatch(advice, -1) {
		script += cmp.Or(m[1], "rm "+m[2]) + "\n"
	}
	if failure.Code == 0 || script == "" || report.HasCause() != (kind != "") || kind != "" && report.Findings[0].Kind != kind {
		s.T.Fatalf("want a command for %q, and got %+v for:\n%s", kind, report, failure.All())
	}
	return script
}

func TestCITheAdviceForPlainMakeWorks(t *testing.T) {
	t.Parallel()
	s := guideShell(t, shell(t))
	s.Write("bin/broken++", "#!/bin/sh\necho 'init.cc:1:1: error: something new' >&2; exit 1\n")
	const right = "make src.build CUDA_HOME=/usr CUDA_LIB=/usr/lib/x86_64-linux-gnu CXX=g++-11 NVCC_GENCODE=-gencode=arch=compute_37,code=sm_37 "
	for kind, command := range map[explain.Cause]string{
		"toolkit-missing":  right + "CUDA_HOME=/absent",
		"compiler-too-new": right + "CXX=g++-12",
		"unsupported-arch": right + "NVCC_GENCODE=-gencode=arch=compute_30,code=sm_30",
		"generator-failed": "chmod -x src/device/generate.py; " + right,
		"source-missing":   "cd ..; " + right,
		"":                 right + "CXX=broken++",
	} {
		failure := s.Exec("sh", "-c", `cd "$0"; `+command, mini(s, "new"))
		s.Exec("sh", "-ec", advisedFor(s, failure, kind)).Want(0, "libnccl.so")
	}
}

func TestCITheAdviceForPyTorchsBuildWorks(t *testing.T) {
	t.Parallel()
	s := guideShell(t, shell(t))
	s = s.With("VIRTUAL_ENV=" + s.Venv("env", false).Dir)
	withTorchSource(s)
	const setUp, withEnv = "../env/bin/python setup.py", `eval "$(ncclbuild env)"` + "\n"
	try := func(s *kit.Shell, before string) kit.Result { return s.Exec("sh", "-ec", "cd pytorch\n"+before+setUp) }

	old := withNCCL1(s)
	advice := advisedFor(old, try(old, ""), "stale-nccl")
	try(old, withEnv).Want(1, "not 2+") // the variables alone do not help
	try(old, advice).Want(0)

	static := s.With("USE_STATIC_NCCL=1")
	advice = advisedFor(static, try(static, withEnv+"rm -r build\n"), "static-nccl-probe")
	try(static, withEnv+advice).Want(0)

	t.Log("the NCCL that it was linked with outlasts the cache")
	s.Run("clean", "-size=0").Want(0)
	s.Exec(s.Path("env/bin/python"), "-c", "import torch").Want(0)
}

func TestCISimulatedFailuresAreExplained(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	m40 := simulator.Machine{Card: simulator.M40, Patience: 10}
	exercise := func(env ...string) kit.Result {
		return nccl.ExerciseWith(s, m40, append(env, "NCCL_DEBUG=INFO"), "graph", 2)
	}
	if report := explained(s, exercise().Want(0, "passed")); len(report.Findings) > 0 || report.FirstError != "" {
		t.Errorf("a run that passed gives %+v", report)
	}
	for setting, kind := range map[string]explain.Cause{
		"NCCL_SOCKET_IFNAME==absent": "network-interface",
		"NCCL_NET=absent":            "network-plugin",
		"NCCL_ALGO=Rings":            "bad-setting",
		"NCCL_ALGO=NVLS":             "no-algorithm",
	} {
		failure := exercise(setting).Want(1)
		if report := explained(s, failure); len(report.Findings) == 0 || report.Findings[0].Kind != kind {
			t.Errorf("%s gives %+v for:\n%s", setting, report, failure.All())
		}
	}
	m40.GPUs = 1
	if report := explained(s, exercise().Want(1)); len(report.Findings) == 0 || report.Findings[0].Kind != "duplicate-gpu" {
		t.Errorf("two ranks on one GPU give %+v", report)
	}
}

func TestCIUVKeepsTheTorchThatDoctorAdvises(t *testing.T) {
	t.Parallel()
	s := shell(t).GPUs(kit.V100)
	s = s.With("PATH="+s.Env.Get("PATH")+":"+part(t, parts.Tools)+"/bin", "UV_OFFLINE=1", "UV_PYTHON="+kit.Program(t, "python3"))
	s.Torch("2.11.0+cu130", "13.0", 80)
	s.Write("pyproject.toml", fmt.Sprintf("[project]\nname = 'train'\nversion = '1'\nrequires-python = '>=3.9'\n"+
		"dependencies = ['torch; sys_platform == \"linux\"']\n[tool.uv]\nfind-links = [%q]\n", s.Path("wheels")))
	s.Exec("uv", "sync", "--no-index").Want(0)

	// A folder stands for PyTorch's index.
	wheel := s.Torch("2.11.0+cu126", "12.6", 70)
	s.Write("index/cu126/torch/index.html", fmt.Sprintf("<a href=%q>%s</a>", "file://"+wheel, filepath.Base(wheel)))
	fix := kit.JSON[doctor.Report](s.Run("doctor", "-json").Want(1)).Findings[0].Fix
	fix = regexp.MustCompile(`https://\S+/whl`).ReplaceAllString(fix, "file://"+s.Path("index"))
	s.Exec("sh", "-ec", fix+"; uv run ncclbuild doctor").Want(0, "2.11.0+cu126", "no fault found")
}

func TestCIADryRunCompilesNothingAndStatusRestoresAnInstall(t *testing.T) {
	t.Parallel()
	s := guideShell(t, shell(t))
	v := s.Venv("env", false)
	dry := func(s *kit.Shell, options ...string) builder.Installation {
		return kit.JSON[builder.Installation](s.Run(append([]string{"install", "-json", "-dryrun", v.Option()}, options...)...).Want(0))
	}
	cache := s.Env.Get("NCCLBUILD_HOME")
	if got := dry(s); !got.Changed || got.Artifact != builder.ToCompile || makeRuns(s) > 0 || len(files.Glob(cache, "sources/*")) > 0 {
		t.Errorf("the dry run has fetched or compiled something, or says %+v", got)
	}
	s.Run("install", "-dryrun", v.Option(), "-arch=a100").Want(3, "no code")

	s.Run("lock").Want(0)
	built := build(s, "-lock=ncclbuild.lock", "-store=store")
	if got := dry(s); got.Artifact != builder.Cached || got.SHA256 != built.SHA256 {
		t.Errorf("%+v", got)
	}
	node := s.With("NCCLBUILD_HOME=" + s.Path("node"))
	if got := dry(node, "-lock=ncclbuild.lock", "-store=store"); got.Artifact != builder.InStore || len(files.Glob(s.Path("node"), "artifacts/*")) > 0 {
		t.Errorf("the dry run has downloaded the artifact, or says %+v", got)
	}

	s.Run("install", v.Option()).Want(0)
	for _, s := range []*kit.Shell{s, node} { // only the first still has it in its cache
		s.NCCL(v.NCCL(), "2.21.5", kit.GPUCode(37))
		s.Record(v.Site, "nvidia", "nvidia-nccl-cu11", "2.21.5")
		_, fix, _ := strings.Cut(s.Run("status", v.Option()).Want(1).Stderr, "fix: ")
		if m := toRun.FindStringSubmatch(fix); m != nil {
			fix = m[1]
		}
		s.Exec("sh", "-ec", fix).Want(0)
		s.Exec("cmp", v.NCCL(), built.Library).Want(0)
	}
}

func TestCIPlanListsEveryMissingProgram(t *testing.T) {
	t.Parallel()
	s := guideShell(t, shell(t))
	for _, program := range files.Glob("/usr/bin", "*") {
		if name := filepath.Base(program); !slices.Contains([]string{"git", "make", "apt-get", "nvidia-smi"}, name) {
			kit.Check(t, os.Symlink(program, s.Path("bin/"+name)))
		}
	}
	s = s.With("PATH=" + s.Path("bin") + ":" + filepath.Dir(kit.Binary(t)))
	s.Run("build").Want(3, "fix: install git with")
	s.Write("bin/dnf", "#!/bin/sh\n")
	s.Run("plan").Want(0, "This machine lacks git and make", "dnf install -y git make`", "-c conda-forge git make")
	s.Run("plan", "-arch=k80,b200").Want(3, "also lacks git and make")
}
