package quick

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"ncclbuild/internal/dev/kit"
)

func TestTheGoAPIKeepsAllThatWasReleased(t *testing.T) {
	kit.Check(t, kit.DependOnModule())
	config := &packages.Config{Mode: packages.NeedName | packages.NeedTypes}
	loaded := kit.Must(packages.Load(config, "ncclbuild/builder", "ncclbuild/gencode", "ncclbuild/recipes", "ncclbuild/toolchain"))(t)
	var list apiList
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				list.objects = append(list.objects, object)
			}
		}
	}
	for _, object := range list.objects {
		list.addObject(object)
	}
	kit.KeepsAll(t, "testdata/api-c04e714.list", list.lines)
}

// apiList describes an API in lines that each state one thing on which a caller can rely.
type apiList struct {
	objects []types.Object
	lines   []string
	seen    []*types.Named
}

func (l *apiList) add(format string, args ...any) {
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func (l *apiList) addObject(object types.Object) {
	name := object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		l.add("const %s %s = %s", name, l.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", name, l.spell(object.Type()))
	case *types.Func:
		l.add("func %s%s", name, l.spell(object.Type()))
	case *types.TypeName:
		l.addType(name, object.Type())
	}
}

func (l *apiList) addType(name string, t types.Type) {
	l.add("type %s %s", name, l.spell(t.Underlying()))
	if types.Comparable(t) {
		l.add("type %s is comparable", name)
	}
	if fields, isStruct := t.Underlying().(*types.Struct); isStruct {
		for field := range fields.Fields() {
			if field.Exported() {
				l.add("field %s.%s %s", name, field.Name(), l.spell(field.Type()))
			}
		}
	}
	for receiver, t := range map[string]types.Type{name: t, "*" + name: types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() && !takesInternalStruct(method.Type().(*types.Signature)) {
				l.add("method (%s) %s%s", receiver, method.Obj().Name(), l.spell(method.Type()))
			}
		}
	}
}

// takesInternalStruct reports whether a method has a parameter that no other module can write.
func takesInternalStruct(signature *types.Signature) bool {
	for parameter := range signature.Params().Variables() {
		named, isNamed := parameter.Type().(*types.Named)
		_, isStruct := parameter.Type().Underlying().(*types.Struct)
		if isNamed && isStruct && isInternal(named) && named.Obj().Name() != "Version" {
			return true
		}
	}
	return false
}

func isInternal(t *types.Named) bool {
	return t.Obj().Pkg() != nil && strings.Contains(t.Obj().Pkg().Path(), "/internal/")
}

// spell writes a type without its package and without the names of parameters, since both may change.
func (l *apiList) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return l.spellNamed(t)
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Struct:
		return "struct"
	case *types.Signature:
		return fmt.Sprintf("(%s) (%s)", l.spellAll(t.Params(), t.Variadic()), l.spellAll(t.Results(), false))
	}
	return t.String()
}

func (l *apiList) spellAll(tuple *types.Tuple, variadic bool) string {
	var words []string
	for v := range tuple.Variables() {
		words = append(words, l.spell(v.Type()))
	}
	if variadic {
		words = append(words, "...")
	}
	return strings.Join(words, ", ")
}

// spellNamed writes a renamed type under its earlier name, which lives on as an alias. An internal type that has no
// exported name is listed here, as callers can still use its fields and methods.
func (l *apiList) spellNamed(t *types.Named) string {
	for _, object := range l.objects {
		if alias, isAlias := object.Type().(*types.Alias); isAlias && alias.Obj() == object && types.Unalias(alias) == t {
			if object.Pkg() == t.Obj().Pkg() {
				return object.Name()
			}
		}
	}
	if isInternal(t) && !slices.Contains(l.seen, t) {
		l.seen = append(l.seen, t)
		l.addType("internal."+t.Obj().Name(), t)
	}
	return t.Obj().Name()
}
