package commands

import "strings"

// option is all that is known of one option. Parsing, help, its variable, the Mage targets, and what cluster passes
// on to the nodes all come from it.
type option struct {
	name     string
	kind     kind
	argument string // stands for the value in help
	meaning  string
	commands []string
	// byDefault says what holds when the option is not given. It continues "Default: ".
	byDefault string
	// in has other words for the commands in which the option means something else. A key may name several commands.
	in map[string]wording
	// offers is what a shell completes the value to. A location with none gets files.
	offers offers
	// conventional are other tools' variables, which count when neither the option nor its own variable is set.
	conventional []string
	// takesURL is for a location that may be a URL. Every other option refuses one.
	takesURL bool
	// check refuses a value that is plainly of another kind. It may be nil.
	check func(value string) error
	// plainIn lists the commands that also take the value as a plain argument.
	plainIn []string
	// noVariable is for an option that is too risky to stay on in a shell.
	noVariable bool
	// neverEmpty is for an option that guards something. Typed with no value, as by a script whose variable is not set,
	// it is refused rather than dropped.
	neverEmpty bool
	// forward lists the commands to which cluster passes the option when it runs them on nodes.
	forward []string
	// set puts the value into a request for a build.
	set setter
}

// wording changes what the help of one command says of an option. An empty field changes nothing.
type wording struct {
	meaning, byDefault string
	unread             []string // variables of the option that this command does not read
}

// noDefault, as the byDefault of a wording, takes the option's default away.
const noDefault = "none"

// noEffect is for an option that a command takes only so that a script can give it to every command.
var noEffect = wording{meaning: "accepted, but it has no effect on this command"}

func (o *option) variable() string { return "NCCLBUILD_" + strings.ToUpper(o.name) }

// argumentFor writes the option as one word of a command line.
func (o *option) argumentFor(value string) string {
	if o.kind == flag {
		return "-" + o.name
	}
	return "-" + o.name + "=" + value
}
