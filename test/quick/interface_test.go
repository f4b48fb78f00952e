package quick

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

type failure struct{ Error struct{ Message, Fix string } }

func TestBadInputIsStatus2WithARemedy(t *testing.T) {
	s := kit.NewShell(t)
	lastResort := fault.FixOf(errors.New("an error that has no remedy of its own"))
	s.Write("big.lock", strings.Repeat("#", 100_000))
	for _, args := range [][]string{
		{"frobnicate"}, {"build", "-nope"}, {"build", "stray"}, {"build", "-arch=$(touch pwned)"}, {"build", "-tag=--upload-pack=touch pwned"},
		{"build", "-source=ext::sh -c touch% pwned"}, {"build", "-source=--upload-pack=x"}, {"build", `-only="; touch pwned; "`}, {"build", "-only=$(shell touch pwned)"},
		{"build", "-jobs=0"}, {"build", "-fast=maybe"}, {"build", "-offline=perhaps"}, {"build", "-patch=missing"}, {"build", "-lock=missing"}, {"build", "-lock=big.lock"},
		{"build", "-store=s3://bucket"}, {"build", "-cuda=/nonexistent"}, {"build", "-python=/nonexistent"}, {"build", "-source=" + s.Dir},
		{"install"}, {"install", "-prefix=p", "-python=python3"}, {"install", "-prefix=p", "-only=SendRecv", "-force"}, {"export", "-only=SendRecv"},
		{"export", "-format=msi"}, {"export", "-out=nccl.deb"}, {"export", "-format=rpm", "-out=nccl.tar"}, {"clean", "-age=soon"}, {"clean", "-size=5"}, {"explain", "-log=missing"},
		{"cluster", "-prefix=p", "-store=s"}, {"cluster", "-prefix=p", "-store=s", "-partition=--help"}, {"cluster", "-prefix=p", "-store=s", "-nodes=a", "-slurm=touch pwned"},
	} {
		got := kit.JSON[failure](s.With("NCCLBUILD_PARTIAL=1").Run(append(args, "-json")...).Want(2)).Error
		if got.Message == "" || got.Fix == "" || got.Fix == lastResort {
			t.Errorf("%q: %+v", args, got)
		}
	}
	if files.Exists(s.Path("pwned")) {
		t.Error("input was run as code")
	}
}

func TestInstallDoesNotGuessTheGPU(t *testing.T) {
	kit.NewShell(t).Run("install", "-prefix=p").Want(3, "cannot tell what to build for", "-arch")
}

func TestPasswordsStayOutOfMessages(t *testing.T) {
	s := kit.NewShell(t).With("NCCLBUILD_TRACE=1")
	s.Run("build", "-store=oci://me:hunter2@127.0.0.1:1/nccl").Want(2).Without("hunter2")
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	s.Run("build", "-arch=70", "-source=https://me:hunter2@127.0.0.1:1/nccl.git").Want(3, "cannot reach").Without("hunter2")
}

func TestMageIsTheSameAsTheBinary(t *testing.T) {
	s := kit.NewShell(t)
	kit.CompileMage(t, s.Path("bin/mage"))
	options := func(help string) []string {
		var names []string
		for _, m := range regexp.MustCompile(`(?m)^\s+-([a-z]+)`).FindAllStringSubmatch(help, -1) {
			names = append(names, m[1])
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	commands := regexp.MustCompile(`(?m)^  (\w+) `).FindAllStringSubmatch(s.Run("--help").Want(0).Stdout, -1)
	for _, m := range commands {
		binary := options(s.Run(m[1], "--help").Want(0).Stdout)
		mage := options(s.Exec("mage", "-h", "nccl:"+m[1]).Want(0).Stdout)
		if len(mage) == 0 || !slices.Equal(mage, binary) {
			t.Errorf("%s: Mage has %v, and the binary %v", m[1], mage, binary)
		}
	}
	if len(commands) != 20 {
		t.Errorf("%d commands", len(commands))
	}
	for _, args := range [][]string{{"gencode", "-arch=pascal", "-cuda=12.6"}, {"gencode", "-arch=k80", "-cuda=13.0"}, {"plan", "-json", "-tag=x"}} {
		binary, mage := s.Run(args...), s.Exec("mage", append([]string{"nccl:" + args[0]}, args[1:]...)...)
		if mage.Stdout = strings.ReplaceAll(mage.Stdout, "go tool mage nccl:", "ncclbuild "); mage.Code != binary.Code || mage.Result != binary.Result {
			t.Errorf("%q: Mage gives %+v, and the binary %+v", args, mage, binary)
		}
	}

	wantJSONFailure(t, s.Exec("mage", "nccl:plan", "-patch=a", "-patch=b", "-json"), 2, "-patch is given twice")
	wantJSONFailure(t, s.Exec("mage", "nccl:biuld", "--json"), 2, "no command")
	wantJSONFailure(t, s.Exec("mage", "nccl:build", "-acrh=70", "-json=yes"), 2, "no option -acrh")
	wantJSONFailure(t, s.With("NCCLBUILD_JSON=1").Exec("mage", "nccl:build", "-force=maybe"), 2, "neither true nor false")
	wantJSONFailure(t, s.With("NCCLBUILD_JSON=1").Exec("mage", "nccl:plan", "-patch=a", "-patch=b"), 2, "given twice")
	interruptExplain(s, os.Interrupt, "mage", "nccl:explain")
	s.Exec("mage", "nccl:biuld").Want(2, "did you mean `go tool mage nccl:build`?")
	s.Exec("mage", "nccl:lock", "--help").Want(0, "Default: ncclbuild.lock")

	t.Log("a fix is spelt as its user would type it, in text and in JSON")
	log := "-log=" + s.Write("log", "libnccl.so: undefined symbol: ncclCommSplit\nfatal error: nccl.h: No such file\n")
	s.Exec("mage", "nccl:explain", log).Want(0, "`go tool mage nccl:doctor`", `eval "$(go tool mage nccl:env)"`).Without("ncclbuild ")
	s.Exec("mage", "nccl:explain", log, "-json").Want(0, "`go tool mage nccl:doctor`").Without("ncclbuild ")
	stale := oldWheel(s.GPUs(kit.V100)).Option()
	s.Exec("mage", "nccl:doctor", stale).Want(1, "fix:  go tool mage nccl:install -python=", "fix: go tool mage nccl:install -python=")
	s.Exec("mage", "nccl:doctor", stale, "-json").Want(1, `"fix": "go tool mage nccl:install -python=`)
	s.GPUs()

	t.Log("cluster sends the compiled magefile to a node, where it runs the job")
	s.Write("bin/sinfo", "#!/bin/sh\necho 'n1 idle 4 gpu up'\n")
	s.Write("bin/srun", "#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done\nshift\nexec \"$@\"\n")
	s.Run("install", "-prefix=p", from(s, s.Artifact("2.29.7", 70))).Want(0)
	s.Exec("mage", "nccl:cluster", "-partition=gpu", "-prefix=p", "-rollback").Want(0, "rolled back")
	s.Run("status", "-prefix=p").Want(0, "installed nothing")
}

func TestAFixRepeatsOnlyOptionsThatMeanTheSame(t *testing.T) {
	s := kit.NewShell(t)
	dry := s.With("NCCLBUILD_DRYRUN=1")
	dry.Run("lock", "-lock=new.lock", "-arch=v100", "-json").Want(2, "`ncclbuild plan -arch=v100`")
	dry.Run("export", "-sign="+s.Write("my.key", ""), "-arch=v100").Want(2, "`ncclbuild plan -arch=v100`")
	dry.Run("lock", "-patch=https://127.0.0.1:1/a.patch?token=hunter2", "-patch=b.patch").Want(2, "-patch=URL_OF_PATCH,b.patch`").Without("hunter2")
}
