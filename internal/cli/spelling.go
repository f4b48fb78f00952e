package cli

import (
	"io"
	"regexp"
	"strings"
)

// spelling rewrites the commands in a message for the front end that the user has. All the rest of the program writes a command as
// the binary takes it, and puts it where a command can start: in backquotes, in $( ), after a colon, && or |, or first in a line or
// in a string of JSON. The zero value changes nothing.
type spelling struct {
	command *regexp.Regexp // its groups are what comes before the program's name, and the command
	through FrontEnd
}

// asWritten is for what has no command in it, and for what is already written for its front end.
var asWritten spelling

func (p *Program) spellingOf(through FrontEnd) spelling {
	if through == p.Binary() {
		return asWritten
	}
	names := Each(p.Commands, func(c *Command) string { return c.Name })
	const before = "(?m)(^ *|[`\"(]|: +|[&|] |\\\\u0026 )"
	return spelling{regexp.MustCompile(before + regexp.QuoteMeta(p.Name) + " (" + strings.Join(names, "|") + `)\b`), through}
}

func (s spelling) apply(text string) string {
	if s.command == nil {
		return text
	}
	return s.command.ReplaceAllString(text, "${1}"+string(s.through)+"${2}")
}

// descriptor is how a terminal is recognised.
type descriptor interface{ Fd() uintptr }

// speller is a writer that applies a spelling to each write.
type speller struct {
	spelling
	descriptor
	to io.Writer
}

func (w speller) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, w.apply(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
