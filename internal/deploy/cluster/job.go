package cluster

import (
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

// patience is how long a job waits for its node, so that one busy node cannot hold up the others for ever.
const patience = 30 * time.Minute

// job is one command of ncclbuild's on one node.
type job struct {
	node    *Node
	payload string
	cpus    int
	args    []string
}

// runJob runs a job, and decodes the JSON that it prints.
func runJob[T any](ctx context.Context, s *slurm, j job) (result T, err error) {
	input, err := os.Open(j.payload)
	if err != nil {
		return result, err
	}
	defer input.Close()
	// The user's options come after those that they may change, and before those that they may not.
	usual := []string{"--partition=" + j.node.partition, fmt.Sprint("--cpus-per-task=", max(j.cpus, 1)), fmt.Sprint("--immediate=", patience.Seconds())}
	fixed := []string{"--job-name=" + s.jobName, "--nodes=1", "--ntasks=1", "--nodelist=" + j.node.Name, "--chdir=/", "--quiet"}
	shell := []string{"--", "/bin/sh", "-c", launcher, "sh"}
	args := slices.Concat(usual, s.options, fixed, shell, s.program(append(j.args, "-json")))
	out, err := run.Cmd{Path: s.env.Find("srun"), Args: args, Env: s.env, Stdin: input, Grace: 2 * time.Second}.Output(ctx)
	answer := []byte(out.Stdout[max(strings.Index(out.Stdout, "{\n"), 0):])
	var failure struct {
		Error *struct{ Message, Fix string }
	}
	switch {
	case json.Unmarshal(answer, &failure) != nil:
		return result, fault.Failed("%s gave no answer: %v", j.args[0], err).Fix("check the node, and the options in -slurm; --immediate=SECONDS there sets how long a busy node is waited for")
	case failure.Error != nil:
		return result, fault.Failed("%s: %s", j.args[0], failure.Error.Message).Fix("%s", failure.Error.Fix)
	}
	return result, json.Unmarshal(answer, &result)
}
