package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"ncclbuild/internal/base/fault"
)

const (
	// firstTurn is how long a job first waits in Slurm's queue, and laterTurn how long it does so again while there are
	// more jobs than slots.
	firstTurn, laterTurn = 10 * time.Second, time.Minute
	// vaguePatience is how long refusals are borne that may never pass.
	vaguePatience = time.Minute
	tick          = time.Second
	noteEvery     = time.Minute
)

// queue submits the jobs of one step. Ready nodes go first, and busy ones take turns at the slots that are left.
// One goroutine, the one in runAll, changes the queue and the nodes.
type queue struct {
	*slurm
	throttle
	waiting   []*job
	submitted map[*job]time.Time
	ended     chan attempt
	lastTaken time.Time // when Slurm was last seen to take one of the jobs
}

// runAll returns when every job's done has been called.
func (s *slurm) runAll(ctx context.Context, jobs []*job) {
	q := queue{
		slurm: s, throttle: newThrottle(len(jobs)), waiting: slices.Clone(jobs),
		submitted: map[*job]time.Time{}, ended: make(chan attempt), lastTaken: time.Now(),
	}
	ticks, notes := time.Tick(tick), time.Tick(noteEvery)
	for q.submit(ctx); q.left() > 0; q.submit(ctx) {
		interrupted := ctx.Done()
		if len(q.waiting) == 0 {
			interrupted = nil // the submitted jobs end by themselves
		}
		select {
		case a := <-q.ended:
			q.settle(a)
		case now := <-ticks:
			if len(q.submitted) >= q.slots {
				q.grow(now)
			}
		case <-notes:
			fmt.Fprintf(s.notes, "%s: %d of %d jobs are left, such as the one on %s\n", jobs[0].args[0], q.left(), len(jobs), q.example().Name)
		case <-interrupted:
		}
	}
}

func (q *queue) left() int { return len(q.waiting) + len(q.submitted) }

func (q *queue) example() *Node {
	for j := range q.submitted {
		return j.node
	}
	return q.waiting[0].node
}

// submit starts as many of the waiting jobs as it may.
func (q *queue) submit(ctx context.Context) {
	if ctx.Err() != nil {
		q.failWaiting(ctx.Err())
	}
	if len(q.waiting) == 0 || !q.allows(len(q.submitted), time.Now()) {
		return
	}
	q.refresh(ctx)
	if q.bootNone {
		q.waiting = slices.DeleteFunc(q.waiting, func(j *job) bool {
			if q.readiness(j.node) == poweredDown {
				j.node.leaveDown()
			}
			return j.node.Outcome == PoweredDown
		})
	}
	for now := time.Now(); q.allows(len(q.submitted), now); {
		j := q.next(now)
		if j == nil {
			return
		}
		wait := q.turn(j, now)
		q.waiting = slices.DeleteFunc(q.waiting, func(other *job) bool { return other == j })
		q.submitted[j] = now
		if q.readiness(j.node) == poweredDown {
			j.node.booted = true
		}
		go func() { q.ended <- q.attempt(ctx, j, wait) }()
	}
}

// next chooses among the jobs that have had the fewest turns the one whose node is most ready. A node that has become
// idle goes before all others. It returns nil if no job should start now.
func (q *queue) next(now time.Time) (best *job) {
	booting, justAsked := 0, false
	for j, since := range q.submitted {
		r := q.readiness(j.node)
		if r == poweredDown {
			booting++
		}
		justAsked = justAsked || r < poweredDown && now.Sub(since) < tick
	}
	// Nothing cuts a boot short. So that boots never take the slots of ready nodes, they start only when Slurm has had
	// time to refuse the jobs for those, and they leave a quarter of the slots to others that wait.
	othersWait := slices.ContainsFunc(q.waiting, func(j *job) bool { return q.readiness(j.node) != poweredDown })
	mayBoot := !justAsked && (!othersWait || booting < max(q.slots*3/4, 1))
	for _, j := range q.waiting {
		if now.Before(j.notBefore) || q.readiness(j.node) == poweredDown && !mayBoot {
			continue
		}
		if best == nil || q.compare(j, best) < 0 {
			best = j
		}
	}
	return best
}

func (q *queue) compare(a, b *job) int {
	turns := func(j *job) int {
		if q.readiness(j.node) == idle && j.busyAs != j.node.state {
			return 0
		}
		return j.turns
	}
	return cmp.Or(cmp.Compare(turns(a), turns(b)), cmp.Compare(q.readiness(a.node), q.readiness(b.node)))
}

// turn returns how long a job may wait in Slurm's queue. When no other needs its slot, it keeps its place there to the end.
func (q *queue) turn(j *job, now time.Time) time.Duration {
	left := q.patience
	if j.turns > 0 {
		left -= now.Sub(j.busySince)
	}
	switch {
	case q.left() == 1:
	case j.turns == 0:
		left = min(left, firstTurn)
	case q.left() > q.certain():
		left = min(left, laterTurn)
	}
	return max(left.Round(time.Second), time.Second)
}

// settle ends a job, or puts it back among those that wait.
func (q *queue) settle(a attempt) {
	j, now := a.job, time.Now()
	began := q.submitted[j]
	delete(q.submitted, j)
	if a.refusal == atLimit || a.refusal == perhapsAtLimit {
		q.waiting = append(q.waiting, j)
		q.backOff(a, now)
		return
	}
	q.lastTaken = now
	q.freed()
	if a.refusal == notRefused {
		j.hasRun = a.hasRun
		j.done(a.answer, a.err)
		return
	}
	if j.turns == 0 {
		j.busySince = began
	}
	if now.Sub(j.busySince) >= q.patience-time.Second {
		busy := fault.Failed("it was still busy (%s) after %s, so its %s job did not start", j.node.state, q.patience, j.args[0])
		if len(j.peers) > 0 {
			busy = fault.Failed("the %d nodes were not free at the same time within %s", 1+len(j.peers), q.patience)
		}
		j.done(nil, busy.Fix("run cluster again later, or wait longer with -slurm=--immediate=SECONDS"))
		return
	}
	// Slurm may say at once that a node is busy, and should not be asked again at once.
	j.turns++
	j.busyAs, j.notBefore = j.node.state, began.Add(min(time.Duration(j.turns)*time.Second, firstTurn))
	q.waiting = append(q.waiting, j)
}

// backOff slows down after a refusal, and gives up when Slurm has taken no job for too long.
func (q *queue) backOff(a attempt, now time.Time) {
	q.refused(now)
	if !q.toldOfLimit {
		q.toldOfLimit = true
		fmt.Fprintf(q.notes, "Slurm refused a job; trying it again, with fewer jobs submitted at once (%v)\n", a.err)
	}
	patience := q.patience
	if a.refusal == perhapsAtLimit {
		patience = min(patience, vaguePatience)
	}
	if len(q.submitted) == 0 && now.Sub(q.lastTaken) >= patience {
		q.failWaiting(fault.Failed("Slurm took no job for %s: %w", patience, a.err).
			Fix("check your other jobs with `squeue --me`, and the account, QOS and time in -slurm"))
	}
}

func (q *queue) failWaiting(err error) {
	for _, j := range q.waiting {
		j.done(nil, err)
	}
	q.waiting = nil
}
