package shim

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
)

// compileFunc makes an object, with its temporary files in dir, and returns the dependency files that it wrote.
type compileFunc func(dir string) (depFiles []string, err error)

// object makes the output of a command line, or takes it from the cache.
func (s *shim) object(tool string, a args, compile compileFunc) error {
	start, output := time.Now(), a.value("-o")
	key := s.key(append([]string{tool}, a...)...)
	for _, from := range []string{s.Cache, s.FromStore} {
		if e, found := s.restore(from, key, output); found {
			return s.report(output, start, Event{Reused: true, FromStore: from != s.Cache, Object: ObjectID{key, e.name()}}, e)
		}
	}
	dir, err := s.tempFor(output)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	depFiles, err := compile(dir)
	if err != nil {
		return err
	}
	e, err := s.classify(depFiles)
	if err == nil {
		e, err = s.save(key, e, output)
	}
	if err != nil {
		_ = os.Remove(output)
		return err
	}
	return s.report(output, start, Event{Object: ObjectID{key, e.name()}}, e)
}

// tempFor makes a folder whose relative path depends on the output alone. nvcc's tools write such paths into objects.
func (s *shim) tempFor(output string) (string, error) {
	dir := filepath.Join(s.up, "tmp", s.identity(output))
	return dir, os.MkdirAll(dir, 0o755)
}

// identity names an object by its place in the workspace. Its source would not do: old releases compile one source many times.
func (s *shim) identity(output string) string {
	return string(files.HashWords(s.relative(s.cwd), output))[:16]
}

// classify sorts the files that a compile read. Those that the key covers need no record, and a header
// of another CUDA is an error.
func (s *shim) classify(depFiles []string) (entry, error) {
	list, err := os.ReadFile(filepath.Join(s.root, headersFile))
	if err != nil {
		return entry{}, err
	}
	seen := map[string]bool{}
	for path := range strings.SplitSeq(string(list), "\n") {
		seen[path] = true
	}
	var e entry
	for _, depFile := range depFiles {
		rule, err := os.ReadFile(depFile)
		if err != nil {
			return entry{}, err
		}
		for _, path := range parseDependencies(string(rule)) {
			if !filepath.IsAbs(path) {
				path = s.cwd + "/" + path // not cleaned: ".." may follow a link
			}
			resolved := files.Real(path)
			if seen[resolved] || files.Within(resolved, s.root+"/tmp") {
				continue
			}
			seen[resolved] = true
			in := Input{Path: s.relative(resolved), SHA256: s.hash(resolved)}
			if !files.Within(resolved, s.root) {
				if isForeignCUDA(resolved) {
					return entry{}, fmt.Errorf("%s belongs to another CUDA toolkit, and the chosen one lacks that header", resolved)
				}
				e.Flaw = "it includes " + resolved + artifact.NotCovered
				if !files.Within(path, s.root) {
					in.Path = path // a link on the way may come to lead to another file
				}
			}
			e.Inputs = append(e.Inputs, in)
		}
	}
	slices.SortFunc(e.Inputs, func(a, b Input) int { return strings.Compare(a.Path, b.Path) })
	return e, nil
}

// isForeignCUDA reports whether a header that the key does not cover lies among a toolkit's.
func isForeignCUDA(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if spec.IsCUDAHeader(filepath.Base(path)) && files.Exists(filepath.Join(filepath.Dir(path), "cuda_runtime_api.h")) {
			return true
		}
	}
	return false
}

var unescapeRule = strings.NewReplacer("\\\n", " ", `\ `, "\x00", `\#`, "#", "$$", "$")

// parseDependencies returns the prerequisites of the rule that a compiler writes for -MD.
func parseDependencies(rule string) []string {
	_, rule, _ = strings.Cut(unescapeRule.Replace(rule), ": ")
	paths := strings.Fields(rule)
	for i, path := range paths {
		paths[i] = strings.ReplaceAll(path, "\x00", " ")
	}
	return paths
}
