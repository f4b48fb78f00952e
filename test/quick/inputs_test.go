package quick

import (
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestNoFormOfASecretIsPrinted(t *testing.T) {
	s := kit.NewShell(t).With("NCCLBUILD_TRACE=1")
	s.Write("log", "error: cannot get "+strings.Repeat("x", 250)+" https://bob:SECRET"+strings.Repeat("0", 50)+"@127.0.0.1:1/x\n")
	for _, format := range []string{"-json", "-json=false"} {
		for _, args := range [][]string{
			{"build", "-lock=https://bob:SECRET@127.0.0.1:1/x"}, {"install", "-prefix=p", "-from=https://bob:a/SECRET@127.0.0.1:1/x"},
			{"explain", "-log=https://127.0.0.1:1/x?a=b&token=SECRET"}, {"build", "-source=bob:SECRET@127.0.0.1:x.git"},
			{"build", "https://SECRET@127.0.0.1:1/x"}, {"build", "-store=s3://bob:SECRET@bucket"},
		} {
			s.Run(append(args, format)...).Want(2, "***").Without("SECRET")
		}
		s.Run("explain", "-log=log", format).Want(0, "cannot get").Without("SECRET")
	}
}

func TestCommandsThatNeedNoCacheNeedNoHome(t *testing.T) {
	s := kit.NewShell(t)
	tarball := from(s, s.Artifact("2.29.7", 70))
	s.Env = s.Env.Without("HOME", "NCCLBUILD_HOME")
	s.Run("install", "-prefix=p", tarball).Want(0)
	s.Run("status", "-prefix=p").Want(0, "intact")
	s.Run("rollback", "-prefix=p").Want(0)
	s.Run("explain", "-log=/dev/null").Want(0)
	s.Run("gencode", "-arch=70", "-cuda=12.6").Want(0)
	s.Run("clean").Want(2, "NCCLBUILD_HOME")
	if files.Exists(s.Path("locks")) || files.Exists(s.Path("work")) {
		t.Error("the working folder was taken for the cache")
	}
}

func TestAResultThatCannotBePrintedIsAFailure(t *testing.T) {
	s := kit.NewShell(t)
	for _, line := range []string{"gencode -arch=70 -cuda=12.6", "clean -json", "--version", "--help", "build --help"} {
		s.Exec("sh", "-c", "ncclbuild "+line+" >/dev/full").Want(1, "cannot print the result")
	}
}

func TestCleanHonoursTheDryRunVariable(t *testing.T) {
	s := kit.NewShell(t)
	memo := s.Write("cache/memos/"+string(files.HashWords("any")), "x")
	s.With("NCCLBUILD_DRYRUN=1").Run("clean", "-size=0").Want(0, "would remove 1 ")
	if !files.Exists(memo) {
		t.Error("a dry run removed a file")
	}
	s.Run("clean", "-size=0").Want(0, "removed 1 ")
}

func TestExplainReadsCompressedLogs(t *testing.T) {
	s := kit.NewShell(t)
	s.Write("log", "PKG_CONFIG_PATH is not set\n/usr/bin/ld: cannot find -lcudart_static\n")
	for _, packer := range []string{"cat", "gzip", "xz"} {
		s.Exec("sh", "-c", kit.Program(t, packer)+" <log | ncclbuild explain -log=-").Want(0, "libcudart_static.a", "line 2")
	}
	s.Exec("sh", "-c", "gzip <log | head -c 30 | ncclbuild explain -log=-").Want(2, "cannot read the log")
}

func TestAnExportMustBeWhatTheOptionsDescribe(t *testing.T) {
	s := kit.NewShell(t)
	install := []string{"install", "-prefix=p", "-dryrun", "-partial", from(s, s.Artifact("2.29.7", 80))}
	patch := s.Write("a.patch", "--- /dev/null\n+++ b/src/x.cc\n@@ -0,0 +1 @@\n+int x;\n")
	for _, option := range []string{
		"-tag=2.27.3", "-tag=" + strings.Repeat("a", 40), "-arch=v100", "-arch=80,90", "-arch=8.0+PTX", "-arch=all", "-patch=" + patch,
		"-only=sendrecv", "-fast=on", "-symbols", "-cuda=11.8", "-cuda=/usr", "-cxx=g++", "-source=debian",
	} {
		name, _, _ := strings.Cut(option, "=")
		s.Run(append(install, option)...).Want(2, "cannot use "+name)
	}
	s.With("NCCLBUILD_SOURCE=debian").Run(append(install, "-tag=2.29.7", "-arch=80-real;86-real", "-cuda=12", "-fast=off")...).Want(0, "would install")

	ptx := "gencode -gencode=arch=compute_90,code=compute_90"
	wide := s.Artifact("2.29.7", 80, ptx, "pool-fallback on", "gencode -gencode=arch=compute_90,code=sm_90",
		"gencode -gencode=arch=compute_50,code=sm_50", "gencode -gencode=arch=compute_60,code=sm_60", "gencode -gencode=arch=compute_70,code=sm_70")
	for _, arch := range []string{"-arch=all-major", "-arch=v100"} {
		s.Run("install", "-prefix=p", "-dryrun", "-from="+wide.Dir, arch).Want(0)
	}
}

func TestOnlyTheLastValueOfAnOptionCounts(t *testing.T) {
	kit.NewShell(t).Run("gencode", "-cuda=12.6", "-arch=70", "-arch=80").Want(0, "-arch is given more than once", "sm_80").Without("sm_70")
}
