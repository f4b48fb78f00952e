package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/selftest/meeting"
	"ncclbuild/toolchain"
)

// Under a launcher the tasks run one all-reduce together. Each surveys its own node, and introduces itself to the leader, which
// is a goroutine of task 0. The leader compares the libraries and gives each GPU a rank. Task 0 starts its ranks first, since
// they make NCCL's id, which the leader passes on. Each task reports how its ranks ended, and all get the same verdict.

// message goes between the leader and a task. One field is set.
type message struct {
	Arrival *arrival `json:",omitempty"`
	Hello   *hello   `json:",omitempty"`
	Start   *start   `json:",omitempty"`
	ID      []byte   `json:",omitempty"`
	Done    *done    `json:",omitempty"`
	Verdict *verdict `json:",omitempty"`
}

type link = meeting.Link[message]

// Node is one node of a test that a launcher has started.
type Node struct {
	Name    string       `json:"name"`
	Library string       `json:"library,omitempty"`
	Version string       `json:"version,omitempty"`
	SHA256  files.Digest `json:"sha256,omitempty"`
	Ranks   int          `json:"ranks"`
	// Fault is set if the node is itself known to be the cause of a failure, and says how.
	Fault string `json:"fault,omitempty"`
	// Unheard is set if that fault is only that the leader had no word from it.
	Unheard bool `json:"unheard,omitempty"`
}

// arrival is sent at once, and hello when the task has looked at its library and its GPUs, which may hang.
type arrival struct {
	Task int
	Name string
}

type hello struct {
	Node    Node
	Boot    string // tells apart machines that have one name
	Recipe  files.Digest
	Buses   []string // of its GPUs, by their numbers
	Skipped string   // why it has none
	Failure *failure
}

// start gives a task the consecutive ranks from First on.
type start struct {
	First, Ranks int
	Devices      []int
	ID           []byte // empty for task 0
}

type done struct {
	Passed  passed
	Failure *failure
}

type verdict struct {
	Result  Result
	Failure *failure
	// Alone tells task 0 that the tasks have only its one GPU, on which it runs the usual test.
	Alone bool
}

// failure is an error on its way to another task.
type failure struct{ Message, Fix string }

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{strings.TrimPrefix(err.Error(), failedPrefix), fault.FixOf(err)}
}

func (f *failure) err() error {
	if f == nil {
		return nil
	}
	return fault.Failed(failedPrefix+"%s", f.Message).Fix("%s", f.Fix)
}

// meetingTime is how long the tasks wait for each other to start.
func (t Test) meetingTime() time.Duration { return min(t.timeLeft()*2/3, 5*time.Minute) }

// silence is how long a task that has come may give no sign of life.
func (t Test) silence() time.Duration {
	return min(cmp.Or(t.Timeout, defaultTimeout)/3, 30*time.Second)
}

// RunAcross is one task's part in a test across nodes. A task that is not ready to test still takes part, to tell the others why.
func (t Test) RunAcross(ctx context.Context, job *meeting.Job, unready error) (Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer job.Close()
	unready = cmp.Or(unready, t.begin())
	defer os.RemoveAll(t.dir)
	if unready == nil && t.Python == "" {
		unready = fault.Unable("a test across nodes needs Python").Fix("put python3 on PATH")
	}
	conn, led, err := t.connect(ctx, job)
	if err != nil {
		return t.newResult().failed(cmp.Or(ctx.Err(), unready, err))
	}
	leader := meeting.NewLink[message](conn, t.silence())
	context.AfterFunc(ctx, leader.Close)

	var work sync.WaitGroup
	defer work.Wait() // the ranks must have ended before their folder goes
	defer stop()
	work.Go(func() {
		leader.Send(message{Arrival: &arrival{job.Task, job.Node}})
		leader.Send(message{Hello: t.introduce(ctx, job, unready)})
	})
	for {
		switch m, err := leader.Receive(); {
		case err != nil:
			return t.newResult().failed(cmp.Or(ctx.Err(), error(fault.Failed(failedPrefix+"%s %w", leaderOf(job), err).Fix("check that node"))))
		case m.Start != nil:
			work.Go(func() { leader.Send(message{Done: t.runShare(ctx, *m.Start, leader)}) })
		case m.Verdict != nil:
			leader.Close()
			<-led
			if m.Verdict.Alone && job.Task == 0 {
				t.Timeout = t.timeLeft()
				return t.Run(ctx)
			}
			if m.Verdict.Failure != nil && job.Task > 0 {
				time.Sleep(afterFailure) // a launcher ends all tasks when one fails, and task 0 has yet to print the report
			}
			m.Verdict.Result.Library = t.Library
			return m.Verdict.Result, m.Verdict.Failure.err()
		}
	}
}

func leaderOf(job *meeting.Job) string {
	if len(job.Nodes) > 0 {
		return fmt.Sprintf("task 0, on %s,", job.Nodes[0])
	}
	return "task 0"
}

// connect returns a connection to the leader, which task 0 first starts. The channel is closed once this process owes no task a verdict.
func (t Test) connect(ctx context.Context, job *meeting.Job) (_ net.Conn, _ <-chan struct{}, err error) {
	led := make(chan struct{})
	if job.Task == 0 {
		l := &leader{test: t, job: job, events: make(chan event), tasks: make([]*member, job.Tasks)}
		if err := job.Lead(ctx, func(conn net.Conn) { l.listen(ctx, conn) }); err != nil {
			return nil, nil, err
		}
		own, leaders := net.Pipe()
		go l.listen(ctx, leaders)
		go func() {
			defer close(led)
			defer leaders.Close()
			l.lead(ctx)
		}()
		return own, led, nil
	}
	close(led)
	patience := t.meetingTime()
	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	conn, err := job.Join(ctx)
	if errors.Is(err, meeting.ErrNoLeader) {
		err = fault.Failed(failedPrefix+"%s did not answer %s within %s", leaderOf(job), job.Node, patience.Round(time.Second)).Fix(meetingAdvice)
	}
	return conn, led, err
}

const meetingAdvice = "check that the nodes are up and can reach each other, and set MASTER_ADDR to the host of task 0 if they cannot find it; " + meeting.SecretAdvice

func (t Test) introduce(ctx context.Context, job *meeting.Job, err error) *hello {
	boot, _ := toolchain.BootID()
	h := &hello{Node: Node{Name: job.Node, Library: t.Library}, Boot: boot, Recipe: t.Recipe}
	if err == nil {
		h.Node.SHA256, err = files.Hash(t.Library)
	}
	if err == nil {
		var found report
		var result Result
		found, result, err = t.survey(ctx)
		h.Node.Version, h.Skipped = result.Version, result.Reason
		for _, d := range found.Devices {
			h.Buses = append(h.Buses, d.Bus)
		}
	}
	h.Failure = failureOf(err)
	return h
}

// runShare runs this task's ranks.
func (t Test) runShare(ctx context.Context, s start, leader *link) *done {
	p, idFile := placement{size: s.Ranks}, filepath.Join(t.dir, "id")
	for i, device := range s.Devices {
		p.ranks = append(p.ranks, seat{rank: s.First + i, device: device})
	}
	if s.ID == nil {
		go passOnID(ctx, idFile, leader)
	} else if err := os.WriteFile(idFile, s.ID, 0o600); err != nil {
		return &done{Failure: failureOf(err)}
	}
	result, err := t.runPass(ctx, p, t.acrossNodes(), idFile)
	return &done{result, failureOf(err)}
}

// passOnID waits for rank 0 to write NCCL's id.
func passOnID(ctx context.Context, path string, leader *link) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if id, err := files.Read(path); err == nil {
			leader.Send(message{ID: id})
			return
		}
	}
}
