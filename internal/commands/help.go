package commands

import (
	"fmt"
	"io"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

// helpWidth is the length of the longest line of help, on any terminal.
const helpWidth = 79

// writeParagraph writes words after a lead, on as many lines as they need.
func writeParagraph(w io.Writer, lead, words string) {
	wrapped := wordwrap.WrapString(words, uint(helpWidth-len(lead)))
	fmt.Fprintln(w, lead+strings.ReplaceAll(wrapped, "\n", "\n"+strings.Repeat(" ", len(lead))))
}

func writeUsage(w io.Writer) {
	fmt.Fprintf(w, "ncclbuild %s.\n\nUsage: ncclbuild COMMAND [options]\n\nCommands:\n", purpose)
	for _, c := range table {
		writeParagraph(w, fmt.Sprintf("  %-10s ", c.name), c.summary)
	}
	fmt.Fprint(w, "\nTo start, activate a Python environment and run `ncclbuild install`.\n"+
		"`ncclbuild COMMAND --help` shows a command's options and examples.\n"+
		"`ncclbuild --version` shows the version.\n")
}

func (c command) writeUsage(w io.Writer) {
	writeParagraph(w, "", c.description())
	fmt.Fprintf(w, "\nUsage: %s\n\nOptions:\n", c.synopsis())
	for _, o := range c.options() {
		name := o.argumentFor(o.argument)
		for _, words := range o.describeIn(c.name) {
			writeParagraph(w, fmt.Sprintf("  %-15s ", name), words)
			name = ""
		}
	}
	fmt.Fprintln(w, "\nExamples:")
	for _, e := range c.examples {
		fmt.Fprintf(w, "  # %s.\n  %s\n", e.does, e.line)
	}
}
