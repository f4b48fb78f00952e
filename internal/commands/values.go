package commands

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// values holds the options of one command. A flag that is on has the value "true", and one that is off has none.
type values map[*option][]string

func (v values) text(o *option) string { return cmp.Or(v[o]...) }

func (v values) has(o *option) bool { return v.text(o) != "" }

// parseArguments reads -name=value, -name value and the same with two dashes.
func (c command) parseArguments(args []string, through frontEnd) (values, error) {
	given := values{}
	for len(args) > 0 {
		o, value, used, err := c.parseArgument(args, through)
		if err != nil {
			return given, err
		}
		given[o], args = append(given[o], value), args[used:]
	}
	return given, nil
}

// wantsJSON reports whether a command line or the variable asks for JSON. It answers even for a line that is wrong.
func wantsJSON(args []string) bool {
	value := os.Getenv(optJSON.variable())
	for _, word := range args {
		if _, given, hasValue := strings.Cut(word, "="); isJSONOption(word) && hasValue {
			value = given
		} else if isJSONOption(word) {
			value = "true"
		}
	}
	on, _ := optJSON.clean(value, nil)
	return len(on) > 0
}

// optionName returns the name of the option that a word gives, or "" if the word is no option.
func optionName(word string) string {
	typed, _, _ := strings.Cut(text.Plain(word), "=")
	if !strings.HasPrefix(typed, "-") {
		return ""
	}
	return strings.ReplaceAll(strings.ToLower(typed), "-", "")
}

// option returns the command's option of that name, or nil.
func (c command) option(name string) *option {
	for _, o := range c.options() {
		if o.name == name {
			return o
		}
	}
	return nil
}

// parseArgument reads the first option of a command line, and says how many words it takes up.
func (c command) parseArgument(args []string, through frontEnd) (o *option, value string, used int, err error) {
	typed, value, hasValue := strings.Cut(args[0], "=")
	typed = text.Plain(typed)
	if optionName(typed) == "" {
		if o = c.plainOption(); o == nil {
			return nil, "", 1, c.strayArgument(args[0], through)
		}
		return o, args[0], 1, nil
	}
	switch o = c.option(optionName(typed)); {
	case o == nil:
		return nil, "", 1, c.unknownOption(typed, through)
	case hasValue:
		return o, value, 1, nil
	case o.kind == flag:
		return o, "true", 1, nil
	case len(args) == 1:
		return nil, "", 1, fault.Usage("%s needs a value", typed).Fix("write %s; %s", o.argumentFor(o.argument), c.seeHelp(through))
	case c.isNextOption(o, args[1]):
		return nil, "", 1, fault.Usage("%s needs a value, but the option %s comes next", typed, args[1]).
			Fix("write %s. If %s really is the value, write %s", o.argumentFor(o.argument), args[1], o.argumentFor(args[1]))
	}
	return o, args[1], 2, nil
}

var optionForm = regexp.MustCompile(`^--?[A-Za-z][A-Za-z-]*(=|$)`)

// isNextOption reports whether the word after an option is another option, and not the first one's value.
func (c command) isNextOption(o *option, word string) bool {
	word = text.Plain(word)
	next := c.option(optionName(word))
	switch o.kind {
	case commandLine: // srun has --nodes and --partition too
		return next != nil && (next.kind == flag || !strings.HasPrefix(word, "--"))
	case phrase: // -arch takes -gencode flags, and nvcc's own -arch
		return next != nil && next != o
	}
	return optionForm.MatchString(word)
}

// settle adds the options that variables set, and cleans every value. It returns the first error.
func (c command) settle(given values, env run.Env) (v values, err error) {
	v = values{}
	for _, o := range c.options() {
		typed, from := given[o], "-"+o.name
		if typed == nil && !o.noVariable {
			typed, from = []string{env.Get(o.variable())}, o.variable()
		}
		for _, value := range typed {
			cleaned, problem := o.clean(value, env)
			if o.neverEmpty && given[o] != nil && problem == nil && cmp.Or(cleaned...) == "" {
				problem = fault.Usage("has no value").Fix("give it one, or leave it out")
			}
			if o.kind == fileList {
				cleaned = append(v[o], cleaned...)
			}
			v[o] = cleaned
			if problem != nil && err == nil {
				err = fmt.Errorf("%s %w", from, problem)
			}
		}
	}
	return v, err
}

// warnOfRepeats names each option that a command line gives different values, of which only the last counts.
func (c command) warnOfRepeats(given values, notes io.Writer) {
	for _, o := range c.options() {
		if typed := slices.Compact(slices.Clone(given[o])); len(typed) > 1 && o.kind != fileList {
			fmt.Fprintf(notes, "warning: -%s is given more than once, so only its last value, %q, is used\n", o.name, typed[len(typed)-1])
		}
	}
}

// refuseDryRun stops a command that writes the user's files and has no -dryrun, when the variable asks for no change.
func (c command) refuseDryRun(env run.Env) error {
	if !slices.Contains(writeWithoutDryRun, c.name) {
		return nil
	}
	on, err := optDryRun.clean(env.Get(optDryRun.variable()), env)
	if err != nil {
		return fmt.Errorf("%s %w", optDryRun.variable(), err)
	}
	if len(on) == 0 {
		return nil
	}
	return fault.Usage("%s is set, but %s has no dry run and would write a file", optDryRun.variable(), c.name).
		Fix("run `unset %s` to write the file, or `ncclbuild plan` to see what would be built", optDryRun.variable())
}
