package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Offers is what a shell can complete the value of an option to.
type Offers struct {
	Words  func() []string // may be nil
	Paths  Paths
	IsList bool // commas separate several values
}

// Paths says which paths the shell offers by itself. The completion scripts know these values.
type Paths string

// The kinds of path.
const (
	Files    Paths = "file"
	Folders  Paths = "folder"
	Programs Paths = "program"
	noPaths  Paths = "none"
)

// Keywords offers some fixed words.
func Keywords(words ...string) Offers { return Offers{Words: func() []string { return words }} }

// offered returns what the option declares, or else what follows from its kind.
func (o *Option) offered() Offers {
	switch {
	case o.Offers.Words != nil || o.Offers.Paths != "":
		return o.Offers
	case o.Kind == Flag:
		return Keywords("true", "false")
	case o.Kind == Location || o.Kind == Tool || o.Kind == FileList:
		return Offers{Paths: Files, IsList: o.Kind == FileList}
	}
	return Offers{}
}

// completeRequest is the first argument with which the completion scripts call the binary. The words of the command
// line follow, up to the one that is being typed.
const completeRequest = "__complete"

// completions is the answer to a script. Its first line has the kind of path to offer and the start of the word that
// stays, such as "-name=". Each later line has a candidate for the rest of the word, and may describe it after a tab.
type completions struct {
	paths      Paths
	kept       string
	candidates []candidate
}

type candidate struct{ word, description string }

func (c completions) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%s\t%s\n", cmp.Or(c.paths, noPaths), c.kept)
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
func (p *Program) complete(words []string) completions {
	if len(words) == 0 {
		return p.completeCommand("")
	}
	typed, before := words[len(words)-1], words[:len(words)-1]
	at := slices.IndexFunc(before, func(word string) bool { return optionName(word) == "" && word != "help" })
	if at < 0 {
		return p.completeCommand(typed)
	}
	c, err := p.Find(before[at], p.Binary())
	if err != nil || before[0] == "help" {
		return completions{}
	}
	previous := before[len(before)-1]
	if o := c.option(optionName(previous)); o != nil && o.Kind != Flag && !strings.Contains(previous, "=") {
		return completeValue(o, "", typed)
	}
	if name, value, hasValue := strings.Cut(typed, "="); hasValue {
		return completeValue(c.option(optionName(name)), name+"=", value)
	}
	if o := c.PlainOption(); o != nil && !strings.HasPrefix(typed, "-") {
		return completeValue(o, "", typed)
	}
	return c.completeOption(typed)
}

func (p *Program) completeCommand(typed string) (found completions) {
	for _, c := range p.Commands {
		found.offer(typed, c.Name, c.Summary)
	}
	found.offer(typed, "help", "shows the help of a command")
	if strings.HasPrefix(typed, "-") {
		found.offer(typed, "--help", "lists the commands")
		found.offer(typed, "--version", "prints the version of "+p.Name)
	}
	return found
}

func (c *Command) completeOption(typed string) (found completions) {
	dashes := "-"
	if strings.HasPrefix(typed, "--") {
		dashes = "--"
	}
	for _, o := range c.Options() {
		meaning, _, _ := strings.Cut(o.wordingIn(c.Name).Meaning, ". ")
		found.offer(typed, dashes+o.With("")[1:], meaning)
	}
	found.offer(typed, dashes+"help", "show the help of "+c.Name)
	return found
}

// completeValue completes the value of an option, which is nil if the command has no such option.
func completeValue(o *Option, kept, typed string) completions {
	if o == nil {
		return completions{}
	}
	offered := o.offered()
	if offered.IsList {
		last := strings.LastIndexByte(typed, ',') + 1
		kept, typed = kept+typed[:last], typed[last:]
	}
	found := completions{paths: offered.Paths, kept: kept}
	if offered.Words != nil {
		for _, word := range offered.Words() {
			found.offer(typed, word, "")
		}
	}
	if typed == "" && offered.Paths != "" && len(found.candidates) == 1 {
		found.candidates = nil // bash would fill in the one word, and never show the files
	}
	return found
}
