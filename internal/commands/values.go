package commands

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// kind says how the text of an option is read. Typed text is cleaned here, and nowhere further in.
type kind int

const (
	flag        kind = iota // true or false
	phrase                  // text for one of the Go API's parsers, which clean what any caller gives them
	word                    // a name, less the quotes around it and with plain dashes and spaces
	keyword                 // a word in any letter case
	commandLine             // words for another program, with plain quotes and dashes
	location                // a path or a URL, in which every character counts
	tool                    // the path of a program or a folder, or else a name or a version
	fileList                // paths with separators between them; the option may be repeated
)

// values holds the options of one command. A flag that is on has the value "true", and one that is off has none.
type values map[*option][]string

func (v values) text(o *option) string { return cmp.Or(v[o]...) }

func (v values) has(o *option) bool { return v.text(o) != "" }

// parseArguments reads -name=value, -name value and the same with two dashes. After an error it reads on, so that
// -json is seen.
func (c command) parseArguments(args []string) (given values, err error) {
	given = values{}
	for len(args) > 0 {
		o, value, used, problem := c.parseArgument(args)
		args = args[used:]
		switch {
		case problem != nil && err == nil:
			err = fault.Usage("%w", problem).Fix("see `ncclbuild %s --help`", c.name)
		case problem != nil:
		case o.kind == fileList:
			given[o] = append(given[o], value)
		default:
			given[o] = []string{value}
		}
	}
	return given, err
}

// parseArgument reads the first option of a command line, and says how many words it takes up.
func (c command) parseArgument(args []string) (o *option, value string, used int, err error) {
	typed, value, hasValue := strings.Cut(args[0], "=")
	typed = text.Plain(typed)
	name := strings.ReplaceAll(strings.ToLower(typed), "-", "")
	if !strings.HasPrefix(typed, "-") || name == "" {
		return nil, "", 1, fmt.Errorf("%s takes options only, and %q is not one", c.name, run.Redact(args[0]))
	}
	own := c.options()
	i := slices.IndexFunc(own, func(o *option) bool { return o.name == name })
	switch {
	case i < 0:
		return nil, "", 1, fmt.Errorf("%s has no option %s", c.name, typed)
	case hasValue:
		return own[i], value, 1, nil
	case own[i].kind == flag:
		return own[i], "true", 1, nil
	case len(args) == 1:
		return nil, "", 1, fmt.Errorf("%s needs a value", typed)
	}
	return own[i], args[1], 2, nil
}

// settle adds the options that variables set, and cleans every value. After an error it goes on, so that -json is seen.
func (c command) settle(given values, env run.Env) (v values, err error) {
	v = values{}
	for _, o := range c.options() {
		typed, from := given[o], "-"+o.name
		if typed == nil && !o.noVariable {
			typed, from = []string{env.Get(o.variable())}, o.variable()
		}
		for _, value := range typed {
			cleaned, problem := o.kind.clean(value, env)
			if problem != nil && err == nil {
				err = fmt.Errorf("%s %w", from, problem)
			}
			v[o] = append(v[o], cleaned...)
		}
	}
	return v, err
}

func (k kind) clean(typed string, env run.Env) ([]string, error) {
	value := strings.TrimSpace(strings.TrimPrefix(typed, "\ufeff"))
	if value == "" {
		return nil, nil
	}
	switch k {
	case flag:
		return cleanFlag(value)
	case word:
		value = text.Value(value)
	case keyword:
		value = strings.ToLower(text.Value(value))
	case commandLine:
		value = text.Plain(value)
	case location, tool:
		value = expandHome(value, env)
	case fileList:
		return splitFiles(value, env), nil
	}
	return []string{value}, nil
}

func cleanFlag(value string) ([]string, error) {
	switch state, _ := builder.ParseSwitch(value); state {
	case builder.On:
		return []string{"true"}, nil
	case builder.Off:
		return nil, nil
	}
	return nil, fault.Usage("is %q, which is neither true nor false", value).Fix("use true or false")
}

// expandHome does what a shell does not do for the ~ in -python=~/env.
func expandHome(path string, env run.Env) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(env.Get("HOME"), rest)
	}
	return path
}

// splitFiles takes a value for one path if there is such a file, and otherwise for a list.
func splitFiles(value string, env run.Env) (paths []string) {
	if whole := expandHome(value, env); files.Exists(whole) {
		return []string{whole}
	}
	isSeparator := func(c rune) bool { return strings.ContainsRune(",;:\n", c) }
	for path := range strings.FieldsFuncSeq(value, isSeparator) {
		paths = append(paths, expandHome(strings.TrimSpace(path), env))
	}
	return paths
}
