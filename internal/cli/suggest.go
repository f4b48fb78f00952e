package cli

import (
	"fmt"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
)

// meant returns the names that a word may stand for.
func meant(word string, names []string, synonyms map[string]string) []string {
	if name := synonyms[word]; slices.Contains(names, name) {
		return []string{name}
	}
	return text.Similar(word, names)
}

func (p *Program) unknownCommand(typed, name string, through FrontEnd) error {
	listing := "run `" + p.Name + " --help` to list the commands"
	if through == p.Mage() {
		listing = "run `go tool mage -l` to list the commands"
	}
	names := Each(p.Commands, func(c *Command) string { return c.Name })
	if option := optionName(typed); option != "" && !slices.Contains(names, option) {
		return fault.Usage("the command must come first, but the line starts with the option -%s", option).
			Fix("put options after the command, as in `%s%s`", through, p.Sample)
	}
	err := fault.Usage("there is no command %q", typed)
	similar := Each(meant(strings.TrimLeft(name, "-"), names, p.CommandSynonyms), func(name string) string {
		return fmt.Sprintf("`%s%s`", through, name)
	})
	if similar == nil {
		return err.Fix("%s", listing)
	}
	return err.Fix("did you mean %s?", text.OneOf(similar))
}

func (c *Command) seeHelp(through FrontEnd) string {
	return fmt.Sprintf("`%s%s --help` lists the options", through, c.Name)
}

// unknownOption suggests an option of a similar name, and names the commands that do have the typed one.
func (c *Command) unknownOption(typed string, through FrontEnd) error {
	name := optionName(typed)
	var owners []string
	for _, other := range c.program.Commands {
		if other.option(name) != nil {
			owners = append(owners, other.Name)
		}
	}
	err := fault.Usage("%s has no option %s", c.Name, typed)
	switch {
	case len(owners) > 6: // too many to read
		return err.Fix("leave it out, since -%s is for other commands, such as %s; %s", name, strings.Fields(c.program.Sample)[0], c.seeHelp(through))
	case len(owners) > 0:
		return err.Fix("leave out -%s, or did you mean the command %s?", name, text.OneOf(owners))
	}
	names := Each(c.Options(), func(o *Option) string { return o.Name })
	similar := Each(meant(name, names, c.program.OptionSynonyms), func(name string) string { return "-" + name })
	if similar == nil {
		return err.Fix("%s", c.seeHelp(through))
	}
	return err.Fix("did you mean %s? %s", text.OneOf(similar), c.seeHelp(through))
}

// strayArgument is the error for a word that is no option. It guesses which option was left out before the word.
func (c *Command) strayArgument(word string, through FrontEnd) error {
	err := fault.Usage("%s takes only options, and %q is not one", c.Name, word)
	guess := c.option(c.program.GuessOption(word))
	if name, value, hasValue := strings.Cut(word, "="); hasValue && c.option(strings.ToLower(name)) != nil {
		guess, word = c.option(strings.ToLower(name)), value
	}
	if guess == nil {
		return err.Fix("%s", c.seeHelp(through))
	}
	return err.Fix("did you mean %s? %s", guess.With(text.Quote(secret.Redact(word))), c.seeHelp(through))
}
