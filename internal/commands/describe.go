package commands

import (
	"cmp"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
)

// This file has the words that the help, the man pages and the reference share.

const (
	purpose     = "builds NCCL for your GPUs and installs it where Python loads it"
	optionForms = "An option may be written as -name=value, -name value or --name value. If it is not given, the first " +
		"of its environment variables that is set gives its value."
)

// exitStatuses says what each exit status means.
var exitStatuses = []string{
	fault.Done:         "The command succeeded.",
	fault.StatusFailed: "The work failed, or a check found a problem.",
	fault.StatusUsage:  "An option, a variable or an input file is wrong.",
	fault.StatusUnable: "This machine cannot do what was asked. ncclbuild finds that out before it compiles NCCL.",
}

// otherVariables are the environment variables that belong to no option.
var otherVariables = []struct{ name, meaning string }{
	{"NCCLBUILD_HOME", "The folder of the cache. The default is ~/.cache/ncclbuild."},
	{"NCCLBUILD_UPSTREAM", "A git mirror to use in place of NVIDIA's repository of NCCL."},
	{"NCCLBUILD_CUDA_MIRROR", "A URL or a folder to use in place of NVIDIA's server of CUDA archives."},
	{"NCCLBUILD_CATALOG", "A folder of tables that add releases, faults or CUDA versions to those that ncclbuild knows."},
	{"NCCLBUILD_ROOT", "A folder that stands for / when ncclbuild looks in /sys, /proc, /etc, /usr and /opt."},
	{"NCCLBUILD_SIGN_PASSWORD", "The password of the key that -sign names."},
	{"NCCLBUILD_TRACE", "Set it to 1 to see the programs that ncclbuild runs."},
}

// wordingIn returns all that the help of a command says of the option.
func (o *option) wordingIn(command string) wording {
	for commands, own := range o.in {
		if slices.Contains(only(commands), command) {
			return wording{cmp.Or(own.meaning, o.meaning), cmp.Or(own.byDefault, o.byDefault, noDefault), own.unread}
		}
	}
	return wording{meaning: o.meaning, byDefault: cmp.Or(o.byDefault, noDefault)}
}

// variablesIn lists the environment variables that stand for the option in a command, in the order in which they are read.
func (o *option) variablesIn(command string) (names []string) {
	if !o.noVariable {
		names = []string{o.variable()}
	}
	unread := o.wordingIn(command).unread
	return slices.DeleteFunc(append(names, o.conventional...), func(name string) bool { return slices.Contains(unread, name) })
}

// describeIn returns an option's meaning, its default if it has one, and its variables, as one sentence each.
func (o *option) describeIn(command string) []string {
	w := o.wordingIn(command)
	sentences := []string{sentence(w.meaning)}
	if w.byDefault != noDefault {
		sentences = append(sentences, "Default: "+w.byDefault+".")
	}
	switch variables := o.variablesIn(command); len(variables) {
	case 0:
		return append(sentences, "No variable sets this option.")
	case 1:
		return append(sentences, "Variable: "+variables[0])
	default:
		return append(sentences, "Variables: "+strings.Join(variables, ", "))
	}
}

// synopsis returns the form of the command's line.
func (c command) synopsis() string {
	line := "ncclbuild " + c.name + " [options]"
	if o := c.plainOption(); o != nil {
		line += " [" + o.argument + "]"
	}
	return line
}

// description returns all that is said of the command itself, in whole sentences.
func (c command) description() string {
	words := strings.TrimSpace("ncclbuild " + c.name + " " + c.summary + ". " + c.about)
	if o := c.plainOption(); o != nil {
		words += " " + o.argument + " alone means " + o.argumentFor(o.argument) + "."
	}
	return words
}

func capitalized(words string) string { return strings.ToUpper(words[:1]) + words[1:] }

func sentence(words string) string { return capitalized(words) + "." }
