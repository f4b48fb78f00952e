package cluster

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	firstSlots   = 32
	firstPause   = time.Second
	longestPause = 30 * time.Second
)

// throttle finds out how many jobs Slurm takes at once. Users cannot always read their limits, and their other jobs
// count against them too, so it goes by the refusals.
type throttle struct {
	slots   int // how many jobs may be submitted at once
	most    int
	fewest  int // the fewest slots that a refusal has left, or zero if there was none
	pause   time.Duration
	resumes time.Time
}

func newThrottle(jobs int) throttle {
	most := min(jobs, mostSruns())
	return throttle{slots: min(firstSlots, most), most: most}
}

// mostSruns is how many srun processes this host can bear. Each takes some threads, ports and open files.
func mostSruns() int {
	most := uint64(512)
	for _, resource := range []int{unix.RLIMIT_NOFILE, unix.RLIMIT_NPROC} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			most = min(most, limit.Cur/16)
		}
	}
	return max(int(most), 1)
}

func (t *throttle) allows(submitted int, now time.Time) bool {
	return submitted < t.slots && !now.Before(t.resumes)
}

// refused gives up a slot, and pauses for twice as long as the last time. Refusals that come together share one pause.
func (t *throttle) refused(now time.Time) {
	t.slots = max(t.slots-1, 1)
	if t.fewest == 0 || t.slots < t.fewest {
		t.fewest = t.slots
	}
	if !now.Before(t.resumes) {
		t.pause = min(max(2*t.pause, firstPause), longestPause)
		t.resumes = now.Add(t.pause)
	}
}

// freed ends the pause, because one of our jobs has left Slurm's queue.
func (t *throttle) freed() { t.pause, t.resumes = 0, time.Time{} }

// grow adds slots: quickly until the first refusal, and one at a time after it.
func (t *throttle) grow(now time.Time) {
	switch {
	case t.fewest == 0:
		t.slots = min(2*t.slots, t.most)
	case !now.Before(t.resumes):
		t.slots = min(t.slots+1, t.most)
	}
}

// certain is how many jobs can be expected to fit in Slurm's queue together.
func (t *throttle) certain() int {
	if t.fewest > 0 {
		return t.fewest
	}
	return t.slots
}
