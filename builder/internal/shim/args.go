package shim

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// args is a compiler's command line.
type args []string

func (a args) has(flags ...string) bool {
	return slices.ContainsFunc(a, func(word string) bool { return slices.Contains(flags, word) })
}

// index returns the place of the word after the last such flag, or -1.
func (a args) index(flag string) int {
	for i := len(a) - 2; i >= 0; i-- {
		if a[i] == flag {
			return i + 1
		}
	}
	return -1
}

// value returns the word after a flag, or "".
func (a args) value(flag string) string {
	if i := a.index(flag); i >= 0 {
		return a[i]
	}
	return ""
}

// set returns a copy in which the word after a flag, if the flag is there, is replaced.
func (a args) set(flag, value string) args {
	a = slices.Clone(a)
	if i := a.index(flag); i >= 0 {
		a[i] = value
	}
	return a
}

func (a args) without(words ...string) args {
	return slices.DeleteFunc(slices.Clone(a), func(word string) bool { return slices.Contains(words, word) })
}

// source returns the only source file, or "".
func (a args) source() (source string) {
	for _, word := range a {
		if !strings.HasPrefix(word, "-") && slices.Contains([]string{".cu", ".cc", ".cpp", ".cxx", ".c"}, filepath.Ext(word)) {
			if source != "" {
				return ""
			}
			source = word
		}
	}
	return source
}

// normal returns a command line that is the same in every workspace, with the toolkit's headers searched last,
// so that an old nccl.h among them cannot hide the source's own.
func (s *shim) normal(given args) args {
	var list, toolkit args
	for i := 0; i < len(given); i++ {
		word := given[i]
		if word == "-I" && i+1 < len(given) {
			i++
			word += given[i]
		}
		switch {
		case word == "-g" && !s.Symbols:
		case word == "-std=c++11" && s.Standard != "":
			list = append(list, "-std="+s.Standard)
		case strings.HasPrefix(word, "-I"+s.Tools.Include), strings.HasPrefix(word, "-I"+s.Tools.Home):
			toolkit = append(toolkit, s.relative(word))
		default:
			list = append(list, s.relative(word))
		}
	}
	return slices.Concat(list, toolkit, args{"-I" + s.relative(s.Tools.Include)})
}

// answerDependencies writes a rule that names the source alone. Dependency passes serve a second make in the
// same folder, which never comes.
func answerDependencies(a args) error {
	source := a.source()
	target := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)) + ".o"
	rule := fmt.Sprintf("%s : %s\n", cmp.Or(a.value("-MT"), target), source)
	if file := cmp.Or(a.value("-MF"), a.value("-o")); file != "" {
		return os.WriteFile(file, []byte(rule), 0o644)
	}
	_, err := os.Stdout.WriteString(rule)
	return err
}

func (a args) asksDependencies() bool { return a.has("-M", "-MM") && a.source() != "" }
