package method

import (
	"os"
	"path/filepath"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/toolchain"
)

// linkTools makes the links to a toolchain in dir.
func linkTools(tc toolchain.Toolchain, dir string) (shim.Tools, error) {
	runtimeName := "libcudart_static.a"
	if !tc.Runtime.Static {
		file, err := elfx.Read(tc.Runtime.Path)
		if err != nil {
			return shim.Tools{}, err
		}
		runtimeName = filepath.Base(file.Soname)
	}
	tools := shim.Tools{
		Home: dir + "/home", NVCC: dir + "/home/bin/nvcc", Include: dir + "/include",
		Lib: dir + "/lib", Runtime: dir + "/lib/" + runtimeName, CXX: dir + "/host/c++",
	}
	for link, target := range map[string]string{
		tools.Home: tc.Toolkit.Root, tools.Include: tc.Runtime.Headers, tools.Runtime: tc.Runtime.Path, tools.CXX: tc.Compiler.Path,
	} {
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return shim.Tools{}, err
		}
		if err := os.Symlink(target, link); err != nil {
			return shim.Tools{}, err
		}
	}
	return tools, nil
}

// environment returns the variables of the compilers: the system's programs, a plain locale and clock, and nothing of the user's
// but PATH, which comes last, for systems that keep no programs in /usr/bin.
func environment(users run.Env, temp string) run.Env {
	return run.Env{"LC_ALL=C", "PATH=/usr/bin:/bin:" + users.Get("PATH"), "TMPDIR=" + temp, "HOME=" + temp, "TZ=UTC", "SOURCE_DATE_EPOCH=0"}
}
