package dotted

import "testing"

func TestSatisfies(t *testing.T) {
	for _, c := range []struct {
		version, constraint string
		want                bool
	}{
		{"2.9.9", "< 2.10", true}, {"12.0", ">= 12", true}, {"12", "= 12.0.0", true}, {"450.80.02", "450.80.2", true},
		{"2.18.6", ">= 2.18, < 2.18.6", false}, {"2.18.5", ">=2.18,<2.18.6", true}, {"9.0", "> 9", false}, {"9.0", "<= 9", true}, {"9.0", "!= 9", false},
		{"12.9", "~> 12.0", true}, {"13.0", "~> 12.0", false}, {"12.6.9", "~> 12.6.1", true}, {"12.7", "~> 12.6.1", false},
		{"", "", true}, {"", "< 1", false}, {"1", "=> 1", false}, {"1", "about 1", false},
	} {
		if got := Find(c.version).Satisfies(c.constraint); got != c.want {
			t.Errorf("%q satisfies %q: %v", c.version, c.constraint, got)
		}
	}
}

func TestAnUnknownVersionIsTheOldest(t *testing.T) {
	if unknown := Find("none"); !unknown.Less(Find("0")) || Find("0").Less(unknown) || !unknown.Equal(Version{}) {
		t.Error("it is not")
	}
}
