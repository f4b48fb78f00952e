package selftest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"ncclbuild/internal/selftest/meeting"
)

// leader directs a test across nodes. One goroutine, the one in lead, reads the events and changes the members.
type leader struct {
	test   Test
	job    *meeting.Job
	events chan event
	tasks  []*member // nil for one that has not come
	result Result
}

// member is what the leader knows of a task.
type member struct {
	Task int
	hello
	isReady bool // its hello has come
	link    *link
	start   start
	done    *done
	lost    error // how its link ended
}

// event is a message from a task, or the end of its link.
type event struct {
	from *member
	message
	err error
}

// afterFailure is how long the other tasks are still heard. The first to fail has often only lost a peer that is about to say why.
const afterFailure = 2 * time.Second

// listen turns what a connection says into events.
func (l *leader) listen(ctx context.Context, conn net.Conn) {
	from := &member{link: meeting.NewLink[message](conn, l.test.silence())}
	for e := (event{from: from}); e.err == nil; {
		e.message, e.err = from.link.Receive()
		select {
		case l.events <- e:
		case <-ctx.Done():
			e.err = ctx.Err()
		}
	}
	from.link.Close()
}

// until handles events until something holds or the time is up.
func (l *leader) until(ctx context.Context, limit time.Duration, holds func() bool) {
	for timeUp := time.After(limit); !holds(); {
		select {
		case e := <-l.events:
			l.handle(e)
		case <-timeUp:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (l *leader) handle(e event) {
	switch m := e.from; {
	case e.err != nil:
		m.lost = e.err
	case e.Arrival != nil && e.Arrival.Task >= 0 && e.Arrival.Task < len(l.tasks) && l.tasks[e.Arrival.Task] == nil:
		m.Task, m.Node.Name, l.tasks[e.Arrival.Task] = e.Arrival.Task, e.Arrival.Name, m
	case e.Hello != nil:
		m.hello, m.isReady = *e.Hello, true
	case e.Done != nil:
		m.done = e.Done
	case e.ID != nil:
		l.tell(l.working()[1:], func(other *member) message {
			s := other.start
			s.ID = e.ID
			return message{Start: &s}
		})
	}
}

// tell sends to all at once, so that a task that does not read delays no other.
func (l *leader) tell(members []*member, what func(*member) message) {
	var all sync.WaitGroup
	for _, m := range members {
		all.Go(func() { m.link.Send(what(m)) })
	}
	all.Wait()
}

// those returns the tasks that have come, and of which something holds.
func (l *leader) those(holds func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(l.tasks), func(m *member) bool { return m == nil || !holds(m) })
}

func (l *leader) present() []*member { return l.those(func(*member) bool { return true }) }

func (l *leader) working() []*member {
	return l.those(func(m *member) bool { return len(m.start.Devices) > 0 })
}

func (l *leader) lead(ctx context.Context) {
	l.result = l.test.newResult()
	patience := l.test.meetingTime()
	l.until(ctx, patience, func() bool {
		return !slices.ContainsFunc(l.tasks, func(m *member) bool { return m == nil || !m.isReady && m.lost == nil })
	})
	failed, gpus := l.checkMembers(patience), 0
	if failed == nil {
		gpus = l.assignRanks()
	}
	if gpus > 1 {
		failed = l.run(ctx)
	}
	if failed != nil {
		l.result.AllReduce, l.result.Reason = Failed, failed.Message
	}
	l.listNodes()
	isListening := func(m *member) bool { return m.lost == nil }
	l.tell(l.those(isListening), func(m *member) message {
		v := verdict{l.result, failed, gpus == 1}
		if v.Result.Version = m.Node.Version; m.Task > 0 { // only task 0 prints these, which grow with the nodes
			v.Result.Nodes, v.Result.Log = nil, nil
		}
		return message{Verdict: &v}
	})
	// A connection that is closed with signs of life unread is reset, which can take the verdict with it.
	l.until(ctx, afterFailure, func() bool { return len(l.those(isListening)) == 0 })
}

// assignRanks gives each GPU of a node to the least busy of the tasks that see it. It returns the number of GPUs.
func (l *leader) assignRanks() int {
	type gpu struct{ node, boot, bus string }
	var gpus []gpu
	seenBy := map[gpu][]*member{}
	for _, m := range l.tasks {
		for _, bus := range m.Buses {
			g := gpu{m.Node.Name, m.Boot, bus}
			if seenBy[g] = append(seenBy[g], m); len(seenBy[g]) == 1 {
				gpus = append(gpus, g)
			}
		}
	}
	if len(gpus) < 2 {
		l.result.Reason = cmp.Or(l.tasks[0].Skipped, "the tasks have one GPU between them, which task 0 tests")
		return len(gpus)
	}
	for _, g := range gpus {
		m := slices.MinFunc(seenBy[g], func(a, b *member) int { return len(a.start.Devices) - len(b.start.Devices) })
		m.start.Devices = append(m.start.Devices, slices.Index(m.Buses, g.bus))
	}
	for _, m := range l.tasks {
		m.start.First, m.start.Ranks = l.result.Ranks, len(gpus)
		l.result.Ranks += len(m.start.Devices)
	}
	l.result.GPUs = l.result.Ranks
	return len(gpus)
}

// run starts the ranks, and waits for all of them or for the first failure.
func (l *leader) run(ctx context.Context) *failure {
	working := l.working()
	working[0].link.Send(message{Start: &working[0].start})
	hasFailed := func(m *member) bool { return m.done != nil && m.done.Failure != nil }
	isRunning := func(m *member) bool { return m.done == nil && m.lost == nil }
	allEnded := func() bool { return !slices.ContainsFunc(working, isRunning) }
	l.until(ctx, l.test.timeLeft(), func() bool {
		return allEnded() || slices.ContainsFunc(l.tasks, func(m *member) bool { return hasFailed(m) || m.lost != nil })
	})
	firstToFail := l.those(hasFailed)
	l.until(ctx, afterFailure, allEnded)

	if failed := l.nameLost(); failed != nil {
		return failed
	}
	if failed := append(firstToFail, l.those(hasFailed)...); len(failed) > 0 {
		// A task whose peer has gone only has a call that fails. One whose own rank has crashed says so.
		m := failed[max(slices.IndexFunc(failed, func(m *member) bool { return m.done.Passed.Crashed }), 0)]
		crashedElsewhere := func(other *member) bool { return other.done.Passed.Crashed && other.Node.Name != m.Node.Name }
		if l.result.Log = m.done.Passed.Log; m.done.Passed.Crashed && !slices.ContainsFunc(failed, crashedElsewhere) {
			m.Node.Fault = m.done.Failure.Message
		}
		return &failure{fmt.Sprintf("on %s, %s", m.Node.Name, m.done.Failure.Message), m.done.Failure.Fix}
	}
	if !allEnded() {
		return &failure{fmt.Sprintf("the ranks on %s did not end in time", nodesOf(slices.DeleteFunc(working, func(m *member) bool { return !isRunning(m) }))), "test each node alone, and then fewer of them together"}
	}
	l.result.AllReduce, l.result.Collectives = Passed, working[0].done.Passed.Collectives
	for _, m := range working {
		l.result.add(m.done.Passed.Route)
		slowest := &l.result.Collectives[0].BusGBPerSecond
		*slowest = min(*slowest, m.done.Passed.Collectives[0].BusGBPerSecond)
	}
	return nil
}

// listNodes adds a row for each node that has come.
func (l *leader) listNodes() {
	rows := map[string]int{}
	for _, m := range l.present() {
		i, isListed := rows[m.Node.Name]
		if !isListed {
			i, rows[m.Node.Name] = len(l.result.Nodes), len(l.result.Nodes)
			l.result.Nodes = append(l.result.Nodes, m.Node)
		}
		row := &l.result.Nodes[i]
		if row.Ranks += len(m.start.Devices); row.Fault == "" {
			row.Fault, row.Unheard = m.Node.Fault, m.Node.Unheard
		}
	}
	slices.SortFunc(l.result.Nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
}
