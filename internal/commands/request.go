package commands

import (
	"fmt"
	"strconv"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/base/fault"
)

// setter puts the value of an option into a request for a build.
type setter func(s *session, o *option) error

func setText(field func(*builder.Request) *string) setter {
	return func(s *session, o *option) error {
		*field(&s.request) = s.text(o)
		return nil
	}
}

func setFlag(field func(*builder.Request) *bool) setter {
	return func(s *session, o *option) error {
		*field(&s.request) = s.has(o)
		return nil
	}
}

func setList(field func(*builder.Request) *[]string) setter {
	return func(s *session, o *option) error {
		*field(&s.request) = s.values[o]
		return nil
	}
}

func setFast(s *session, o *option) (err error) {
	if s.request.Fast, err = builder.ParseSwitch(s.text(o)); err != nil {
		return fault.Usage("-%s: %w", o.name, err).Fix("use -%s=auto, -%[1]s=on or -%[1]s=off", o.name)
	}
	return nil
}

// maxJobs is above the number of files in any release.
const maxJobs = 4096

func setJobs(s *session, o *option) error {
	value, from := s.textOrConventional(o)
	if value == "" {
		return nil
	}
	jobs, err := strconv.Atoi(value)
	if err != nil || jobs < 1 || jobs > maxJobs {
		return fault.Usage("%s is %q, which is not a whole number from 1 to %d", from, value, maxJobs).
			Fix("say how many files to compile at once, as in -jobs=4")
	}
	s.request.Jobs = jobs
	return nil
}

// textOrConventional returns an option's value, or else that of the first of its conventional variables that is set.
// Most options do not need this, since the Go API reads those variables for any caller.
func (s *session) textOrConventional(o *option) (value, from string) {
	if s.has(o) {
		return s.text(o), "-" + o.name
	}
	for _, name := range o.conventional {
		if value := strings.TrimSpace(s.machine.Env.Get(name)); value != "" {
			return value, name
		}
	}
	return "", ""
}

// fillRequest makes the request for a build from the options of a command.
func (s *session) fillRequest(c command) error {
	for _, o := range c.options() {
		if o.set != nil {
			if err := o.set(s, o); err != nil {
				return err
			}
		}
	}
	if s.typed.has(optSign) && s.request.Store == "" && c.name != "export" {
		fmt.Fprintln(s.notes, "warning: -sign has no effect without -store, because only what is put in a store or exported is signed")
	}
	return nil
}
