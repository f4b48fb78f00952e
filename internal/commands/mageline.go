package commands

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// PrepareForMage reads the command line of a compiled magefile before Mage does. Mage answers an unknown target or
// option with a bare line of its own, and takes only -name=value. So this ends the process with the binary's message
// for such a mistake, as JSON if that is asked for, and otherwise returns the line in the form that Mage takes.
//
// It is only for a magefile in which every nccl: target is ncclbuild's, which the package targets cannot know.
// otherTargets are the magefile's other targets and namespaces, each of which ends the options of the target before it.
func PrepareForMage(args []string, otherTargets ...string) []string {
	prepared, help, err := rewriteForMage(args, otherTargets)
	if help != nil || err != nil {
		os.Exit(int(finish(help, err, err != nil && wantsJSON(args))))
	}
	return prepared
}

// rewriteForMage returns either the line for Mage, or the help that the line asks for.
func rewriteForMage(args, otherTargets []string) (prepared []string, help output, err error) {
	isTarget := func(word string) bool {
		namespace, _, _ := strings.Cut(strings.ToLower(word), ":")
		return namespace == "nccl" || slices.Contains(otherTargets, namespace)
	}
	for len(args) > 0 {
		target := args[0]
		prepared, args = append(prepared, target), args[1:]
		if !strings.HasPrefix(strings.ToLower(target), "nccl:") {
			continue
		}
		c, err := find(target, mage)
		if err != nil {
			return nil, nil, err
		}
		if slices.ContainsFunc(args, isHelp) {
			return nil, textResult(c.writeUsage), nil
		}
		for len(args) > 0 && !isTarget(args[0]) {
			o, value, used, err := c.parseArgument(args, mage)
			if err != nil {
				return nil, nil, err
			}
			if o.kind == flag {
				on, err := o.clean(value, nil)
				if err != nil {
					return nil, nil, fmt.Errorf("-%s %w", o.name, err)
				}
				value = fmt.Sprint(len(on) > 0)
			}
			prepared, args = append(prepared, "-"+o.name+"="+value), args[used:]
		}
	}
	return prepared, nil, nil
}
