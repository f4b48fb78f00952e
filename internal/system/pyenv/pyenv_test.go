package pyenv_test

import (
	"fmt"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/library"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

func shell(t *testing.T) *kit.Shell {
	return &kit.Shell{T: t, Dir: files.Real(t.TempDir()), Env: run.Env{"PATH=" + kit.SystemPath}}
}

func TestFind(t *testing.T) {
	s := shell(t)
	v, empty := s.Venv("venv", false), t.TempDir()
	for _, c := range []struct{ option, variable, want string }{
		{v.Dir, "VIRTUAL_ENV=/nonexistent", "-python " + v.Site},
		{v.Python, "", "-python " + v.Site},
		{"python", "PATH=" + v.Dir + "/bin", "-python " + v.Site},
		{"", "VIRTUAL_ENV=" + v.Dir, "VIRTUAL_ENV " + v.Site},
		{"", "CONDA_PREFIX=" + v.Dir, "CONDA_PREFIX " + v.Site},
		{"", "CONDA_PREFIX=" + empty, "none"},
		{"", "VIRTUAL_ENV=" + empty, "where there is no Python"},
		{s.Write("mute", "#!/bin/sh\n"), "", "does not seem to be Python 3"},
	} {
		got := "none"
		if env, err := pyenv.Find(t.Context(), c.option, s.Env.With(c.variable)); err != nil {
			got = err.Error()
		} else if env != nil {
			got = env.FoundBy + " " + env.Sites[0]
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestWhatTorchAsksOfNCCL(t *testing.T) {
	for want, fill := range map[string]func(s *kit.Shell, site string){
		"2.5.1, CUDA 12.4, pins nvidia-nccl-cu12==2.21.5; {2.21.5 [ncclCommRegister]}": func(s *kit.Shell, site string) {
			s.Extension(site, "torch", "ncclCommRegister")
			s.Record(site, "torch", "torch", "2.5.1", `nvidia-nccl-cu12 (==2.21.5) ; platform_system == "Linux"`)
		},
		"2.5.1, CUDA 12.4, compiled against NCCL 2.27.3; {2.27.3 [ncclAllReduce ncclCommResume]}": func(s *kit.Shell, site string) {
			s.Extension(site, "torch", "ncclAllReduce")
			s.Extension(site, "other", "ncclCommResume", "ncclAllReduce")
			s.Write("conda-meta/libtorch-2.5.1-0.json", `{"depends": ["nccl >=2.27.3.1,<3.0a0"]}`)
		},
		"2.5.1, CUDA 12.4, NCCL linked statically or left out; { []}": func(s *kit.Shell, site string) {
			s.Importer(site, "torch", "")
		},
		"2.5.1+cpu, without CUDA; { []}": func(s *kit.Shell, site string) {
			s.Write(site+"/torch/version.py", "__version__ = '2.5.1+cpu'\ncuda = None\n")
		},
	} {
		s := shell(t)
		env := &pyenv.Env{Prefix: s.Dir, Sites: []string{s.Path("site")}}
		fill(s, env.Sites[0])
		needs := library.Here(t.Context(), toolchain.Machine{}, toolchain.Hardware{}, env).Needs
		if got := fmt.Sprintf("%s; {%s %s}", env.Torch(), needs.Version, needs.Symbols); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestIsNCCL(t *testing.T) {
	for name, want := range map[string]bool{
		"libnccl.so": true, "/lib/libnccl.so.2.21.5": true, "libnccl-1a2b3c.so.2": true, "libnccl-net.so": false, "libnccl.so.2.bak": false,
	} {
		if pyenv.IsNCCL(name) != want {
			t.Errorf("IsNCCL(%s) is not %v", name, want)
		}
	}
}
