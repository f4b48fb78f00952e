package shim

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
)

// heavyHeaders are NCCL's headers that most host files start with, the larger first.
var heavyHeaders = []string{"comm.h", "core.h"}

// headerToPrecompile returns a heavy header that the source includes before it says anything of its own, or "".
// Reading that header first then changes only the order of includes.
func (s *shim) headerToPrecompile(a args) string {
	if !s.Precompile {
		return ""
	}
	var dirs []string
	for _, word := range a {
		if dir, ok := strings.CutPrefix(word, "-I"); ok {
			dirs = append(dirs, dir)
		}
	}
	reached := map[string]bool{}
	followIncludes(a.source(), dirs, reached)
	for _, header := range heavyHeaders {
		if path := findHeader(header, dirs); path != "" && reached[path] {
			return header
		}
	}
	return ""
}

var (
	comments     = regexp.MustCompile(`(?s)/\*.*?\*/|//[^\n]*`)
	includeGuard = regexp.MustCompile(`^\s*(#\s*pragma\s+once|#\s*ifndef\s+\w+\s*#\s*define\s+\w+[ \t]*\n)`)
	firstInclude = regexp.MustCompile(`^\s*#\s*include\s*(?:"([^"]+)"|<[^>]+>)`)
)

// followIncludes marks the quoted headers that a file includes before anything else, and theirs in turn.
func followIncludes(path string, dirs []string, reached map[string]bool) {
	data, _ := os.ReadFile(path)
	const leading = 8 << 10
	rest := includeGuard.ReplaceAllString(comments.ReplaceAllString(string(data[:min(len(data), leading)]), ""), "")
	for m := firstInclude.FindStringSubmatch(rest); m != nil; m = firstInclude.FindStringSubmatch(rest) {
		rest = rest[len(m[0]):]
		if m[1] == "" {
			continue
		}
		if header := findHeader(m[1], append([]string{filepath.Dir(path)}, dirs...)); header != "" && !reached[header] {
			reached[header] = true
			followIncludes(header, dirs, reached)
		}
	}
}

func findHeader(name string, dirs []string) string {
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); files.Exists(path) {
			return path
		}
	}
	return ""
}

// precompile makes a precompiled header for a's flags, once in a build, and returns the file to -include and its dependency file.
func (s *shim) precompile(header string, a args) (include, depFile string, err error) {
	flags := a.without("-c", a.source(), "-o", a.value("-o"))
	dir := filepath.Join(s.up, "tmp", "pch-"+s.key(append(slices.Clone(flags), header)...).Short())
	include, depFile = dir+"/first.h", dir+"/first.d"
	lock, err := files.WaitLock(context.Background(), dir+"/lock", files.Exclusive, nil)
	if err != nil {
		return "", "", err
	}
	defer lock.Release()
	if files.Exists(include + ".gch") {
		return include, depFile, nil
	}
	if err := os.WriteFile(include, []byte(`#include "`+header+"\"\n"), 0o644); err != nil {
		return "", "", err
	}
	if err := s.runHost(append(flags, "-MD", "-MF", depFile, "-x", "c++-header", "-c", include, "-o", dir+"/partial")); err != nil {
		return "", "", err
	}
	return include, depFile, os.Rename(dir+"/partial", include+".gch")
}
