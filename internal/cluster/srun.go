package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
)

// attempt is how one submission of a job ended.
type attempt struct {
	job     *job
	refusal refusal
	hasRun  bool
	answer  []byte
	err     error
}

// attempt submits a job, which may wait that long for its node.
func (s *slurm) attempt(ctx context.Context, j *job, wait time.Duration) attempt {
	input, err := os.Open(j.payload)
	if err != nil {
		return attempt{job: j, err: err}
	}
	defer input.Close()
	// The user's options come after those that they may change, and before those that they may not.
	usual := []string{"--partition=" + j.node.partition, fmt.Sprint("--cpus-per-task=", max(j.cpus, 1))}
	fixed := []string{fmt.Sprint("--immediate=", int(wait.Seconds())), "--job-name=" + s.jobName, "--chdir=/", "--quiet"}
	nodes, options, env := append([]*Node{j.node}, j.peers...), s.options, s.env
	fixed = append(fixed, fmt.Sprint("--nodes=", len(nodes)), fmt.Sprint("--ntasks=", len(nodes)), "--nodelist="+namesOf(nodes))
	if len(j.peers) > 0 {
		// Only task 0 answers. A task that is stuck is ended soon after the others, and one that fails ends no other.
		fixed, options = append(fixed, "--output=0", "--wait=20", "--kill-on-bad-exit=0"), forEachNode(options)
		if gpus := env.Get("SLURM_GPUS"); gpus != "" {
			env = env.Without("SLURM_GPUS").With("SLURM_GPUS_PER_NODE=" + gpus)
		}
	}
	shell := []string{"--", "/bin/sh", "-c", unpacker + `"$@"`, "sh"}
	args := slices.Concat(usual, options, fixed, shell, s.program(j))
	out, err := run.Cmd{Path: s.env.Find("srun"), Args: args, Env: env, Stdin: input, Grace: 2 * time.Second}.Output(ctx)
	if answer, failure := findAnswer(j.args[0], out.Stdout); answer != nil || failure != nil {
		return attempt{job: j, hasRun: true, answer: answer, err: failure}
	}
	if refused := refusalIn(out.Stderr); refused != notRefused {
		return attempt{job: j, refusal: refused, err: err}
	}
	err = cmp.Or(err, errors.New("srun succeeded, but printed no result"))
	hasRun := !strings.Contains(out.Stderr, notAllocated)
	return attempt{job: j, hasRun: hasRun, err: fault.Failed("%s gave no answer: %w", j.args[0], err).Fix("check the node, and the options in -slurm")}
}

var gpusOfJob = regexp.MustCompile(`^(--gpus=|-G)`)

// forEachNode adapts options that were written for a job on one node. srun's --gpus counts those of all a job's nodes.
func forEachNode(options []string) (adapted []string) {
	for _, option := range options {
		adapted = append(adapted, gpusOfJob.ReplaceAllString(option, "--gpus-per-node="))
	}
	return adapted
}

// program returns the words that run the payload's program for a job. The binary also gets its command line, for squeue and ps to show.
func (s *slurm) program(j *job) []string {
	words := []string{"env", jobVariable + "=" + order{Args: j.commandLine()}.encode(), "./ncclbuild"}
	if s.mageTarget != "" {
		return append(words, s.mageTarget)
	}
	return append(words, j.commandLine()...)
}
