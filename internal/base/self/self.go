// Package self writes the commands of this program that its messages tell the user to run. A message holds a Line, and never the
// program's name, because someone who came through Mage has no program of that name.
package self

import (
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
)

// binary is what comes before a command's name, unless a front end says otherwise.
const binary = "ncclbuild "

// Caller is how the user reached the command that is running.
type Caller struct {
	Prefix string // what comes before a command's name
	// Given returns the options of the running command that another command takes too: those with some names, or with no names all
	// that mean the same there. It is nil if they are not for repeating, as on a node of a cluster.
	Given func(command string, names []string) []Option
}

// A process has one command line, so this is not passed to all the code that words a message.
var caller atomic.Pointer[Caller]

// Enter makes lines follow a caller, until the result is called.
func Enter(c Caller) (leave func()) {
	before := caller.Swap(&c)
	return func() { caller.Store(before) }
}

func current() Caller {
	if c := caller.Load(); c != nil {
		return *c
	}
	return Caller{Prefix: binary}
}

// Option is an option of a line.
type Option struct {
	Name, Value string
	IsFlag      bool // it is on if it has no value
	// HasDefault is set if a variable or a file sets it, and IsUnwritten if that is its value, which then holds for the next command too.
	HasDefault, IsUnwritten bool
}

// List writes the files or URLs of an option as one value. A URL with a secret becomes a placeholder, because with a part hidden it might
// name another file, and would hide those after it.
func List(name string, values []string) string {
	values = slices.Clone(values)
	for i, value := range values {
		if secret.Redact(value) != value {
			values[i] = "URL_OF_" + strings.ToUpper(name)
		}
	}
	return strings.Join(values, ",")
}

// Line is a command with its options. It prints as the user must type it.
type Line struct {
	command      string
	options      []Option
	lacksOptions bool // it should repeat options that are not known
}

// Command starts a line.
func Command(name string) Line { return Line{command: name} }

// With sets an option, unless the value is empty.
func (l Line) With(name, value string) Line {
	if value == "" {
		return l
	}
	return l.set(Option{Name: name, Value: value})
}

// Flag turns a flag on.
func (l Line) Flag(name string) Line { return l.set(Option{Name: name, IsFlag: true}) }

// FlagIf turns a flag on if a condition holds.
func (l Line) FlagIf(isOn bool, name string) Line {
	if !isOn {
		return l
	}
	return l.Flag(name)
}

// Again repeats the options that the user gave to the running command: those with some names, or else all that this one shares with it.
func (l Line) Again(names ...string) Line {
	given := current().Given
	if given == nil {
		l.lacksOptions = l.lacksOptions || len(names) == 0
		return l
	}
	for _, o := range given(l.command, names) {
		l = l.set(o)
	}
	return l
}

// Without takes back an option that Again has repeated. If a variable or a file sets it, the line has to overrule that.
func (l Line) Without(name string) Line {
	i := l.index(name)
	switch {
	case i < 0:
		return l
	case l.options[i].HasDefault && l.options[i].IsFlag:
		return l.With(name, "false")
	case l.options[i].HasDefault:
		return l.set(Option{Name: name})
	}
	l.options = slices.Delete(slices.Clone(l.options), i, i+1)
	return l
}

// Has reports whether the command would run with an option.
func (l Line) Has(name string) bool { return l.index(name) >= 0 }

func (l Line) index(name string) int {
	return slices.IndexFunc(l.options, func(o Option) bool { return o.Name == name })
}

func (l Line) set(option Option) Line {
	l.options = slices.Clone(l.options)
	if i := l.index(option.Name); i >= 0 {
		l.options[i] = option
	} else {
		l.options = append(l.options, option)
	}
	return l
}

func (l Line) String() string {
	words := []string{current().Prefix + l.command}
	for _, o := range l.options {
		switch {
		case o.IsUnwritten:
		case o.IsFlag && o.Value == "":
			words = append(words, "-"+o.Name)
		default: // a secret is hidden before the value is quoted, so that the quotes still match
			words = append(words, "-"+o.Name+"="+text.Quote(secret.Redact(o.Value)))
		}
	}
	if l.lacksOptions {
		words = append(words, "OPTIONS_OF_THE_BUILD")
	}
	return strings.Join(words, " ")
}

// Evaluated writes the line so that the shell runs its output.
func (l Line) Evaluated() string { return `eval "$(` + l.String() + `)"` }

var inData = regexp.MustCompile("(`|\\$\\()" + binary)

// Spell is for the text of a data file, which can hold no Line. It rewrites the commands that follow a backquote or "$(".
func Spell(data string) string { return inData.ReplaceAllString(data, "${1}"+current().Prefix) }
