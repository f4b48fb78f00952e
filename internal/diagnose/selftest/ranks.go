package selftest

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"ncclbuild/internal/base/run"
)

//go:embed rank.py
var rankScript string

// process is one run of rank.py.
type process struct {
	name string // the rank's number, or another task
	args []string
	env  run.Env
}

// report is what a process has said of itself. Each of its lines sets a few of the fields.
type report struct {
	Version   int    `json:"version"`
	NoDriver  bool   `json:"no_driver"`
	Devices   int    `json:"devices"`
	Exclusive bool   `json:"exclusive"`
	Started   string `json:"started"` // the latest step
	Error     string `json:"error"`

	collectives []Collective
}

// ending is how a process ended.
type ending struct {
	report
	who string
	log string
	err error
}

// start runs a process to its end. Its log goes to a file, so that it is there after a timeout too.
func (t Test) start(ctx context.Context, dir string, p process, timeout time.Duration) (e ending) {
	log, err := os.Create(filepath.Join(dir, p.name+".log"))
	if err != nil {
		return ending{err: err}
	}
	defer log.Close()
	// The log must reach us whatever the user has set, and must say more than warnings to explain a hang.
	env := t.Machine.Env.Without("NCCL_DEBUG_FILE").With("NCCL_DEBUG=INFO").With(p.env...)
	if t.Partial {
		env = env.With("NCCLBUILD_SELFTEST_PARTIAL=1")
	}
	args := slices.Concat([]string{"-I", "-u", "-c", rankScript, t.Library, dir, p.name}, p.args)
	e.err = run.Cmd{Path: t.Python, Args: args, Env: env, Timeout: timeout}.Stream(ctx, log, log)

	text, _ := os.ReadFile(log.Name())
	e.log = string(text)
	lines, _ := os.ReadFile(filepath.Join(dir, p.name+".jsonl"))
	for line := range bytes.Lines(lines) {
		var c Collective
		if json.Unmarshal(line, &e.report) == nil && json.Unmarshal(line, &c) == nil && c.Name != "" {
			e.collectives = append(e.collectives, c)
		}
	}
	return e
}

// failure says which process failed, in which step, and why.
func (e ending) failure(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	cause := e.err
	if e.Error != "" {
		cause = errors.New(e.Error)
	}
	return explained(fmt.Errorf("%s%s: %w", e.who, cmp.Or(e.Started, "starting Python"), cause), e.log)
}

// runRanks runs all the ranks at once. When one fails, the others would wait for it for ever, and so they are ended.
func (t Test) runRanks(ctx context.Context, dir string, p placement, result Result) (Result, error) {
	result.GPUs, result.Ranks, result.Reason = p.gpus, len(p.ranks), p.limit
	if t.Partial {
		result.Reason = strings.TrimSuffix("the library was built with -only, so only an all-reduce of floats was run; "+p.limit, "; ")
	}
	endings := make([]ending, len(p.ranks))
	all, allCtx := errgroup.WithContext(ctx)
	for i, rank := range p.ranks {
		all.Go(func() error {
			endings[i] = t.start(allCtx, dir, rank, t.Timeout)
			endings[i].who = fmt.Sprintf("rank %d, ", i)
			return endings[i].err
		})
	}
	first := all.Wait()
	blamed := endings[max(slices.IndexFunc(endings, func(e ending) bool { return errors.Is(e.err, first) }), 0)]

	// A collective has passed only if it has on every rank.
	done := slices.MinFunc(endings, func(a, b ending) int { return cmp.Compare(len(a.collectives), len(b.collectives)) }).collectives
	result.Collectives = append(result.Collectives, done...)
	if first == nil {
		result.AllReduce = result.Collectives[0].Outcome
		return result, nil
	}
	// Scripts that read only this field take it for the outcome of the whole test.
	result.AllReduce, result.Log = Failed, excerpt(blamed.log)
	return result, blamed.failure(ctx)
}
