package toolchain

import (
	"context"
	"os"
	"path/filepath"

	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/elfx"
)

// Toolchain is everything that turns NCCL's source into a library.
type Toolchain struct {
	Toolkit  Toolkit
	Runtime  Runtime
	Compiler Compiler
	Linker   string
	Archiver string
}

// Join puts a toolchain together. Probe tells whether it works.
func (m Machine) Join(ctx context.Context, t Toolkit, r Runtime, c Compiler) Toolchain {
	return Toolchain{t, r, c, m.compilerFile(ctx, c, "prog", "ld"), m.compilerFile(ctx, c, "prog", "ar")}
}

// Mounted is a toolchain as reached through links in one folder. nvcc and make hand paths to a shell, and nvlink
// writes them into its output, so they only ever see these.
type Mounted struct {
	Home    string // CUDA_HOME
	NVCC    string
	Include string
	Lib     string // holds the chosen runtime and nothing else
	Runtime string
	CXX     string
}

// Mount makes the links in dir.
func (tc Toolchain) Mount(dir string) (Mounted, error) {
	runtimeName := staticName
	if !tc.Runtime.Static {
		file, err := elfx.Read(tc.Runtime.Path)
		if err != nil {
			return Mounted{}, err
		}
		runtimeName = filepath.Base(file.Soname)
	}
	mounted := Mounted{
		Home: dir + "/home", NVCC: dir + "/home/bin/nvcc", Include: dir + "/include",
		Lib: dir + "/lib", Runtime: dir + "/lib/" + runtimeName, CXX: dir + "/host/c++",
	}
	for link, target := range map[string]string{
		mounted.Home: tc.Toolkit.Root, mounted.Include: tc.Runtime.Headers, mounted.Runtime: tc.Runtime.Path, mounted.CXX: tc.Compiler.Path,
	} {
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return Mounted{}, err
		}
		if err := os.Symlink(target, link); err != nil {
			return Mounted{}, err
		}
	}
	return mounted, nil
}

// BuildEnv returns the environment for compilers: the system's programs, a plain locale and clock, and nothing of the user's
// but PATH, which comes last, for systems that keep no programs in /usr/bin.
func (m Machine) BuildEnv(temp string) run.Env {
	return m.toolEnv().With("TMPDIR="+temp, "HOME="+temp, "TZ=UTC", "SOURCE_DATE_EPOCH=0")
}
