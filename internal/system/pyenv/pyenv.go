// Package pyenv examines a Python environment without importing anything from it.
package pyenv

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// Env is a Python environment.
type Env struct {
	Python  string   `json:"python"`
	Prefix  string   `json:"prefix"`
	Sites   []string `json:"site_packages"` // in import order
	Purelib string   `json:"-"`             // where pip installs
	Conda   bool     `json:"conda"`
	FoundBy string   `json:"found_by"`
}

const remedy = "point -python at an interpreter, or at the folder of a venv or a conda environment"

// Choose is the one rule by which every command picks its environment: the one that -python names, or else the active
// one, or else the .venv of the project that the working folder belongs to. It runs nothing, and both results are empty
// if there is none.
func Choose(option string, env run.Env) (path, foundBy string) {
	if option != "" {
		return option, "-python"
	}
	if venv := env.Get("VIRTUAL_ENV"); venv != "" {
		return venv, "VIRTUAL_ENV"
	}
	// A conda environment need not hold a Python at all.
	if prefix := env.Get("CONDA_PREFIX"); prefix != "" && interpreterIn(prefix) != "" {
		return prefix, "CONDA_PREFIX"
	}
	if venv := projectVenv(); venv != "" {
		return venv, "the project's .venv"
	}
	return "", ""
}

// projectVenv looks for the folder that uv and Poetry make. Another user's does not count, since its Python will be run.
func projectVenv() string {
	for dir, err := os.Getwd(); err == nil; dir = filepath.Dir(dir) {
		if venv := filepath.Join(dir, ".venv"); interpreterIn(venv) != "" && files.IsOwn(venv) {
			return venv
		}
		if dir == filepath.Dir(dir) || files.Exists(dir+"/pyproject.toml") || files.Exists(dir+"/.git") {
			break
		}
	}
	return ""
}

// Find returns the environment that Choose picks, or nil.
func Find(ctx context.Context, option string, env run.Env) (*Env, error) {
	path, foundBy := Choose(option, env)
	if path == "" {
		return nil, nil
	}
	return open(ctx, path, foundBy, env)
}

// Require is Find for commands that cannot do without an environment.
func Require(ctx context.Context, option string, env run.Env) (*Env, error) {
	e, err := Find(ctx, option, env)
	if e == nil && err == nil {
		err = fault.Usage("no Python environment is active").Fix("activate one, or %s (-python=python3 for the one on PATH)", remedy)
	}
	return e, err
}

func interpreterIn(dir string) string {
	for _, name := range []string{"bin/python", "bin/python3", "python", "python3"} {
		if path := filepath.Join(dir, name); run.IsProgram(path) {
			return path
		}
	}
	return ""
}

// describe first drops the working folder from the path, where a stray json.py would be imported.
const describe = `
import sys
sys.path = [p for p in sys.path if p]
import json, sysconfig
print("\n" + json.dumps({"Python": sys.executable, "Prefix": sys.prefix, "Path": sys.path, "Purelib": sysconfig.get_path("purelib")}))
`

func open(ctx context.Context, name, foundBy string, env run.Env) (*Env, error) {
	python, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	if files.IsDir(python) {
		python = interpreterIn(python)
	} else if filepath.Base(name) == name && !run.IsProgram(python) {
		python = env.Find(name)
	}
	if !run.IsProgram(python) {
		return nil, fault.Usage("%s names %s, where there is no Python", foundBy, name).Fix(remedy)
	}
	out, err := run.Cmd{Path: python, Args: []string{"-B", "-c", describe}, Env: env.Without("LD_PRELOAD"), Timeout: time.Minute}.Output(ctx)
	if err != nil {
		return nil, fault.Usage("%s does not run as Python 3: %w", python, err).Fix(remedy)
	}
	var answer struct {
		Python, Prefix, Purelib string
		Path                    []string
	}
	if json.Unmarshal([]byte(text.LastLine(out.Stdout)), &answer) != nil || answer.Prefix == "" {
		return nil, fault.Usage("%s does not seem to be Python 3", python).Fix(remedy)
	}
	e := &Env{Python: answer.Python, Prefix: files.Real(answer.Prefix), Purelib: files.Real(answer.Purelib), FoundBy: foundBy}
	e.Conda = files.IsDir(filepath.Join(e.Prefix, "conda-meta"))
	for _, dir := range answer.Path {
		name, dir := filepath.Base(dir), files.Real(dir)
		isSite := name == "site-packages" || name == "dist-packages" || files.Exists(dir+"/torch/version.py")
		if isSite && files.IsDir(dir) && !slices.Contains(e.Sites, dir) {
			e.Sites = append(e.Sites, dir)
		}
	}
	return e, nil
}
