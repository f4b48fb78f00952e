package makeopt

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// makefiles are those that `make src.build` reads, in either layout.
var makefiles = []string{"Makefile", "makefiles/*.mk", "src/Makefile", "src/device/Makefile", "src/collectives/device/Makefile"}

var (
	withDefault = regexp.MustCompile(`(?m)^\s*([A-Z]\w*)\s*\?=`)
	tested      = regexp.MustCompile(`(?m)^\s*(?:else\s+)?if(?:n?eq\s*\(\s*\$[({]|n?def\s+)([A-Z]\w*)`)
	assigned    = regexp.MustCompile(`(?m)^([A-Z]\w*)\s*[:+]?=`)
)

// offered returns the options of the source in a folder: the variables that have a default, and those that are tested
// but never set.
func offered(dir string) []string {
	var all []byte
	for _, pattern := range makefiles {
		for _, path := range files.Glob(dir, pattern) {
			data, _ := files.Read(path)
			all = append(append(all, data...), '\n')
		}
	}
	names := map[string]bool{}
	for _, m := range tested.FindAllSubmatch(all, -1) {
		names[string(m[1])] = true
	}
	for _, m := range assigned.FindAllSubmatch(all, -1) {
		delete(names, string(m[1]))
	}
	for _, m := range withDefault.FindAllSubmatch(all, -1) {
		names[string(m[1])] = true
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool {
		_, err := parseOne(name + "=1")
		return err != nil
	})
}

// Check refuses an option that the makefiles in a folder do not have, since make would take it without a word.
func Check(list []spec.MakeOption, dir string) error {
	names := offered(dir)
	for _, o := range list {
		switch {
		case slices.Contains(names, o.Name):
		case len(names) == 0:
			return fault.Usage("this source's makefiles have no options, so -make cannot set %s", o.Name).Fix("leave out -make")
		default:
			return fault.Usage("this source's makefiles have no option %s", o.Name).Fix("choose among %s", strings.Join(names, ", "))
		}
	}
	return nil
}
