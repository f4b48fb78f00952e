package dotted

import (
	version "github.com/hashicorp/go-version"

	"ncclbuild/internal/base/memo"
)

// Constraint is a condition on versions, such as ">= 2.12, < 2.15". The zero value allows every version.
type Constraint struct {
	all     version.Constraints
	answers *memo.Table[[4]int, bool] // one plan asks the same few questions many thousand times
}

// ParseConstraint reads a condition, which may be empty.
func ParseConstraint(s string) (Constraint, error) {
	if s == "" {
		return Constraint{}, nil
	}
	all, err := version.NewConstraint(s)
	return Constraint{all, new(memo.Table[[4]int, bool])}, err
}

// Empty reports whether there is no condition.
func (c Constraint) Empty() bool { return c.all == nil }

// Allows reports whether a version meets the condition. An unknown version meets only the empty one.
func (c Constraint) Allows(v Version) bool {
	if c.Empty() || !v.Known() {
		return c.Empty()
	}
	return c.answers.Get(v.v.parts, func() bool { return c.all.Check(v.v.Version) })
}
