package run

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Env is a process environment, as NAME=value entries.
type Env []string

// Get returns the value of a variable, or "".
func (e Env) Get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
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

var credentials = regexp.MustCompile(`(://)[^/\s]*@`)

// Redact hides the user name and password of each URL in s.
func Redact(s string) string { return credentials.ReplaceAllString(s, "${1}***@") }
