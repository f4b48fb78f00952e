package pyenv

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
)

// Library is a shared library in an environment.
type Library struct {
	Path    string
	Package string     // the top-level folder of site-packages, or "" for the prefix's lib
	File    *elfx.File // nil if Err is set
	Err     error
}

// NeedsNCCL reports whether the loader must find an NCCL for the library, which may count on torch's.
func (l Library) NeedsNCCL() bool {
	if l.File == nil {
		return false
	}
	if slices.ContainsFunc(l.File.Needed, IsNCCL) {
		return true
	}
	if !slices.ContainsFunc(l.File.Needed, func(name string) bool { return strings.HasPrefix(name, "libtorch") }) {
		return false
	}
	symbols, _ := elfx.Imports(l.Path, "nccl")
	return len(symbols) > 0
}

var (
	libraryName = regexp.MustCompile(`\.so(\.\d+)*$`)
	ncclName    = regexp.MustCompile(`^libnccl(-[0-9a-f]+)?\.so(\.\d+)*$`)
)

// IsLibraryName reports whether a file is named as a shared library is.
func IsLibraryName(name string) bool {
	return strings.Contains(name, ".so") && libraryName.MatchString(name)
}

// IsNCCL reports whether a file name is one of NCCL's own, and not that of a plugin.
func IsNCCL(name string) bool { return ncclName.MatchString(filepath.Base(name)) }

// Libraries lists the shared libraries of site-packages, and of a conda prefix's lib, each once.
func (e *Env) Libraries() (list []Library) {
	seen := map[string]bool{}
	var walk func(dir, pkg string, depth int)
	walk = func(dir, pkg string, depth int) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name := entry.Name()
			path, isLink := dir+"/"+name, entry.Type()&os.ModeSymlink != 0
			if IsLibraryName(name) && !entry.IsDir() {
				if resolved := files.Real(path); !seen[resolved] {
					seen[resolved] = true
					file, err := elfx.Read(path)
					if !errors.Is(err, elfx.ErrForeign) {
						list = append(list, Library{path, pkg, file, err})
					}
				}
			} else if depth > 0 && !skipped(name) && (entry.IsDir() || isLink && !strings.Contains(name, ".") && files.IsDir(path) && !seen[files.Real(path)]) {
				if isLink {
					seen[files.Real(path)] = true
				}
				top := pkg
				if top == "" {
					top = name
				}
				walk(path, top, depth-1)
			}
		}
	}
	const maxDepth = 8
	for _, site := range e.Sites {
		walk(site, "", maxDepth)
	}
	if e.Conda {
		walk(filepath.Join(e.Prefix, "lib"), "", 0)
	}
	return list
}

// skipped names folders that are large, and hold no library that Python loads.
func skipped(name string) bool {
	return name[0] == '.' || name == "__pycache__" || name == "include" || name == "stubs" || strings.HasSuffix(name, ".dist-info")
}

// FileThatNames returns the first Python source that has the name of one of NCCL's files in it, or "". It leaves out torch, which
// works without any of them but the library.
func (e *Env) FileThatNames(name string) (found string) {
	isLeftOut := func(rel string) bool { return rel == "torch" || skipped(filepath.Base(rel)) }
	for _, site := range e.Sites {
		_ = files.Walk(site, isLeftOut, func(rel string, _ fs.DirEntry) error {
			if found == "" && filepath.Ext(rel) == ".py" {
				if source, _ := files.Read(filepath.Join(site, rel)); bytes.Contains(source, []byte(name)) {
					found = filepath.Join(site, rel)
				}
			}
			return nil
		})
	}
	return found
}

// Consumer is a library that needs NCCL.
type Consumer struct {
	Library
	Symbols []string // NCCL's, that it cannot load without
}

// Consumers picks the libraries that need NCCL out of a list.
func Consumers(libraries []Library) (consumers []Consumer) {
	for _, l := range libraries {
		if l.NeedsNCCL() {
			symbols, _ := elfx.Imports(l.Path, "nccl")
			consumers = append(consumers, Consumer{l, symbols})
		}
	}
	return consumers
}
