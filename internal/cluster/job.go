package cluster

import (
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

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

// unpacker starts a script that unpacks a payload from standard input and runs it, so that nodes need share no file with us. The script
// is constant: what the user typed reaches it only as arguments and as data.
const unpacker = `d=$(mktemp -d) || exit; trap "rm -rf \"\$d\"" EXIT; trap "exit 1" INT TERM; cd "$d" && tar -xf - && `

// jobVariable holds the order of a job. A compiled magefile's own command line is Mage's to read, and ssh would hand one to a shell.
const jobVariable = "_NCCLBUILD_JOB"

// order is what a node is told of a job.
type order struct {
	Args []string
	Env  run.Env `json:",omitempty"` // variables to add
	// EndsWithReader is set where nothing else would end the job when we are interrupted.
	EndsWithReader bool `json:",omitempty"`
}

func (o order) encode() string {
	line, _ := json.Marshal(o)
	return string(line)
}

// IsJob reports whether cluster has started this program on a node.
func IsJob(env run.Env) bool { return env.Get(jobVariable) != "" }

// StartJob returns the command line to run: that of a job if cluster has started this program on a node, or else the given one.
func StartJob(given []string) []string {
	var o order
	if json.Unmarshal([]byte(os.Getenv(jobVariable)), &o) != nil || len(o.Args) == 0 {
		return given
	}
	for _, entry := range o.Env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value)
	}
	if o.EndsWithReader {
		go endWithReader()
	}
	return o.Args
}

// endWithReader interrupts this program once nobody reads its output.
func endWithReader() {
	output := []unix.PollFd{{Fd: int32(unix.Stdout)}} // a hang-up is reported unasked
	for output[0].Revents == 0 {
		_, _ = unix.Poll(output, -1)
	}
	signal.Ignore(syscall.SIGPIPE) // or the first note would end it before it has cleaned up
	_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
}

// mageTarget returns a target that a compiled magefile has. The one that we were started by is sure to be there, under whatever
// name the magefile has imported it.
func mageTarget() string {
	target := "nccl:cluster"
	for _, word := range os.Args[1:] {
		if name := strings.ToLower(word); strings.HasSuffix(name, ":"+target) && !strings.HasPrefix(name, "-") {
			target = name
		}
	}
	return target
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

	hasRun    bool      // it has been given its nodes
	turns     int       // how often its node was found busy
	busySince time.Time // when the first of those turns began
	busyAs    state     // the node's state at the last
	notBefore time.Time
}

func (j *job) commandLine() []string { return slices.Concat(j.args, []string{"-json"}) }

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

// answerFields names, for each command that runs on nodes, a field that its JSON always has.
var answerFields = map[string]string{
	SurveyCommand: "destination", "build": "sha256", BuildToSignCommand: "sha256", "install": "changed", "rollback": "changed", "selftest": "allreduce",
	AcrossCommand: "allreduce",
}

// findAnswer picks a command's JSON, or the failure that it reports, out of a job's output. A login shell, srun and a site's
// prologs and epilogs may print anything around it, JSON included. Both results are nil if it is not there.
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
