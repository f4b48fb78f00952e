package cluster

import (
	"io"
	"slices"
	"testing"
	"time"
)

func queueOf(slots int, states ...state) *queue {
	q := &queue{slurm: &slurm{patience: usualPatience, notes: io.Discard}, throttle: throttle{slots: slots, most: 512}, submitted: map[*job]time.Time{}}
	for _, s := range states {
		q.waiting = append(q.waiting, &job{node: &Node{state: s}})
	}
	return q
}

func TestReadyNodesGoFirstAndBootsLeaveRoom(t *testing.T) {
	q, now := queueOf(4, "allocated", "idle~", "idle~", "idle~", "idle~", "mixed", "idle"), time.Now()
	var order []state
	for j := q.next(now); j != nil; j = q.next(now) {
		order, q.submitted[j] = append(order, j.node.state), now
		q.waiting = slices.DeleteFunc(q.waiting, func(other *job) bool { return other == j })
		now = now.Add(tick)
	}
	if want := []state{"idle", "mixed", "idle~", "idle~", "idle~", "allocated", "idle~"}; !slices.Equal(order, want) {
		t.Errorf("%v, want %v", order, want)
	}
}

func TestABusyNodeKeepsItsSlotOnlyIfNoOtherNeedsIt(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		slots, turns int
		want         time.Duration
	}{{2, 0, firstTurn}, {3, 0, firstTurn}, {2, 1, laterTurn}, {3, 1, usualPatience - time.Minute}} {
		q := queueOf(c.slots, "allocated", "allocated", "allocated")
		j := q.waiting[0]
		j.turns, j.busySince = c.turns, now.Add(-time.Minute)
		if got := q.turn(j, now); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestTheThrottleGrowsAndBacksOff(t *testing.T) {
	th, now := throttle{slots: firstSlots, most: 200}, time.Now()
	for range 3 {
		th.grow(now)
	}
	if th.slots != 200 {
		t.Errorf("%d slots with no refusal", th.slots)
	}
	for range 180 {
		th.refused(now)
	}
	if th.allows(0, now) || !th.allows(19, now.Add(firstPause)) || th.allows(20, now.Add(firstPause)) {
		t.Errorf("after Slurm took 20 of 200: %+v", th)
	}
	var pauses []time.Duration
	for range 6 {
		now = th.resumes
		th.grow(now)
		th.refused(now)
		pauses = append(pauses, th.pause/time.Second)
	}
	if th.freed(); !slices.Equal(pauses, []time.Duration{2, 4, 8, 16, 30, 30}) || !th.allows(19, now) {
		t.Errorf("pauses of %d seconds, and then %+v", pauses, th)
	}
}
