package run

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
)

// Env is a process environment, as NAME=value entries.
type Env []string

// Get returns the value of a variable, or "".
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Lookup returns the value of a variable, and whether it is set.
func (e Env) Lookup(name string) (value string, isSet bool) {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// With returns a copy with more entries, which win over earlier ones.
func (e Env) With(entries ...string) Env { return slices.Concat(e, entries) }

// Without returns a copy that lacks the named variables.
func (e Env) Without(names ...string) Env {
	return slices.DeleteFunc(append(Env{}, e...), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// Folders returns the absolute entries of a variable such as PATH.
func (e Env) Folders(name string) []string {
	return slices.DeleteFunc(filepath.SplitList(e.Get(name)), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// Find returns the path of the first program of that name on PATH, or "".
func (e Env) Find(name string) string {
	for _, dir := range e.Folders("PATH") {
		if path := filepath.Join(dir, name); IsProgram(path) {
			return path
		}
	}
	return ""
}

// IsProgram reports whether path is an executable file.
func IsProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// ExpandHome does what a shell does not do for the ~ in -python=~/env or in a quoted variable.
func (e Env) ExpandHome(path string) (string, error) {
	first, rest, _ := strings.Cut(path, "/")
	name, hasTilde := strings.CutPrefix(first, "~")
	if !hasTilde {
		return path, nil
	}
	if name == "" {
		if e.Get("HOME") == "" {
			return "", fault.Usage("starts with ~, and HOME is not set").Fix("give the whole path")
		}
		return filepath.Join(e.Get("HOME"), rest), nil
	}
	if _, err := os.Lstat(first); err == nil {
		return path, nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return "", fault.Usage("starts with %s, and no such user is known", first).
			Fix("give the whole path, or start it with ./ if the ~ is part of the name")
	}
	return filepath.Join(account.HomeDir, rest), nil
}
