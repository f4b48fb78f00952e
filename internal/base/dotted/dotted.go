// Package dotted compares version numbers such as 12.6.85 and 470.82.01.
package dotted

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Version is a dotted version number. The zero value means unknown, and is older than any other.
type Version struct{ v *parsed }

type parsed struct {
	text  string
	parts [4]int
}

var number = regexp.MustCompile(`\d{1,9}(\.\d{1,9}){0,3}`)

// Find returns the first dotted number in s, or the zero Version.
func Find(s string) Version {
	p := &parsed{text: number.FindString(s)}
	if p.text == "" {
		return Version{}
	}
	for i, part := range strings.Split(p.text, ".") {
		p.parts[i], _ = strconv.Atoi(part)
	}
	return Version{p}
}

// Parse reads a text that is one dotted number, apart from spaces and a leading v.
func Parse(s string) (Version, error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s)), "v")
	if v := Find(digits); v.Known() && v.String() == digits {
		return v, nil
	}
	return Version{}, fmt.Errorf("%.80q is not a version number", s)
}

// Known reports whether v holds a number.
func (v Version) Known() bool { return v.v != nil }

func (v Version) part(i int) int {
	if v.v == nil {
		return 0
	}
	return v.v.parts[i]
}

// Major returns the first number.
func (v Version) Major() int { return v.part(0) }

// Minor returns the second number.
func (v Version) Minor() int { return v.part(1) }

// Patch returns the third number.
func (v Version) Patch() int { return v.part(2) }

// Series returns v cut to major and minor.
func (v Version) Series() Version {
	if v.v == nil {
		return v
	}
	return Find(fmt.Sprintf("%d.%d", v.Major(), v.Minor()))
}

// Compare orders versions as cmp.Compare orders numbers.
func (v Version) Compare(w Version) int {
	switch {
	case v.v != nil && w.v != nil:
		return slices.Compare(v.v.parts[:], w.v.parts[:])
	case v.v != nil:
		return 1
	case w.v != nil:
		return -1
	}
	return 0
}

// Less reports whether v is older than w.
func (v Version) Less(w Version) bool { return v.Compare(w) < 0 }

// Equal reports whether v and w are the same number.
func (v Version) Equal(w Version) bool { return v.Compare(w) == 0 }

// Satisfies reports whether v meets constraints such as ">= 2.12, < 2.15". Empty constraints always hold, and
// malformed ones never do.
func (v Version) Satisfies(constraints string) bool {
	c, err := ParseConstraint(constraints)
	return err == nil && c.Allows(v)
}

func (v Version) String() string {
	if v.v == nil {
		return ""
	}
	return v.v.text
}

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Version) UnmarshalText(data []byte) error {
	*v = Find(string(data))
	return nil
}
