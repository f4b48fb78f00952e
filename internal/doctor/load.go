package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
)

// load is what happens when a program starts, or when one package is imported into a fresh interpreter.
type load struct {
	name     string
	process  *loader.Process
	opened   []*loader.Object
	failures []loader.Failure
	library  string // which of a package's libraries it is for, if the package may have several
	variable string // the package's own variable, if that named the NCCL to open
	// again returns what this load would be under other variables.
	again func(run.Env) *load
}

// repeatable runs a load, and makes it able to run again.
func repeatable(environ run.Env, perform func(run.Env) *load) *load {
	l := perform(environ)
	if l != nil {
		l.again = func(other run.Env) *load { return repeatable(other, perform) }
	}
	return l
}

func (l *load) open(name string, from *loader.Object, scope loader.Scope) *loader.Object {
	o, failures := l.process.Open(name, from, scope)
	if l.failures = append(l.failures, failures...); o != nil {
		l.opened = append(l.opened, o)
	}
	return o
}

func (l *load) fork(name string) *load { return &load{name: name, process: l.process.Fork()} }

// nccls returns the copies of NCCL in the process. The first is the one whose symbols are used.
func (l *load) nccls() []*loader.Object {
	return slices.DeleteFunc(slices.Clone(l.process.Objects), func(o *loader.Object) bool { return !pyenv.IsNCCL(o.Path) && !pyenv.IsNCCL(o.Soname) })
}

// nccl returns the copy whose symbols are used, or the one that the package's variable names, or nil.
func (l *load) nccl() *loader.Object {
	switch all := l.nccls(); {
	case len(all) == 0 || slices.ContainsFunc(l.failures, func(f loader.Failure) bool { return pyenv.IsNCCL(f.Name) }):
		return nil
	case l.variable != "":
		return all[len(all)-1]
	default:
		return all[0]
	}
}

// otherFailures returns those that are not about NCCL.
func (l *load) otherFailures() []loader.Failure {
	return slices.DeleteFunc(slices.Clone(l.failures), func(f loader.Failure) bool { return pyenv.IsNCCL(f.Name) })
}

func (l *load) isByName() bool { return l.name == plainDlopen || l.name == otherPrograms }

// searched lists the paths at which the loader looks for NCCL in this load, in order.
func (l *load) searched() (paths []string) {
	name, asker := artifact.Soname, l.process.Main
	if i := slices.IndexFunc(l.failures, func(f loader.Failure) bool { return pyenv.IsNCCL(f.Name) }); i >= 0 {
		name, asker = l.failures[i].Name, l.failures[i].By
	} else if nccl := l.nccl(); nccl != nil && nccl.Parent != nil {
		asker = nccl.Parent
	}
	for _, c := range l.process.Candidates(name, asker) {
		paths = append(paths, c.Path)
	}
	return paths
}

// interpreters are the two processes into which packages are imported.
type interpreters struct{ fresh, withTorch *load }

func (x *exam) startPython(environ run.Env) interpreters {
	return x.interpreters.Get(strings.Join(environ, "\x00"), func() interpreters {
		fresh := &load{process: loader.Start(x.system, x.env.Python, environ)}
		if x.Torch == nil {
			return interpreters{fresh, fresh}
		}
		return interpreters{fresh, x.importTorch(fresh)}
	})
}

// loadAll starts the program, or else imports, each into a fresh interpreter, every package that uses NCCL.
func (x *exam) loadAll(environ run.Env) (loads []*load) {
	switch {
	case x.Program != "":
		return []*load{repeatable(environ, x.startProgram)}
	case x.Prefix != "":
		return []*load{repeatable(environ, x.openPrefixsOwn)}
	case x.Torch != nil:
		loads = append(loads, repeatable(environ, func(environ run.Env) *load { return x.startPython(environ).withTorch }))
	}
	for _, library := range x.libraries {
		if !library.NeedsNCCL() || library.Package == "torch" || x.Torch != nil && hasFile(loads[0].process, library.Path) {
			continue
		}
		loads = append(loads, repeatable(environ, func(environ run.Env) *load { return x.importLibrary(library, x.startPython(environ)) }))
	}
	for _, opener := range pyenv.Openers {
		l := repeatable(environ, func(environ run.Env) *load { return x.loadLate(opener, environ) })
		if l != nil && !slices.ContainsFunc(loads, func(other *load) bool { return other.name == l.name }) {
			loads = append(loads, l)
		}
	}
	return loads
}

func hasFile(p *loader.Process, path string) bool {
	return slices.ContainsFunc(p.Objects, func(o *loader.Object) bool { return sameFile(o.Path, path) })
}

func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

func (x *exam) inSites(pattern string) []string {
	return slices.Clip(x.matches.Get(pattern, func() []string { return x.env.InSites(pattern) }))
}

// importLibrary loads one library of a package.
func (x *exam) importLibrary(library pyenv.Library, python interpreters) *load {
	name := cmp.Or(library.Package, filepath.Base(library.Path))
	first := x.env.OpenedFirst(name)
	open := func(start *load) *load {
		l := start.fork(name)
		if l.library = library.Path; first != "" && len(l.nccls()) == 0 {
			l.open(first, l.process.Main, loader.Local)
		}
		l.open(library.Path, l.process.Main, loader.Local)
		return l
	}
	l := open(python.fresh)
	needsTorch := slices.ContainsFunc(library.File.Needed, func(n string) bool { return strings.HasPrefix(n, "libtorch") || strings.HasPrefix(n, "libc10") })
	if len(l.nccls()) == 0 || needsTorch {
		// Such a library is meant to be imported after something that has loaded NCCL for it.
		return open(python.withTorch)
	}
	return l
}
