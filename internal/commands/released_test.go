package commands

import (
	"encoding"
	"reflect"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
)

// outputs has the type of each command's result.
var outputs = map[string]output{
	"detect": detected{}, "gencode": gencodeOutput{}, "releases": releasesOutput{}, "plan": planOutput{}, "build": buildOutput{},
	"env": envOutput{}, "install": installOutput{}, "rollback": rollbackOutput{}, "status": statusOutput{}, "selftest": selftestOutput{}, "inspect": inspectOutput{},
	"lock": lockOutput{}, "verify": verifyOutput{}, "doctor": doctorOutput{}, "explain": explainOutput{}, "export": exportOutput{},
	"cluster": clusterOutput{}, "list": listOutput{}, "clean": cleanOutput{}, "completion": completionOutput{},
}

func TestOptionsAndJSONKeepAllThatWasReleased(t *testing.T) {
	lines := jsonFields("json error", reflect.TypeFor[failure]())
	for _, c := range table {
		for _, o := range c.options() {
			kind := "value"
			if o.kind == flag {
				kind = "flag"
			}
			lines = append(lines, "option "+c.name+" -"+o.name+" "+kind)
			if !o.noVariable {
				lines = append(lines, "variable "+o.variable())
			}
		}
		lines = append(lines, jsonFields("json "+c.name+" ", reflect.TypeOf(outputs[c.name]))...)
	}
	kit.KeepsAll(t, "testdata/interface-c04e714.txt", lines)
}

// jsonFields lists the path and the kind of each value that a type gives in JSON.
func jsonFields(path string, t reflect.Type) (lines []string) {
	if t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return []string{path + " string"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return jsonFields(path, t.Elem())
	case reflect.Slice:
		return jsonFields(path+"[]", t.Elem())
	case reflect.Map:
		return jsonFields(path+".*", t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case field.Anonymous:
				lines = append(lines, jsonFields(path, field.Type)...)
			case field.IsExported() && name != "-":
				lines = append(lines, jsonFields(path+"."+name, field.Type)...)
				if options == "" {
					lines = append(lines, path+"."+name+" is always there")
				}
			}
		}
		return lines
	}
	return []string{path + " " + t.Kind().String()}
}
