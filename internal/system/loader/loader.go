// Package loader works out what glibc's dynamic loader would load, without loading anything.
package loader

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/elfx"
)

// Object is a file in a process.
type Object struct {
	*elfx.File
	Reason Reason
	Parent *Object            // the object that first needed it; nil if it was opened directly
	Deps   map[string]*Object // by needed name, less those that failed
	info   fs.FileInfo
}

// Failure is a needed library that cannot be loaded.
type Failure struct {
	Name  string
	By    *Object
	Found Candidate // set if a file was found, but is malformed
	Err   error
}

// Process is a program with the libraries that it has loaded so far.
type Process struct {
	Main     *Object
	Objects  []*Object // in load order
	Failures []Failure // of the program's start

	system      System
	libraryPath []string
	byName      map[string]*Object
	global      []*Object
	known       map[string]*elfx.File
}

// Start models the start of a program under LD_LIBRARY_PATH and LD_PRELOAD of env.
// A program that is not ELF, such as "", counts as one that needs nothing.
func Start(system System, program string, env run.Env) *Process {
	p := &Process{system: system, byName: map[string]*Object{}, known: map[string]*elfx.File{}}
	if value := env.Get("LD_LIBRARY_PATH"); value != "" {
		p.libraryPath = strings.Split(strings.ReplaceAll(value, ";", ":"), ":")
	}
	file, err := elfx.Read(files.Real(program))
	if err != nil {
		file = &elfx.File{Path: program}
	}
	p.Main = &Object{File: file, Reason: Reason{Rule: ByPath}, Deps: map[string]*Object{}}
	p.Objects = []*Object{p.Main}
	preloads := strings.Fields(strings.ReplaceAll(env.Get("LD_PRELOAD"), ":", " "))
	for _, name := range append(preloads, system.Preload...) {
		if o, _ := p.load(name, p.Main, p.Main); o != nil {
			o.Reason = Reason{Rule: ByPreload, Entry: name}
		}
	}
	p.Failures = p.loadNeeded(0)
	p.global = slices.Clone(p.Objects)
	return p
}

// Fork returns a process that starts as p is now, and goes on apart from it.
func (p *Process) Fork() *Process {
	q := *p
	q.Objects, q.global, q.byName = slices.Clone(p.Objects), slices.Clone(p.global), maps.Clone(p.byName)
	return &q
}

// Loaded returns the object that answers to name, or nil.
func (p *Process) Loaded(name string) *Object { return p.byName[name] }

// Scope says who may use the symbols of an opened library.
type Scope bool

// The scopes of dlopen.
const (
	Local  Scope = false
	Global Scope = true
)

// Open models dlopen called by from. Unlike dlopen it goes on after a failure, to report them all.
func (p *Process) Open(name string, from *Object, scope Scope) (*Object, []Failure) {
	first := len(p.Objects)
	o, failure := p.load(name, from, nil)
	if o == nil {
		return nil, []Failure{failure}
	}
	failures := p.loadNeeded(first)
	if scope == Global {
		p.global = appendNew(p.global, o.Closure())
	}
	return o, failures
}

// loadNeeded loads, breadth first, what the objects from that index on need.
func (p *Process) loadNeeded(first int) (failures []Failure) {
	for i := first; i < len(p.Objects); i++ {
		o := p.Objects[i]
		for _, name := range o.Needed {
			if dep, failure := p.load(name, o, o); dep != nil {
				o.Deps[name] = dep
			} else {
				failures = append(failures, failure)
			}
		}
	}
	return failures
}

func (p *Process) load(name string, from, parent *Object) (*Object, Failure) {
	if o := p.byName[name]; o != nil {
		return o, Failure{}
	}
	file, found, err := p.search(name, from)
	if err != nil {
		return nil, Failure{Name: name, By: from, Found: found, Err: err}
	}
	info, err := os.Stat(found.Path)
	if err != nil {
		return nil, Failure{Name: name, By: from, Err: err}
	}
	i := slices.IndexFunc(p.Objects, func(o *Object) bool { return o.info != nil && os.SameFile(o.info, info) })
	if i < 0 {
		i = len(p.Objects)
		p.Objects = append(p.Objects, &Object{File: file, Reason: found.Reason, Parent: parent, Deps: map[string]*Object{}, info: info})
	}
	o := p.Objects[i]
	for _, alias := range []string{name, o.Soname} {
		if alias != "" && !strings.Contains(alias, "$") && p.byName[alias] == nil {
			p.byName[alias] = o
		}
	}
	return o, Failure{}
}

// Closure returns o and all that it needs, breadth first.
func (o *Object) Closure() []*Object {
	closure := []*Object{o}
	for i := 0; i < len(closure); i++ {
		for _, name := range closure[i].Needed {
			if dep := closure[i].Deps[name]; dep != nil && !slices.Contains(closure, dep) {
				closure = append(closure, dep)
			}
		}
	}
	return closure
}

// LookupOrder returns the objects searched, in order, for the symbols of an opened library and of what it needs.
func (p *Process) LookupOrder(opened *Object) []*Object {
	return appendNew(slices.Clone(p.global), opened.Closure())
}

func appendNew(list, more []*Object) []*Object {
	for _, o := range more {
		if !slices.Contains(list, o) {
			list = append(list, o)
		}
	}
	return list
}

// UnmetVersions returns the symbol versions that o demands and its libraries lack. Like the real
// loader, it lets a library with no versions at all pass.
func (o *Object) UnmetVersions() ([]elfx.Need, error) {
	versions, err := elfx.ReadVersions(o.Path)
	if err != nil {
		return nil, err
	}
	var unmet []elfx.Need
	defined := map[*Object][]string{}
	for _, need := range versions.Needed {
		dep := o.Deps[need.Library]
		if dep == nil {
			continue
		}
		if _, known := defined[dep]; !known {
			theirs, err := elfx.ReadVersions(dep.Path)
			if err != nil {
				return nil, err
			}
			defined[dep] = theirs.Defined
		}
		if len(defined[dep]) > 0 && !slices.Contains(defined[dep], need.Version) {
			unmet = append(unmet, need)
		}
	}
	return unmet, nil
}
