package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
)

// Rule is one of the ways in which the loader comes to a file.
type Rule string

// The rules, those for a bare name in the order in which they apply.
const (
	ByPath        Rule = "its path"
	ByPreload     Rule = "LD_PRELOAD"
	ByRPath       Rule = "DT_RPATH"
	ByLibraryPath Rule = "LD_LIBRARY_PATH"
	ByRunPath     Rule = "DT_RUNPATH"
	ByCache       Rule = "ld.so.cache"
	ByDefault     Rule = "the system's default folders"
)

// Reason says why the loader looks at a file.
type Reason struct {
	Rule  Rule
	Entry string // the entry of the search path or variable, as written
	Owner string // for DT_RPATH and DT_RUNPATH, the file that holds it
}

func (r Reason) String() string {
	switch {
	case r.Owner != "":
		return string(r.Rule) + " of " + filepath.Base(r.Owner)
	case r.Rule == ByLibraryPath:
		return string(r.Rule) + " entry " + r.Entry
	}
	return string(r.Rule)
}

// Candidate is a path that the loader would try.
type Candidate struct {
	Path   string
	Reason Reason
}

// Candidates lists, in order, the paths tried when from asks for name. They need not exist.
func (p *Process) Candidates(name string, from *Object) []Candidate {
	if strings.Contains(name, "/") {
		return []Candidate{{p.expand(name, from), Reason{Rule: ByPath}}}
	}
	var list []Candidate
	add := func(rule Rule, entries []string, owner *Object) {
		for _, entry := range entries {
			reason := Reason{Rule: rule, Entry: entry}
			if rule == ByRPath || rule == ByRunPath {
				reason.Owner = owner.Path
			}
			// An empty entry means the working folder. Paths are not cleaned, as ".." may follow a link.
			dir := "./"
			if entry != "" {
				dir = strings.TrimRight(p.expand(entry, owner), "/") + "/"
			}
			for _, sub := range p.system.Subdirs {
				list = append(list, Candidate{dir + sub + "/" + name, reason})
			}
			list = append(list, Candidate{dir + name, reason})
		}
	}
	if !from.HasRunPath {
		sawMain := false
		for o := from; o != nil; o = o.Parent {
			add(ByRPath, o.RPath, o)
			sawMain = sawMain || o == p.Main
		}
		if !sawMain {
			add(ByRPath, p.Main.RPath, p.Main)
		}
	}
	add(ByLibraryPath, p.libraryPath, p.Main)
	add(ByRunPath, from.RunPath, from)
	if path, listed := p.system.Cache[name]; listed {
		inDefault := slices.ContainsFunc(p.system.Defaults, func(dir string) bool { return files.Within(path, dir) })
		if !from.NoDefault || !inDefault {
			list = append(list, Candidate{path, Reason{Rule: ByCache}})
		}
	}
	if !from.NoDefault {
		add(ByDefault, p.system.Defaults, p.Main)
	}
	// The loader answers to its own name, also in a small image that has it in none of those folders.
	if name == filepath.Base(Program()) {
		list = append(list, Candidate{Program(), Reason{Rule: ByPath}})
	}
	return list
}

var token = regexp.MustCompile(`\$(ORIGIN\b|LIB\b|PLATFORM\b|\{(ORIGIN|LIB|PLATFORM)\})`)

func (p *Process) expand(entry string, owner *Object) string {
	return token.ReplaceAllStringFunc(entry, func(t string) string {
		switch strings.Trim(t, "${}") {
		case "ORIGIN":
			return owner.Path[:max(strings.LastIndexByte(owner.Path, '/'), 0)]
		case "LIB":
			return strings.TrimPrefix(strings.TrimPrefix(p.system.Defaults[0], "/usr"), "/")
		}
		return cpu.Own.GNU()
	})
}

// ErrNotFound means that no candidate exists.
var ErrNotFound = errors.New("not found")

// ErrPageSize means that a file's segments cannot be mapped with the kernel's pages, which on Arm servers may have 64 KB.
var ErrPageSize = errors.New("linked for smaller memory pages")

// search returns the first candidate that exists. As in the real loader, a file for another processor
// is passed over, while a malformed one ends the search.
func (p *Process) search(name string, from *Object) (*elfx.File, Candidate, error) {
	for _, c := range p.Candidates(name, from) {
		file, err := p.read(c.Path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
			errors.Is(err, syscall.ENOTDIR) || errors.Is(err, elfx.ErrForeign) {
			continue
		}
		if err == nil && file.LargestPage < p.system.PageSize {
			return nil, c, fmt.Errorf("%s: %w: it needs pages of %d KB, and the kernel's have %d KB", c.Path, ErrPageSize, file.LargestPage>>10, p.system.PageSize>>10)
		}
		return file, c, err
	}
	return nil, Candidate{}, ErrNotFound
}

func (p *Process) read(path string) (*elfx.File, error) {
	if file, known := p.known[path]; known {
		return file, nil
	}
	file, err := elfx.Read(path)
	if err == nil {
		p.known[path] = file
	}
	return file, err
}
