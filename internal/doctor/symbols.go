package doctor

import (
	"bytes"
	"slices"

	"ncclbuild/internal/library"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
)

// torchNCCL starts the names of torch's own wrappers around NCCL.
const torchNCCL = "_ZN5torch4cuda4nccl"

// watched are the prefixes of the symbols that are checked: NCCL's, CUDA's, and torch's that look like NCCL's.
var watched = [][]byte{[]byte("nccl"), []byte("pnccl"), []byte("cu"), []byte("nv"), []byte("__cu"), []byte("__nv"), []byte(torchNCCL)}

// want is a symbol that a library cannot load without.
type want struct{ name, version, library string }

// symbolTable holds a library's watched symbols.
type symbolTable struct {
	defined map[string][]string // the versions of each
	wanted  []want
	damage  error
}

func (x *exam) symbolsOf(path string) *symbolTable {
	if table := x.symbols[path]; table != nil {
		return table
	}
	table := &symbolTable{defined: map[string][]string{}}
	x.symbols[path] = table
	table.damage = elfx.EachSymbol(path, func(s elfx.Symbol) {
		switch {
		case !slices.ContainsFunc(watched, func(prefix []byte) bool { return bytes.HasPrefix(s.Name, prefix) }):
		case s.Defined:
			table.defined[string(s.Name)] = append(table.defined[string(s.Name)], s.Version)
		case !s.Weak:
			table.wanted = append(table.wanted, want{string(s.Name), s.Version, s.Library})
		}
	})
	return table
}

func (t *symbolTable) serves(w want) bool {
	versions := t.defined[w.name]
	return len(versions) > 0 && (w.version == "" || slices.Contains(versions, w.version) || slices.Contains(versions, ""))
}

// unresolved is a library with the symbols that nothing in its process supplies.
type unresolved struct {
	by    *loader.Object
	wants []want
}

// unresolvedIn binds the watched symbols of all that a load brought in.
func (x *exam) unresolvedIn(l *load) (list []unresolved) {
	var seen []*loader.Object
	for _, opened := range l.opened {
		order := l.process.LookupOrder(opened)
		for _, o := range opened.Closure() {
			if slices.Contains(seen, o) || len(o.Deps) < len(o.Needed) {
				continue // a library that is missing is told of as such
			}
			seen = append(seen, o)
			missing := slices.DeleteFunc(slices.Clone(x.symbolsOf(o.Path).wanted), func(w want) bool {
				return slices.ContainsFunc(order, func(p *loader.Object) bool { return x.symbolsOf(p.Path).serves(w) })
			})
			if len(missing) > 0 {
				list = append(list, unresolved{o, missing})
			}
		}
	}
	return list
}

// wantedOfNCCL returns the functions that a load needs of its NCCL, each with a library that needs it. A package may have
// functions of its own whose names start like NCCL's.
func (x *exam) wantedOfNCCL(l *load) map[string]string {
	neededBy := map[string]string{}
	if l.variable != "" {
		return neededBy // the package looks each function up in the file that its variable names
	}
	for _, o := range slices.Backward(l.process.Objects) {
		for _, w := range x.symbolsOf(o.Path).wanted {
			suppliesIt := func(other *loader.Object) bool { return !pyenv.IsNCCL(other.Path) && x.symbolsOf(other.Path).serves(w) }
			if !library.IsFunction(w.name) || slices.ContainsFunc(l.process.Objects, suppliesIt) {
				continue
			}
			if _, isPublic := x.machine.Catalog.FirstWith(w.name); isPublic || len(o.Deps) == len(o.Needed) {
				neededBy[w.name] = tidy(o.Path)
			}
		}
	}
	return neededBy
}
