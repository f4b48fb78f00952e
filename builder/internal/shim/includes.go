package shim

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"ncclbuild/internal/base/files"
)

// SharedIncludes starts the name of a header that many sources include before anything else. It has an include guard.
const SharedIncludes = "shared-includes-"

var includesShared = regexp.MustCompile(`^#include "(` + SharedIncludes + `\w+\.h)"\n`)

// preprocess runs one of nvcc's preprocessing steps, and returns the dependency files. A header of shared includes is
// preprocessed once in a build. Each source then needs only that header's macros, and its text goes after the header's.
func (s *shim) preprocess(a args, depFile string) ([]string, error) {
	source, output := a.source(), a.value("-o")
	text, _ := os.ReadFile(source)
	m := includesShared.FindSubmatch(text)
	if !s.ShareIncludes || m == nil {
		return []string{depFile}, s.runHost(append(a, "-MD", "-MF", depFile))
	}
	flags := a.without(source, "-o", output)
	shared, err := s.preprocessOnce(flags, filepath.Join(filepath.Dir(source), string(m[1])))
	if err != nil {
		return nil, err
	}
	// The macros include the compiler's own, and -w keeps it from objecting to that.
	rest := slices.Concat(flags.withoutRuntimeHeader(), args{"-w", "-P", "-imacros", shared + "/macros.h", source, "-o", output, "-MD", "-MF", depFile})
	if err := s.runHost(rest); err != nil {
		return nil, err
	}
	head, err := os.ReadFile(shared + "/text.ii")
	if err != nil {
		return nil, err
	}
	body, err := os.ReadFile(output)
	if err != nil {
		return nil, err
	}
	return []string{depFile, shared + "/header.d"}, os.WriteFile(output, append(head, body...), 0o644)
}

// preprocessOnce returns a folder with a header's text, its macros and its dependencies.
func (s *shim) preprocessOnce(flags args, header string) (string, error) {
	flags = append(slices.Clone(flags), header)
	dir := filepath.Join(s.up, "tmp", "includes-"+s.key(flags...).Short())
	lock, err := files.WaitLock(context.Background(), dir+"/lock", files.Exclusive, nil)
	if err != nil {
		return "", err
	}
	defer lock.Release()
	if files.Exists(dir + "/macros.h") {
		return dir, nil
	}
	if err := s.runHost(slices.Concat(flags, args{"-o", dir + "/text.ii", "-MD", "-MF", dir + "/header.d"})); err != nil {
		return "", err
	}
	if err := s.runHost(slices.Concat(flags, args{"-dM", "-o", dir + "/partial"})); err != nil {
		return "", err
	}
	return dir, os.Rename(dir+"/partial", dir+"/macros.h")
}

// withoutRuntimeHeader leaves out the header that nvcc puts before every source.
func (a args) withoutRuntimeHeader() args {
	if i := slices.Index(a, "cuda_runtime.h"); i > 0 && a[i-1] == "-include" {
		return slices.Delete(slices.Clone(a), i-1, i+1)
	}
	return a
}
