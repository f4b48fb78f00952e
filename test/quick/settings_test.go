package quick

import (
	"os"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/cli"
	"ncclbuild/internal/dev/kit"
)

const siteFile, userFile = "root/etc/ncclbuild.conf", ".config/ncclbuild.conf"

func planningShell(t *testing.T) *kit.Shell {
	s := kit.NewShell(t)
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	return s
}

func wantSource(t *testing.T, r kit.Result, want cli.Source) {
	t.Helper()
	if got := kit.JSON[struct{ Settings []cli.Source }](r.Want(0)).Settings; !slices.Contains(got, want) {
		t.Errorf("the settings are %+v, and lack %+v", got, want)
	}
}

func TestFilesOfSettingsCountLeast(t *testing.T) {
	s := planningShell(t)
	site := s.Write(siteFile, "# for all\narch = p100\ntag = 2.21.5\n")
	wantSource(t, s.Run("plan", "-json").Field("tag", "v2.21.5-1"), cli.Source{Option: "arch", Value: "p100", From: site + ", line 2"})
	user := s.Write(userFile, "arch = v100\n")
	wantSource(t, s.Run("plan", "-json").Field("tag", "v2.21.5-1"), cli.Source{Option: "arch", Value: "v100", From: user + ", line 1"})
	wantSource(t, s.With("HOME=").Run("plan", "-json"), cli.Source{Option: "arch", Value: "p100", From: site + ", line 2"})
	s = s.With("TORCH_CUDA_ARCH_LIST=7.5")
	wantSource(t, s.Run("plan", "-json").Field("gencode", "-gencode=arch=compute_75,code=sm_75"), cli.Source{Option: "arch", Value: "7.5", From: "TORCH_CUDA_ARCH_LIST"})
	s = s.With("NCCLBUILD_ARCH=a100")
	wantSource(t, s.Run("plan", "-json"), cli.Source{Option: "arch", Value: "a100", From: "NCCLBUILD_ARCH"})
	wantSource(t, s.Run("plan", "-json", "-arch=a10"), cli.Source{Option: "arch", Value: "a10", From: "the command line"})
}

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	s := planningShell(t)
	utf16 := "\xff\xfe" + strings.Join(strings.Split("arch=v100\r\n", ""), "\x00") + "\x00"
	for _, content := range []string{
		"\ufeffARCH = v100\r\n", "[ncclbuild]\n; a comment\n\tarch:\t'v100'", "--arch=v100   # ours\nsymbols\n", "export NCCLBUILD_ARCH=\"v100\"\n", "arch = “v100”\n", utf16,
	} {
		s.Write(siteFile, content)
		s.Run("gencode", "-cuda=12.6").Want(0, "code=sm_70")
	}
	for content, says := range map[string]string{
		"\ntrsut = key.pub": "line 2: there is no option", "stor = x": "did you mean store", "arch v100": "is no setting", "force = true": "cannot be set in a file",
		"home = /x": "NCCLBUILD_HOME", "arch=a\narch=b": "again, after line 1", "trust =": "has no value", "jobs = many": "not a whole number",
		"offline = perhaps": "ncclbuild.conf, line 1", strings.Repeat("#", 1<<17): "limit",
	} {
		s.Write(siteFile, content)
		s.Run("plan", "-arch=v100").Want(2, says)
	}
	kit.Check(t, os.Remove(s.Path(siteFile)))
	kit.Check(t, os.Symlink("unmounted", s.Path(siteFile)))
	s.Run("plan", "-arch=v100").Want(2, "cannot read the settings")
}

func TestASitesTrustHoldsWithNoVariables(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	s.Write(siteFile, "trust = nccl.pub\nstore = /shared/nccl\n")
	s.Write("root/etc/nccl.pub", string(kit.Must(os.ReadFile("../../internal/repository/signing/testdata/key.pub"))(t)))
	s.With("HOME=").Run("install", "-prefix=p", from(s, s.Artifact("2.29.7", 70))).Want(1, ".minisig")
	s.Run("clean", "-size=0").Want(0, "in the cache")
}

func TestTheDriverOfAnotherMachine(t *testing.T) {
	s := planningShell(t)
	for driver, cuda := range map[string]string{"470": "11.8", "R470.239.06": "11.8"} {
		s.Run("plan", "-json", "-arch=v100", "-driver="+driver).Want(0).Field("cuda", cuda)
	}
	s.Run("plan", "-arch=v100", "-driver=525", "-cuda=12.6").Want(0)
	s.Run("plan", "-arch=v100", "-driver=470", "-cuda=12.6").Want(3, "needs driver 525")
	s.Run("plan", "-arch=v100", "-driver=12.4").Want(2, "Driver Version")
	s.Run("export", "-driver=470", from(s, s.Artifact("2.29.7", 70))).Want(3, "needs driver 525")
	s.GPUs(v100With470).Run("plan", "-json", "-cuda=12.6", "-driver=550").Want(0).Field("cuda", "12.6")
}
