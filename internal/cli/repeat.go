package cli

import (
	"slices"

	"ncclbuild/internal/base/self"
)

// givenFor returns the options that a line for another command repeats: those with some names, or else all that mean the same there.
func (c *Call) givenFor(command string, names []string) (options []self.Option) {
	for _, o := range c.Command.Options() {
		isWanted := slices.Contains(names, o.Name) || len(names) == 0 && c.meansTheSame(o, command)
		if isWanted && (c.Has(o) || c.Typed[o] != nil) {
			options = append(options, self.Option{Name: o.Name, Value: c.asTyped(o), IsFlag: o.Kind == Flag, IsUnwritten: c.Typed[o] == nil, HasDefault: c.hasDefault[o]})
		}
	}
	return options
}

func (c *Call) meansTheSame(o *Option, other string) bool {
	own := c.Command.Name
	return o != c.Program.JSON && slices.Contains(o.Commands, other) && o.wordingIn(own).Meaning != NoEffect.Meaning &&
		(own == other || !slices.Contains(o.OwnIn, own) && !slices.Contains(o.OwnIn, other))
}

// asTyped returns the value that the user wrote. That of a flag which is on is "".
func (c *Call) asTyped(o *Option) string {
	switch typed := c.Typed[o]; {
	case typed == nil || o.Kind == Flag && c.Has(o):
		return ""
	case o.Kind != FileList:
		return typed[len(typed)-1]
	}
	return self.List(o.Name, c.Values[o])
}
