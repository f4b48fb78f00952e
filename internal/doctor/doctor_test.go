package doctor

import (
	"fmt"
	"slices"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

// scene is an environment whose torch needs NCCL 2.19 and loads it from a wheel's folder, on a machine with one GPU.
type scene struct {
	gpu     string // a row of nvidia-smi's
	release string // "" if there is no NCCL
	code    int
	preload string // the release in LD_PRELOAD, if any
}

func (c scene) findings(t *testing.T) (kinds []string) {
	s := &kit.Shell{T: t, Dir: files.Real(t.TempDir())}
	s.Env = run.Env{"PATH=" + s.Path("bin") + ":" + kit.SystemPath}
	s.GPUs(c.gpu)
	env := &pyenv.Env{Python: kit.Program(t, "python3"), Prefix: s.Dir, Sites: []string{s.Path("site")}, Purelib: s.Path("site")}
	s.Extension(env.Purelib, "torch", "ncclCommRegister")
	if c.release != "" {
		s.NCCL("site/nvidia/nccl/lib/libnccl.so.2", c.release, kit.GPUCode(c.code))
	}
	machine := toolchain.Machine{Root: s.Path("root"), Env: s.Env}
	if c.preload != "" {
		machine.Env = s.Env.With("LD_PRELOAD=" + s.NCCL("other/libnccl.so.2", c.preload, kit.GPUCode(c.code)))
	}
	for _, f := range kit.Must(Examine(t.Context(), machine, Subject{Env: env}))(t).Findings {
		kinds = append(kinds, string(f.Kind))
	}
	return slices.Compact(kinds)
}

func TestFindings(t *testing.T) {
	for _, c := range []struct {
		scene
		want string
	}{
		{scene{kit.V100, "2.21.5", 70, ""}, "[]"},
		{scene{kit.P100, "2.21.5", 60, "2.29.7"}, "[]"},
		{scene{kit.V100, "", 0, ""}, "[nccl-missing]"},
		{scene{kit.V100, "2.14.3", 70, ""}, "[nccl-too-old]"},
		{scene{kit.V100, "2.21.5", 70, "2.14.3"}, "[nccl-too-old]"},
		{scene{kit.H100, "2.21.5", 70, ""}, "[no-gpu-code]"},
		{scene{kit.K80, "2.21.5", 37, ""}, "[driver-too-old]"},
	} {
		if got := fmt.Sprint(c.findings(t)); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}
