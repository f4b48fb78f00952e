package dotted

import (
	"fmt"
	"slices"
	"strings"
)

// Constraint is a condition on versions, such as ">= 2.12, < 2.15". The zero value allows every version.
type Constraint struct{ terms []term }

// term is one comparison.
type term struct {
	bound Version
	holds func(order int) bool
	// series is how many numbers must equal the bound's. With "~> 2.29.0" those are all but the last.
	series int
}

var operators = map[string]func(order int) bool{
	"": func(o int) bool { return o == 0 }, "=": func(o int) bool { return o == 0 }, "!=": func(o int) bool { return o != 0 },
	"<": func(o int) bool { return o < 0 }, "<=": func(o int) bool { return o <= 0 },
	">": func(o int) bool { return o > 0 }, ">=": func(o int) bool { return o >= 0 }, "~>": func(o int) bool { return o >= 0 },
}

// ParseConstraint reads a condition, which may be empty.
func ParseConstraint(s string) (c Constraint, _ error) {
	if s == "" {
		return c, nil
	}
	for part := range strings.SplitSeq(s, ",") {
		part = strings.TrimSpace(part)
		digits := strings.TrimLeft(part, "=!<>~")
		operator := strings.TrimSuffix(part, digits)
		bound, err := Parse(digits)
		if err != nil || operators[operator] == nil {
			return Constraint{}, fmt.Errorf("%.80q is not a condition on versions", s)
		}
		t := term{bound: bound, holds: operators[operator]}
		if operator == "~>" {
			t.series = strings.Count(digits, ".")
		}
		c.terms = append(c.terms, t)
	}
	return c, nil
}

// Empty reports whether there is no condition.
func (c Constraint) Empty() bool { return c.terms == nil }

// Allows reports whether a version meets the condition. An unknown version meets only the empty one.
func (c Constraint) Allows(v Version) bool {
	for _, t := range c.terms {
		if !v.Known() || !t.holds(v.Compare(t.bound)) || !slices.Equal(v.v.parts[:t.series], t.bound.v.parts[:t.series]) {
			return false
		}
	}
	return true
}
