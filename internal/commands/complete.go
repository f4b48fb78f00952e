package commands

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
)

// completeRequest is the first argument with which the completion scripts call the binary. The words of the command
// line follow, up to the one that is being typed.
const completeRequest = "__complete"

// completions is the answer to a script. Its first line has the kind of path to offer and the start of the word that
// stays, such as "-arch=". Each later line has a candidate for the rest of the word, and may describe it after a tab.
type completions struct {
	paths      pathKind
	kept       string
	candidates []candidate
}

type candidate struct{ word, description string }

func (c completions) writeText(w io.Writer) {
	fmt.Fprintf(w, "%s\t%s\n", cmp.Or(c.paths, noPath), c.kept)
	for _, found := range c.candidates {
		fmt.Fprintln(w, strings.TrimSuffix(found.word+"\t"+found.description, "\t"))
	}
}

// offer adds a candidate if it starts with what has been typed.
func (c *completions) offer(typed, word, description string) {
	if found := (candidate{word, description}); strings.HasPrefix(word, strings.ToLower(typed)) && !slices.Contains(c.candidates, found) {
		c.candidates = append(c.candidates, found)
	}
}

// complete returns what the last of some words may become.
func complete(words []string) completions {
	if len(words) == 0 {
		return completeCommand("")
	}
	typed, before := words[len(words)-1], words[:len(words)-1]
	at := slices.IndexFunc(before, func(word string) bool { return optionName(word) == "" && word != "help" })
	if at < 0 {
		return completeCommand(typed)
	}
	c, err := find(before[at], binary)
	if err != nil || before[0] == "help" {
		return completions{}
	}
	previous := before[len(before)-1]
	if o := c.option(optionName(previous)); o != nil && o.kind != flag && !strings.Contains(previous, "=") {
		return completeValue(o, "", typed)
	}
	if name, value, hasValue := strings.Cut(typed, "="); hasValue {
		return completeValue(c.option(optionName(name)), name+"=", value)
	}
	if o := c.plainOption(); o != nil && !strings.HasPrefix(typed, "-") {
		return completeValue(o, "", typed)
	}
	return c.completeOption(typed)
}

func completeCommand(typed string) (found completions) {
	for _, c := range table {
		found.offer(typed, c.name, c.summary)
	}
	found.offer(typed, "help", "shows the help of a command")
	if strings.HasPrefix(typed, "-") {
		found.offer(typed, "--help", "lists the commands")
		found.offer(typed, "--version", "prints the version of ncclbuild")
	}
	return found
}

func (c command) completeOption(typed string) (found completions) {
	dashes := "-"
	if strings.HasPrefix(typed, "--") {
		dashes = "--"
	}
	for _, o := range c.options() {
		meaning, _, _ := strings.Cut(o.wordingIn(c.name).meaning, ". ")
		found.offer(typed, dashes+o.argumentFor("")[1:], meaning)
	}
	found.offer(typed, dashes+"help", "show the help of "+c.name)
	return found
}

// completeValue completes the value of an option, which is nil if the command has no such option.
func completeValue(o *option, kept, typed string) completions {
	if o == nil {
		return completions{}
	}
	offered := o.offered()
	if offered.isList {
		last := strings.LastIndexByte(typed, ',') + 1
		kept, typed = kept+typed[:last], typed[last:]
	}
	found := completions{paths: offered.paths, kept: kept}
	if offered.words != nil {
		for _, word := range offered.words() {
			found.offer(typed, word, "")
		}
	}
	if typed == "" && offered.paths != "" && len(found.candidates) == 1 {
		found.candidates = nil // bash would fill in the one word, and never show the files
	}
	return found
}
