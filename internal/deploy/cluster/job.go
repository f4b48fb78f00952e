package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// packPayload writes a tarball of this program and some files, by their names on the node, and returns its path.
func packPayload(scratch string, contents map[string]string) (string, error) {
	dir, err := os.MkdirTemp(scratch, "payload")
	if err != nil {
		return "", err
	}
	err = files.Copy("/proc/self/exe", filepath.Join(dir, "ncclbuild"), 0o755)
	for name, from := range contents {
		err = errors.Join(err, files.Copy(from, filepath.Join(dir, name), 0o644))
	}
	if err != nil {
		return "", err
	}
	out, err := os.Create(dir + ".tar")
	if err != nil {
		return "", err
	}
	return out.Name(), errors.Join(archive.Pack(out, dir, ""), out.Close())
}

// launcher unpacks a payload from standard input and runs it, so that nodes need share no file with us. It is
// constant: what the user typed reaches it only as arguments.
const launcher = `d=$(mktemp -d) || exit; trap 'rm -rf "$d"' EXIT; trap 'exit 1' INT TERM; cd "$d" && tar -xf - && "$@"`

// mageJobVariable holds the command line of a job for a compiled magefile, whose own command line is Mage's to read.
const mageJobVariable = "_NCCLBUILD_JOB"

// MageJob returns the command line that a compiled magefile is to run, if cluster has started it on a node.
func MageJob(env run.Env) (args []string, isJob bool) {
	err := json.Unmarshal([]byte(env.Get(mageJobVariable)), &args)
	return args, err == nil && len(args) > 0
}

// program returns the words that run the payload's program with those arguments.
func (s *slurm) program(args []string) []string {
	if !s.fromMage {
		return append([]string{"./ncclbuild"}, args...)
	}
	// The target that we were started by is sure to be there, under whatever name the magefile has imported it.
	target := "nccl:cluster"
	for _, word := range os.Args[1:] {
		if name := strings.ToLower(word); strings.HasSuffix(name, ":"+target) && !strings.HasPrefix(name, "-") {
			target = name
		}
	}
	encoded, _ := json.Marshal(args)
	return []string{"env", mageJobVariable + "=" + string(encoded), "./ncclbuild", target}
}

// job is one command of ncclbuild's on one node.
type job struct {
	node    *Node
	payload string
	cpus    int
	args    []string
	// done is called once, with the JSON that the command printed or with the reason why there is none.
	done func(answer []byte, err error)

	turns     int       // how often its node was found busy
	busySince time.Time // when the first of those turns began
	busyAs    state     // the node's state at the last
	notBefore time.Time
}

// newJob returns a job for one CPU, whose answer is decoded for done.
func newJob[T any](n *Node, payload string, args []string, done func(T, error)) *job {
	return &job{node: n, payload: payload, cpus: 1, args: args, done: func(answer []byte, err error) {
		var result T
		if err == nil {
			err = json.Unmarshal(answer, &result)
		}
		done(result, err)
	}}
}

// attempt is how one submission of a job ended.
type attempt struct {
	job     *job
	refusal refusal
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
	fixed := []string{fmt.Sprint("--immediate=", int(wait.Seconds())), "--job-name=" + s.jobName, "--nodes=1", "--ntasks=1", "--nodelist=" + j.node.Name, "--chdir=/", "--quiet"}
	shell := []string{"--", "/bin/sh", "-c", launcher, "sh"}
	args := slices.Concat(usual, s.options, fixed, shell, s.program(slices.Concat(j.args, []string{"-json"})))
	out, err := run.Cmd{Path: s.env.Find("srun"), Args: args, Env: s.env, Stdin: input, Grace: 2 * time.Second}.Output(ctx)
	if answer, failure := findAnswer(j.args[0], out.Stdout); answer != nil || failure != nil {
		return attempt{job: j, answer: answer, err: failure}
	}
	if refused := refusalIn(out.Stderr); refused != notRefused {
		return attempt{job: j, refusal: refused, err: err}
	}
	err = cmp.Or(err, errors.New("srun succeeded, but printed no result"))
	return attempt{job: j, err: fault.Failed("%s gave no answer: %w", j.args[0], err).Fix("check the node, and the options in -slurm")}
}

// answerFields names, for each command that runs on nodes, a field that its JSON always has.
var answerFields = map[string]string{SurveyCommand: "destination", "build": "sha256", "install": "changed", "rollback": "changed", "selftest": "allreduce"}

// findAnswer picks a command's JSON, or the failure that it reports, out of a job's output. srun and a site's prologs
// and epilogs may print anything around it, JSON included. Both results are nil if it is not there.
func findAnswer(command, output string) (json.RawMessage, error) {
	for start := strings.IndexByte(output, '{'); start >= 0; start = strings.IndexByte(output, '{') {
		output = output[start:]
		var fields map[string]json.RawMessage
		decoder := json.NewDecoder(strings.NewReader(output))
		if decoder.Decode(&fields) != nil {
			output = output[1:]
			continue
		}
		var failure struct{ Message, Fix string }
		if json.Unmarshal(fields["error"], &failure) == nil && failure.Fix != "" {
			return nil, fault.Failed("%s: %s", command, failure.Message).Fix("%s", failure.Fix)
		}
		if fields[answerFields[command]] != nil {
			return json.RawMessage(output[:decoder.InputOffset()]), nil
		}
		output = output[decoder.InputOffset():]
	}
	return nil, nil
}
