package cluster

import (
	"math/bits"
	"slices"
	"testing"
)

// narrowed searches among the numbers below n, of which a group fails if isBad says so.
func narrowed(t *testing.T, n int, isBad func(has func(int) bool) bool) suspects[int] {
	t.Helper()
	all, rounds := make([]int, n), 0
	for i := range all {
		all[i] = i
	}
	found := narrow(all, func(group []int) bool {
		if rounds++; len(group) < 2 {
			t.Errorf("%v was tested alone", group)
		}
		return isBad(func(member int) bool { return slices.Contains(group, member) })
	})
	if rounds > 2*bits.Len(uint(n-1))+6 {
		t.Errorf("%d rounds for %d nodes", rounds, n)
	}
	return found
}

func TestAnyBrokenNodeOrPathIsFound(t *testing.T) {
	for _, n := range []int{3, 4, 5, 33} {
		for a := range n {
			if got := narrowed(t, n, func(has func(int) bool) bool { return has(a) }); !slices.Equal(got.members, []int{a}) {
				t.Errorf("node %d of %d: %+v", a, n, got)
			}
			for b := a + 1; b < n; b++ {
				if got := narrowed(t, n, func(has func(int) bool) bool { return has(a) && has(b) }); !slices.Equal(got.members, []int{a, b}) || got.beyond {
					t.Errorf("the path from %d to %d of %d: %+v", a, b, n, got)
				}
				got := narrowed(t, n, func(has func(int) bool) bool { return has(a) || has(b) })
				if n > 4 && !got.beyond && !slices.Equal(got.members, []int{a}) && !slices.Equal(got.members, []int{b}) {
					t.Errorf("nodes %d and %d of %d: %+v", a, b, n, got)
				}
			}
		}
	}
}

func TestOtherFaultsAreNotBlamedOnOneNode(t *testing.T) {
	if got := narrowed(t, 1000, func(func(int) bool) bool { return true }); !got.beyond {
		t.Errorf("a fault of all: %+v", got)
	}
	if got := narrowed(t, 2, func(has func(int) bool) bool { return has(1) }); len(got.members) != 2 {
		t.Errorf("one of two: %+v", got)
	}
	got := narrowed(t, 1000, func(has func(int) bool) bool { return has(1) && has(3) && has(700) })
	if !slices.Equal(got.members, []int{0, 1, 2, 3, 700}) {
		t.Errorf("a fault that needs three: %+v", got)
	}
}

func TestGPUsAreAskedForOnEachNode(t *testing.T) {
	got := forEachNode([]string{"--gpus=a100:2", "-G4", "--gpus-per-task=1", "--gres=gpu:2"})
	if !slices.Equal(got, []string{"--gpus-per-node=a100:2", "--gpus-per-node=4", "--gpus-per-task=1", "--gres=gpu:2"}) {
		t.Error(got)
	}
}
