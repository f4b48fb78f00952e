package commands

import (
	"encoding"
	"reflect"
	"strings"
	"testing"

	"ncclbuild/internal/cli"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/env"
)

// outputs has the type of each command's result.
var outputs = map[string]cli.Output{
	"detect": detectOutput{}, "gencode": gencodeOutput{}, "releases": releasesOutput{}, "plan": planOutput{}, "build": buildOutput{},
	"env": env.Settings{}, "install": installOutput{}, "rollback": rollbackOutput{}, "status": statusOutput{}, "selftest": selftestOutput{}, "inspect": inspectOutput{},
	"lock": lockOutput{}, "verify": verifyOutput{}, "doctor": doctorOutput{}, "explain": explainOutput{}, "export": exportOutput{},
	"cluster": clusterOutput{}, "list": listOutput{}, "clean": cleanOutput{}, "completion": completionOutput{},
}

func TestOptionsAndJSONKeepAllThatWasReleased(t *testing.T) {
	lines := jsonFields("json error", reflect.TypeFor[cli.Failure]())
	for _, c := range Program().Commands {
		for _, o := range c.Options() {
			kind := "value"
			if o.Kind == cli.Flag {
				kind = "flag"
			}
			lines = append(lines, "option "+c.Name+" -"+o.Name+" "+kind)
			for _, name := range o.VariablesIn(c.Name) {
				lines = append(lines, "variable "+c.Name+" -"+o.Name+" "+name)
			}
		}
		if o := c.PlainOption(); o != nil {
			lines = append(lines, "argument "+c.Name+" -"+o.Name)
		}
		lines = append(lines, jsonFields("json "+c.Name+" ", reflect.TypeOf(outputs[c.Name]))...)
	}
	for _, v := range otherVariables {
		lines = append(lines, "variable "+v.Name)
	}
	kit.KeepsAll(t, "testdata/interface-f08fa12.txt", lines)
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
