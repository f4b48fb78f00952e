package cluster

import (
	"slices"
	"sort"
)

// suspects is the smallest part of a failing group that a search could blame.
type suspects[T any] struct {
	members []T
	// beyond is set if the fault may lie in more than the members, because no two of three that were tried could work together.
	beyond bool
}

// narrow finds the member, the pair or the group that makes a test of all fail. It takes a member by itself to pass, and calls
// fails at most 2*log2(n)+6 times.
//
// The shortest beginning of the list that fails ends in one suspect. The shortest beginning that fails together with that suspect
// ends in the other. Each of the two is then tried with a third, which tells a broken member from a broken path between them.
func narrow[T comparable](all []T, fails func([]T) bool) suspects[T] {
	last := 1 + sort.Search(len(all)-2, func(i int) bool { return fails(all[:i+2]) })
	with := func(n int) []T { return append(slices.Clone(all[:n]), all[last]) }
	first := sort.Search(last-1, func(i int) bool { return fails(with(i + 1)) })
	a, b := all[first], all[last]
	if first > 0 && !fails([]T{a, b}) {
		return suspects[T]{members: with(first + 1)}
	}
	others := slices.DeleteFunc(slices.Clone(all), func(m T) bool { return m == a || m == b })
	if len(others) == 0 {
		return suspects[T]{members: []T{a, b}}
	}
	third := others[0]
	aFails, bFails := fails([]T{a, third}), fails([]T{b, third})
	if aFails && bFails && len(others) > 1 { // the third may be broken too
		third = others[len(others)-1]
		aFails, bFails = fails([]T{a, third}), fails([]T{b, third})
		if aFails && bFails && !fails([]T{others[0], third}) {
			return suspects[T]{members: []T{a}} // both are broken, and the next search finds the other
		}
	}
	switch {
	case aFails && bFails:
		return suspects[T]{members: []T{a, b, third}, beyond: true}
	case aFails:
		return suspects[T]{members: []T{a}}
	case bFails:
		return suspects[T]{members: []T{b}}
	}
	return suspects[T]{members: []T{a, b}}
}
