package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

const optionForms = "An option may be written as -name=value, -name value or --name value. If it is not given, the first " +
	"of its environment variables that is set gives its value."

// helpWidth is the length of the longest line of help, on any terminal.
const helpWidth = 79

// writeParagraph writes words after a lead, on as many lines as they need.
func writeParagraph(w io.Writer, lead, words string) {
	wrapped := wordwrap.WrapString(words, uint(helpWidth-len(lead)))
	fmt.Fprintln(w, lead+strings.ReplaceAll(wrapped, "\n", "\n"+strings.Repeat(" ", len(lead))))
}

// WriteHelp lists the commands.
func (p *Program) WriteHelp(w io.Writer) {
	fmt.Fprintf(w, "%s %s.\n\nUsage: %[1]s COMMAND [options]\n\nCommands:\n", p.Name, p.Purpose)
	for _, c := range p.Commands {
		writeParagraph(w, fmt.Sprintf("  %-10s ", c.Name), c.Summary)
	}
	fmt.Fprintf(w, "\n%s\n`%s COMMAND --help` shows a command's options and examples.\n`%[2]s --version` shows the version.\n", p.Start, p.Name)
}

// WriteHelp shows the command's main options and its examples, and then its other options.
func (c *Command) WriteHelp(w io.Writer) {
	writeParagraph(w, "", c.description())
	fmt.Fprintf(w, "\nUsage: %s\n", c.synopsis())
	isMain := func(o *Option) bool { return c.Main == nil || slices.Contains(c.Main, o.Name) }
	c.writeOptions(w, "Options", slices.DeleteFunc(c.Options(), func(o *Option) bool { return !isMain(o) }))
	fmt.Fprintln(w, "\nExamples:")
	for _, e := range c.Examples {
		fmt.Fprintf(w, "  # %s.\n  %s\n", e.Does, e.Line)
	}
	if c.Main != nil {
		c.writeOptions(w, "More options", slices.DeleteFunc(c.Options(), isMain))
	}
}

func (c *Command) writeOptions(w io.Writer, title string, options []*Option) {
	fmt.Fprintf(w, "\n%s:\n", title)
	for _, o := range options {
		name := o.With(o.Argument)
		for _, words := range o.describeIn(c.Name) {
			writeParagraph(w, fmt.Sprintf("  %-15s ", name), words)
			name = ""
		}
	}
}

// describeIn returns an option's meaning, its default if it has one, and its variables, as one sentence each.
func (o *Option) describeIn(command string) []string {
	w := o.wordingIn(command)
	sentences := []string{sentence(w.Meaning)}
	if w.ByDefault != NoDefault {
		sentences = append(sentences, "Default: "+w.ByDefault+".")
	}
	switch variables := o.VariablesIn(command); len(variables) {
	case 0:
		return append(sentences, "No variable sets this option.")
	case 1:
		return append(sentences, "Variable: "+variables[0])
	default:
		return append(sentences, "Variables: "+strings.Join(variables, ", "))
	}
}

// synopsis returns the form of the command's line.
func (c *Command) synopsis() string {
	line := c.program.Name + " " + c.Name + " [options]"
	if o := c.PlainOption(); o != nil {
		line += " [" + o.Argument + "]"
	}
	return line
}

// description returns all that is said of the command itself, in whole sentences.
func (c *Command) description() string {
	words := strings.TrimSpace(c.program.Name + " " + c.Name + " " + c.Summary + ". " + c.About)
	if o := c.PlainOption(); o != nil {
		words += " " + o.Argument + " alone means " + o.With(o.Argument) + "."
	}
	return words
}

func capitalized(words string) string { return strings.ToUpper(words[:1]) + words[1:] }

func sentence(words string) string { return capitalized(words) + "." }
