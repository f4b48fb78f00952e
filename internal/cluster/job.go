package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// packPayload writes a tarball of this program and some files or folders, by their names on the node, and returns its path.
func packPayload(scratch string, contents map[string]string) (string, error) {
	dir, err := os.MkdirTemp(scratch, "payload")
	if err != nil {
		return "", err
	}
	err = files.Copy("/proc/self/exe", filepath.Join(dir, "ncclbuild"), 0o755)
	for name, from := range contents {
		err = errors.Join(err, copyAll(from, filepath.Join(dir, name)))
	}
	if err != nil {
		return "", err
	}
	out, err := os.OpenFile(dir+".tar", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	return out.Name(), errors.Join(archive.Pack(out, dir), out.Close())
}

func copyAll(from, to string) error {
	if !files.IsDir(from) {
		return files.Copy(from, to, 0o644)
	}
	tree, err := files.ReadTree(from, nil)
	return errors.Join(err, tree.CopyTo(from, to))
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

// job is one command of ncclbuild's on one node, or on it and its peers at once.
type job struct {
	node    *Node
	peers   []*Node
	payload string
	cpus    int
	args    []string
	// done is called once, with the JSON that the command printed or with the reason why there is none.
	done func(answer []byte, err error)

	hasRun    bool      // Slurm has given it its nodes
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
	shell := []string{"--", "/bin/sh", "-c", launcher, "sh"}
	args := slices.Concat(usual, options, fixed, shell, s.program(slices.Concat(j.args, []string{"-json"})))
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

// answerFields names, for each command that runs on nodes, a field that its JSON always has.
var answerFields = map[string]string{
	SurveyCommand: "destination", "build": "sha256", BuildToSignCommand: "sha256", "install": "changed", "rollback": "changed", "selftest": "allreduce",
	AcrossCommand: "allreduce",
}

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
