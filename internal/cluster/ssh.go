package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/selftest/meeting"
)

// ssh starts jobs with the user's own ssh, and so under their own configuration, keys and known hosts.
type ssh struct {
	env        run.Env
	mageTarget string
	notes      io.Writer
}

func newSSH(env run.Env, mageTarget string, notes io.Writer) (*ssh, error) {
	if env.Find("ssh") == "" {
		return nil, fault.Unable("ssh is not on PATH").Fix("install OpenSSH's client")
	}
	// BatchMode does not reach the ssh that a ProxyJump starts. That one has no terminal, and would ask in a window instead.
	return &ssh{env.With("SSH_ASKPASS_REQUIRE=never"), mageTarget, notes}, nil
}

// hostForm is a name, with perhaps a user before it and ranges in it, or an IPv6 address. None can be read as an option or by a shell.
var (
	hostForm  = regexp.MustCompile(`^(\w[\w.-]*@)?(?:(\w[\w.-]*(?:\[[\d,-]+\][\w.-]*)*)|([\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*))$`)
	hostEntry = regexp.MustCompile(`(?:[^\s,;\[]|\[[^\]]*\]?)+`)
)

const mostHosts = 4096

func (*ssh) nodes(_ context.Context, list string) (nodes []*Node, _ error) {
	for _, entry := range hostEntry.FindAllString(list, -1) {
		m := hostForm.FindStringSubmatch(entry)
		if m == nil {
			return nil, fault.Usage("%.80q in -hosts is not the name of a machine", entry).
				Fix("write each as HOST or USER@HOST, with commas between them. A port or a key goes in ~/.ssh/config")
		}
		names := meeting.ExpandNodes(m[2])
		if m[3] != "" {
			names = m[3:]
		}
		for _, name := range names {
			if len(nodes) == mostHosts {
				return nil, fault.Usage("-hosts names more than the limit of %d machines", mostHosts).Fix("run cluster for a part of them at a time")
			}
			if !slices.ContainsFunc(nodes, func(n *Node) bool { return strings.EqualFold(n.Name, m[1]+name) }) {
				nodes = append(nodes, &Node{Name: m[1] + name})
			}
		}
	}
	if len(nodes) == 0 {
		return nil, fault.Usage("-hosts=%.80q names no machine", list).Fix("write it as in -hosts=spark1,spark2")
	}
	return nodes, nil
}

// Nothing says beforehand how a machine is, and a job ends with its connection.
func (*ssh) readiness(*Node) readiness { return idle }
func (*ssh) refresh(context.Context)   {}
func (*ssh) recheck(context.Context)   {}
func (*ssh) cancel()                   {}
func (*ssh) surveyNote() string        { return "" }

// mostConnections is how many jobs run at once.
const mostConnections = 32

func (s *ssh) runAll(ctx context.Context, jobs []*job) {
	type outcome struct {
		job *job
		reply
	}
	ended, slots, left := make(chan outcome), semaphore.NewWeighted(mostConnections), slices.Clone(jobs)
	for _, j := range jobs {
		go func() {
			r := reply{err: slots.Acquire(ctx, 1)}
			if r.err == nil {
				r = s.run(ctx, j)
				slots.Release(1)
			}
			ended <- outcome{j, r}
		}()
	}
	for notes := time.Tick(noteEvery); len(left) > 0; {
		select {
		case o := <-ended:
			left, o.job.hasRun = slices.DeleteFunc(left, func(j *job) bool { return j == o.job }), true
			o.job.done(o.answer, o.err)
		case <-notes:
			fmt.Fprintf(s.notes, "%s: %d of %d jobs are left, such as the one on %s\n", jobs[0].args[0], len(left), len(jobs), left[0].node.Name)
		}
	}
}

// reply is the JSON that a command printed, or the reason why there is none.
type reply struct {
	answer []byte
	err    error
}

// peersGrace is how long the other tasks of a job may go on after the first has answered.
const peersGrace = 20 * time.Second

// run starts a task on each node of a job, and returns the answer of the first.
func (s *ssh) run(ctx context.Context, j *job) reply {
	// As srun does, it passes on the user's settings for NCCL.
	env := slices.DeleteFunc(slices.Clone(s.env), func(entry string) bool { return !strings.HasPrefix(entry, "NCCL_") })
	if len(j.peers) == 0 {
		return s.runOn(ctx, j, j.node, env)
	}
	names := strings.Split(namesOf(append([]*Node{j.node}, j.peers...)), ",")
	task := func(i int) run.Env { return env.With(meeting.Describe(i, names, j.node.survey.Addresses)...) }
	var peers sync.WaitGroup
	peersCtx, stop := context.WithCancel(ctx)
	defer stop()
	for i, n := range j.peers {
		peers.Go(func() { s.runOn(peersCtx, j, n, task(i+1)) }) // the first task tells of any that it does not hear from
	}
	first := s.runOn(ctx, j, j.node, task(0))
	defer time.AfterFunc(peersGrace, stop).Stop()
	peers.Wait()
	return first
}

// sshOptions make ssh fail where it would ask or wait for ever, and keep a job's input and output as they are. None touches the
// check of host keys.
var sshOptions = []string{
	"-T", "-x", "-oBatchMode=yes", "-oConnectTimeout=30", "-oServerAliveInterval=15", "-oServerAliveCountMax=4", "-oClearAllForwardings=yes",
	"-oRemoteCommand=none",
}

// remoteCommand is read by the user's login shell, which may be csh or fish, so it has no quote within its quotes. It takes the order
// and a target for Mage from the first two lines of its input.
const remoteCommand = `sh -c 'IFS= read -r ` + jobVariable + `; read -r target; export ` + jobVariable + `; ` + unpacker + `./ncclbuild $target'`

// timeLimits end a job on a machine that answers ssh and then hangs, as one with a dead mount does. A build has none.
var timeLimits = map[string]time.Duration{
	SurveyCommand: 5 * time.Minute, "install": 30 * time.Minute, "rollback": 30 * time.Minute, "selftest": 30 * time.Minute, AcrossCommand: 10 * time.Minute,
}

var (
	// turnedAway is what ssh says when a server has too many logins under way. The job has not begun then.
	turnedAway = regexp.MustCompile(`(kex|ssh)_exchange_identification`)
	hostKey    = regexp.MustCompile(`Host key verification failed`)
	notLetIn   = regexp.MustCompile(`Permission denied \(`)
)

// sshFailed is the exit status with which ssh reports a failure of its own.
const sshFailed = 255

func (s *ssh) runOn(ctx context.Context, j *job, n *Node, env run.Env) reply {
	heading := order{Args: j.commandLine(), Env: env, EndsWithReader: true}.encode() + "\n" + s.mageTarget + "\n"
	var out run.Result
	var failure error
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		if out, failure = s.connect(ctx, j, n, heading); run.ExitCode(failure) == sshFailed && turnedAway.MatchString(out.Stderr) {
			return struct{}{}, failure
		}
		return struct{}{}, nil
	}, backoff.WithMaxTries(6))
	if answer, err := findAnswer(j.args[0], out.Stdout); answer != nil || err != nil {
		return reply{answer, err}
	}
	if run.ExitCode(failure) != sshFailed {
		failure = cmp.Or(failure, errors.New("ssh succeeded, but printed no result"))
		return reply{err: fault.Failed("%s gave no answer: %w", j.args[0], failure).
			Fix("check that the machine has this one's kind of processor, sh, tar, and a temporary folder that allows programs")}
	}
	remedy := "check that `ssh " + n.Name + " true` works"
	switch {
	case hostKey.MatchString(out.Stderr):
		remedy = "run `ssh " + n.Name + " true`, and check the key that it shows before you accept it"
	case notLetIn.MatchString(out.Stderr):
		remedy = "ssh cannot ask for a password here, so put your key on that machine with ssh-copy-id, and load it with ssh-add"
	}
	return reply{err: fault.Failed("ssh cannot reach it: %s", cmp.Or(text.LastLine(out.Stderr), failure.Error())).Fix("%s", remedy)}
}

func (s *ssh) connect(ctx context.Context, j *job, n *Node, heading string) (run.Result, error) {
	payload, err := os.Open(j.payload)
	if err != nil {
		return run.Result{}, err
	}
	defer payload.Close()
	return run.Cmd{
		Path: s.env.Find("ssh"), Args: slices.Concat(sshOptions, []string{"--", n.Name, remoteCommand}), Env: s.env,
		Stdin: io.MultiReader(strings.NewReader(heading), payload), Timeout: timeLimits[j.args[0]], Grace: 2 * time.Second,
	}.Output(ctx)
}
