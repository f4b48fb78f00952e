package commands

import (
	"fmt"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
)

// These are the words that other tools use for ncclbuild's commands and options. By spelling alone, "uninstall" would
// lead to install.
var (
	commandSynonyms = map[string]string{
		"uninstall": "rollback", "remove": "rollback", "undo": "rollback", "revert": "rollback", "compile": "build", "make": "build",
		"test": "selftest", "check": "doctor", "info": "detect", "ls": "list", "prune": "clean", "package": "export",
	}
	optionSynonyms = map[string]string{
		"gpu": "arch", "gpus": "arch", "gencode": "arch", "target": "arch", "version": "tag", "release": "tag", "branch": "tag",
		"nvcc": "cuda", "compiler": "cxx", "venv": "python", "j": "jobs", "debug": "symbols",
	}
)

// meant returns the names that a word may stand for.
func meant(word string, names []string, synonyms map[string]string) []string {
	if name := synonyms[word]; slices.Contains(names, name) {
		return []string{name}
	}
	return text.Similar(word, names)
}

func unknownCommand(typed string, through frontEnd) error {
	name := strings.TrimPrefix(strings.ToLower(typed), "nccl:")
	listing := "run `ncclbuild --help` to list the commands"
	if through == mage {
		listing = "run `go tool mage -l` to list the commands"
	}
	names := each(table, func(c command) string { return c.name })
	if option := optionName(typed); option != "" && !slices.Contains(names, option) {
		return fault.Usage("the command must come first, but the line starts with the option -%s", option).
			Fix("put options after the command, as in `%sbuild -arch=v100`", through)
	}
	err := fault.Usage("there is no command %q", typed)
	similar := each(meant(strings.TrimLeft(name, "-"), names, commandSynonyms), func(name string) string {
		return fmt.Sprintf("`%s%s`", through, name)
	})
	if similar == nil {
		return err.Fix("%s", listing)
	}
	return err.Fix("did you mean %s?", text.OneOf(similar))
}

func (c command) seeHelp(through frontEnd) string {
	return fmt.Sprintf("`%s%s --help` lists the options", through, c.name)
}

// unknownOption suggests an option of a similar name, and names the commands that do have the typed one.
func (c command) unknownOption(typed string, through frontEnd) error {
	name := optionName(typed)
	var owners []string
	for _, other := range table {
		if other.option(name) != nil {
			owners = append(owners, other.name)
		}
	}
	err := fault.Usage("%s has no option %s", c.name, typed)
	switch {
	case len(owners) > 6: // too many to read
		return err.Fix("leave it out, since -%s is for other commands, such as build; %s", name, c.seeHelp(through))
	case len(owners) > 0:
		return err.Fix("leave out -%s, or did you mean the command %s?", name, text.OneOf(owners))
	}
	names := each(c.options(), func(o *option) string { return o.name })
	similar := each(meant(name, names, optionSynonyms), func(name string) string { return "-" + name })
	if similar == nil {
		return err.Fix("%s", c.seeHelp(through))
	}
	return err.Fix("did you mean %s? %s", text.OneOf(similar), c.seeHelp(through))
}

// strayArgument is the error for a word that is no option. It guesses which option was left out before the word.
func (c command) strayArgument(word string, through frontEnd) error {
	err := fault.Usage("%s takes only options, and %q is not one", c.name, word)
	var guess *option
	switch name, value, hasValue := strings.Cut(word, "="); {
	case hasValue && c.option(strings.ToLower(name)) != nil:
		guess, word = c.option(strings.ToLower(name)), value
	case releaseForm.MatchString(word):
		guess = c.option("tag")
	case namesGPUs(word):
		guess = c.option("arch")
	case files.Exists(word):
		guess = c.option("log")
	}
	if guess == nil {
		return err.Fix("%s", c.seeHelp(through))
	}
	return err.Fix("did you mean %s? %s", guess.argumentFor(text.Quote(secret.Redact(word))), c.seeHelp(through))
}
