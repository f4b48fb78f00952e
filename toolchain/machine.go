// Package toolchain finds what a machine has: GPUs, a driver, CUDA toolkits and host compilers.
// It provides a toolkit where there is none. Finding only reads.
package toolchain

import (
	"cmp"
	"os"
	"path/filepath"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/cache"
)

// Version is a dotted version number, whose zero value means unknown.
type Version = dotted.Version

// Machine is where look-ups happen.
type Machine struct {
	Root string  // stands for / in the well-known places, such as /sys and /usr/local
	Env  run.Env // the environment, as NAME=value entries
	Home cache.Dir
}

// Local returns this machine, as this process's environment describes it.
func Local() (Machine, error) {
	env := run.Env(os.Environ())
	home, err := cache.Find(env)
	return Machine{Root: cmp.Or(env.Get("NCCLBUILD_ROOT"), "/"), Env: env, Home: home}, err
}

func (m Machine) path(absolute string) string { return filepath.Join(m.Root, absolute) }

// glob matches patterns below the root.
func (m Machine) glob(patterns ...string) (matches []string) {
	for _, pattern := range patterns {
		matches = append(matches, files.Glob(m.path("/"), pattern)...)
	}
	return matches
}

// toolEnv is the environment in which compilers are asked about themselves: nothing in it can alter their answers.
func (m Machine) toolEnv() run.Env {
	return run.Env{"LC_ALL=C", "PATH=/usr/bin:/bin:" + m.Env.Get("PATH")}
}
