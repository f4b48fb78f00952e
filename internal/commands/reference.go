package commands

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

const referenceHeader = "# Commands and options\n\n" +
	"This page is generated from the tables in `internal/commands` by `go tool mage dev:generate`. Do not edit it.\n\n" +
	"`ncclbuild COMMAND --help` prints the same text for one command. In a checkout, `go tool mage nccl:COMMAND` runs " +
	"the same command with the same options.\n\n"

// Reference returns docs/reference/commands.md.
func Reference() []byte {
	page := bytes.NewBufferString(referenceHeader + markdown(optionForms) + "\n\n| Command | What it does |\n|---|---|\n")
	for _, c := range table {
		fmt.Fprintf(page, "| [`%s`](#%[1]s) | %s |\n", c.name, markdown(sentence(c.summary)))
	}
	for _, c := range table {
		c.writeReference(page)
	}
	page.WriteString("\n## Other variables\n\nThese environment variables belong to no option.\n\n| Variable | Meaning |\n|---|---|\n")
	for _, v := range otherVariables {
		fmt.Fprintf(page, "| `%s` | %s |\n", v.name, markdown(v.meaning))
	}
	page.WriteString("\n## Exit statuses\n\n| Status | Meaning |\n|---|---|\n")
	for status, meaning := range exitStatuses {
		fmt.Fprintf(page, "| %d | %s |\n", status, meaning)
	}
	return page.Bytes()
}

func (c command) writeReference(page *bytes.Buffer) {
	fmt.Fprintf(page, "\n## %s\n\n%s\n\n```sh\n", c.name, markdown(c.description()))
	for _, e := range c.examples {
		fmt.Fprintf(page, "# %s.\n%s\n", e.does, e.line)
	}
	page.WriteString("```\n\n| Option | Meaning | Default | Variables |\n|---|---|---|---|\n")
	for _, o := range c.options() {
		w, byDefault, variables := o.wordingIn(c.name), "", "none"
		if w.byDefault != noDefault {
			byDefault = markdown(w.byDefault)
		}
		if names := o.variablesIn(c.name); len(names) > 0 {
			variables = "`" + strings.Join(names, "`, `") + "`"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", o.argumentFor(o.argument), markdown(sentence(w.meaning)), byDefault, variables)
	}
}

// literal matches an option or a quoted value in a sentence.
var literal = regexp.MustCompile(`(^| )(--?[a-z]+(?:=\w+| value\b)?|"[^"]+")`)

// markdown marks as code what is to be typed.
func markdown(words string) string { return literal.ReplaceAllString(words, "$1`$2`") }
