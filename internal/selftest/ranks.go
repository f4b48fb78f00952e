package selftest

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

//go:embed rank/*.py
var rankProgram embed.FS

// task is what one process of the program in the folder rank is told to do. With no survey and no checks, it only loads the library.
type task struct {
	Library string `json:"library"`
	Reports string `json:"reports"`
	Survey  bool   `json:"survey"`

	// IDFile is where rank 0 writes NCCL's id for the communicator, and where the others wait for it.
	IDFile string  `json:"id_file"`
	Rank   int     `json:"rank"`
	Ranks  int     `json:"ranks"`
	Device int     `json:"device"`
	Size   int     `json:"size"`
	Checks []check `json:"checks"`
}

// report is what a process has said of itself. Each of its lines sets a few of the fields.
type report struct {
	Version  int      `json:"version"`
	NoDriver bool     `json:"no_driver"`
	Driver   int      `json:"driver"` // the newest CUDA that it supports, as 12020
	Devices  []device `json:"devices"`
	Started  string   `json:"started"` // the latest step
	Error    string   `json:"error"`

	collectives []Collective
}

// device is a GPU as CUDA shows it.
type device struct {
	Bus        string `json:"bus"`
	Capability int    `json:"capability"`
	Exclusive  bool   `json:"exclusive"`
	NVLinks    []int  `json:"nvlinks"` // the numbers of the devices at their other ends
}

func (r report) oldest() int {
	return slices.MinFunc(r.Devices, func(a, b device) int { return a.Capability - b.Capability }).Capability
}

// ending is how a process ended.
type ending struct {
	report
	who string
	log string
	err error
}

// start runs a process to its end. Its log goes to a file, so that it is there after a timeout too.
func (t Test) start(ctx context.Context, job task, more run.Env) (e ending) {
	log, err := os.CreateTemp(t.dir, "*.log")
	if err != nil {
		return ending{err: err}
	}
	defer log.Close()
	job.Library, job.Reports = t.Library, log.Name()+".jsonl"
	argument, _ := json.Marshal(job)
	// The log must reach us whatever the user has set, and must say more than warnings to explain a hang.
	env := t.Machine.Env.Without("NCCL_DEBUG_FILE").With("NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,BOOTSTRAP,ENV").With(more...)
	args := []string{"-I", "-u", "-B", filepath.Join(t.dir, "rank"), string(argument)}
	e.err = run.Cmd{Path: t.Python, Args: args, Env: env, Timeout: t.timeLeft()}.Stream(ctx, log, log)
	if errors.Is(e.err, run.ErrTimeout) { // the user knows the limit of the whole test, and not what was left of it
		e.err = fmt.Errorf("%w (-timeout=%s)", run.ErrTimeout, cmp.Or(t.Timeout, defaultTimeout))
	}

	e.log = bothEnds(log)
	lines, _ := files.Read(job.Reports)
	for line := range bytes.Lines(lines) {
		var c Collective
		if json.Unmarshal(line, &e.report) == nil && json.Unmarshal(line, &c) == nil && c.Name != "" {
			e.collectives = append(e.collectives, c)
		}
	}
	return e
}

// bothEnds returns a log less its middle, if it is long, as that of a rank is which repeats a warning for minutes.
func bothEnds(log *os.File) string {
	const end = 1 << 20
	size := files.Size(log.Name())
	kept, _ := io.ReadAll(io.MultiReader(io.NewSectionReader(log, 0, end), io.NewSectionReader(log, max(end, size-end), end)))
	return string(kept)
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
	step := cmp.Or(e.Started, "starting Python") + ": "
	if strings.HasPrefix(e.Error, step) { // the step is one call, which its error names
		step = ""
	}
	return explained(fmt.Errorf("%s%s%w", e.who, step, cause), e.log)
}

// passed is what the ranks of one machine found in one pass.
type passed struct {
	Collectives []Collective // those that passed on every rank
	Route       Route
	Log         []string // after a failure
	Crashed     bool     // a rank ended by itself, and did not say why
}

// runPass runs all the ranks at once. When one fails, the others would wait for it for ever, and so they are ended.
func (t Test) runPass(ctx context.Context, p placement, what pass, idFile string) (result passed, _ error) {
	if len(what.checks) == 0 {
		return result, nil
	}
	endings := make([]ending, len(p.ranks))
	all, allCtx := errgroup.WithContext(ctx)
	for i, s := range p.ranks {
		all.Go(func() error {
			job := task{IDFile: idFile, Rank: s.rank, Ranks: p.size, Device: s.device, Size: bufferBytes, Checks: what.checks}
			endings[i] = t.start(allCtx, job, what.env.With(s.env...))
			endings[i].who = fmt.Sprintf("rank %d, ", s.rank)
			if len(endings[i].collectives) < len(what.checks) { // a library can end its process with status 0
				endings[i].err = cmp.Or(endings[i].err, errors.New("the process ended early"))
			}
			return endings[i].err
		})
	}
	first := all.Wait()
	result.Collectives = slices.MinFunc(endings, func(a, b ending) int { return cmp.Compare(len(a.collectives), len(b.collectives)) }).collectives
	for _, e := range endings {
		result.Route.add(routeIn(e.log))
	}
	if first == nil {
		return result, nil
	}
	blamed := endings[slices.IndexFunc(endings, func(e ending) bool { return errors.Is(e.err, first) })]
	result.Log, result.Crashed = excerpt(blamed.log), blamed.Error == "" && !errors.Is(first, run.ErrTimeout) && ctx.Err() == nil
	return result, blamed.failure(ctx)
}

// runChecks runs every pass on this machine's GPUs, until one fails.
func (t Test) runChecks(ctx context.Context, found report, result Result) (Result, error) {
	p := t.place(found, t.Machine.MIGInstances(ctx))
	result.GPUs, result.Ranks, result.Reason = p.gpus, p.size, p.limit
	if t.Partial && p.size > 1 {
		result.Reason = strings.TrimSuffix(fewKernels+", so only an all-reduce of floats was run; "+p.limit, "; ")
	}
	checks := plan{t, found, dotted.Find(result.Version), p.size}
	for i, passes := 0, []pass{checks.usual()}; i < len(passes); i++ {
		done, err := t.runPass(ctx, p, passes[i].runnable(), filepath.Join(t.dir, fmt.Sprint("id-", i)))
		if result.Collectives = append(result.Collectives, passes[i].rows(done.Collectives)...); err != nil {
			result.Log = done.Log
			return result.failed(err)
		}
		if i == 0 {
			result.Route, passes = done.Route, append(passes, checks.forced(done.Route)...)
		}
	}
	result.AllReduce = result.Collectives[0].Outcome
	return result, nil
}
