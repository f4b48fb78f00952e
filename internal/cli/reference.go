package cli

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Reference returns a page in Markdown that describes every command and option. It starts with an introduction.
func (p *Program) Reference(introduction string) []byte {
	page := bytes.NewBufferString(introduction + markdown(optionForms) + "\n\n| Command | What it does |\n|---|---|\n")
	for _, c := range p.Commands {
		fmt.Fprintf(page, "| [`%s`](#%[1]s) | %s |\n", c.Name, markdown(sentence(c.Summary)))
	}
	for _, g := range p.Groups {
		fmt.Fprintf(page, "\n## Options of %s\n\nThese are the options of %s. A command's own table says where one means something else.\n%s",
			g.Title, strings.Join(Each(g.Commands, func(name string) string { return "`" + name + "`" }), ", "), optionsHeader)
		for _, o := range p.Options {
			if p.groupOf(o).Title == g.Title {
				writeRow(page, o.With(o.Argument), o.cells(""))
			}
		}
	}
	for _, c := range p.Commands {
		c.writeReference(page)
	}
	page.WriteString("\n## Other variables\n\nThese environment variables belong to no option.\n\n| Variable | Meaning |\n|---|---|\n")
	for _, v := range p.Variables {
		writeRow(page, v.Name, []string{markdown(v.Meaning)})
	}
	page.WriteString("\n## Exit statuses\n\n| Status | Meaning |\n|---|---|\n")
	for status, meaning := range p.Statuses {
		fmt.Fprintf(page, "| %d | %s |\n", status, meaning)
	}
	return page.Bytes()
}

const optionsHeader = "\n| Option | Meaning | Default | Variables |\n|---|---|---|---|\n"

func writeRow(page *bytes.Buffer, name string, cells []string) {
	fmt.Fprintf(page, "| `%s` | %s |\n", name, strings.Join(cells, " | "))
}

// groupOf returns the widest group whose commands all take an option, or the zero value.
func (p *Program) groupOf(o *Option) Group {
	for _, g := range slices.Backward(p.Groups) {
		if !slices.ContainsFunc(g.Commands, func(name string) bool { return !slices.Contains(o.Commands, name) }) {
			return g
		}
	}
	return Group{}
}

// cells returns the option's meaning, its default and its variables in a command.
func (o *Option) cells(command string) []string {
	w := o.wordingIn(command)
	cells := []string{markdown(sentence(w.Meaning)), "", "none"}
	if w.ByDefault != NoDefault {
		cells[1] = markdown(w.ByDefault)
	}
	if names := o.VariablesIn(command); len(names) > 0 {
		cells[2] = "`" + strings.Join(names, "`, `") + "`"
	}
	return cells
}

// writeReference leaves out what the table of a group has said already.
func (c *Command) writeReference(page *bytes.Buffer) {
	fmt.Fprintf(page, "\n## %s\n\n%s\n\n```sh\n", c.Name, markdown(c.description()))
	for _, e := range c.Examples {
		fmt.Fprintf(page, "# %s.\n%s\n", e.Does, e.Line)
	}
	page.WriteString("```\n")
	header := optionsHeader
	for _, o := range c.Options() {
		cells, usual, g := o.cells(c.Name), o.cells(""), c.program.groupOf(o)
		if slices.Contains(g.Commands, c.Name) && (slices.Equal(cells, usual) || o.wordingIn(c.Name).Meaning == NoEffect.Meaning) {
			continue
		}
		for i := range cells {
			if g.Title != "" && cells[i] == usual[i] && cells[i] != "" {
				cells[i] = "as above"
			}
		}
		page.WriteString(header)
		writeRow(page, o.With(o.Argument), cells)
		header = ""
	}
}

// literal matches an option or a quoted value in a sentence.
var literal = regexp.MustCompile(`(^| )(--?[a-z]+(?:=\w+| value\b)?|"[^"]+")`)

// markdown marks as code what is to be typed.
func markdown(words string) string { return literal.ReplaceAllString(words, "$1`$2`") }
