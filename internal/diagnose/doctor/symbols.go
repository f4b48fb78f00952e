package doctor

import (
	"bytes"
	"slices"
	"strings"

	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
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

func isNCCLs(symbol string) bool { return strings.HasPrefix(strings.TrimPrefix(symbol, "p"), "nccl") }

// lackingNCCL lists the functions of NCCL's that a load needs and does not get.
func (x *exam) lackingNCCL(l *load) (symbols []string) {
	for _, u := range x.unresolvedIn(l) {
		for _, w := range u.wants {
			if isNCCLs(w.name) {
				symbols = append(symbols, w.name)
			}
		}
	}
	return symbols
}

// wantedOfNCCL lists the public functions of NCCL's that a load needs.
func (x *exam) wantedOfNCCL(l *load) (symbols []string) {
	for _, o := range l.process.Objects {
		for _, w := range x.symbolsOf(o.Path).wanted {
			if _, isPublic := x.machine.Catalog.FirstWith(w.name); isPublic {
				symbols = append(symbols, w.name)
			}
		}
	}
	return symbols
}
