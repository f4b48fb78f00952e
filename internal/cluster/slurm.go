package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/shell"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
)

// slurm runs this program on nodes.
type slurm struct {
	env        run.Env
	partition  string
	options    []string // the user's, for srun
	jobName    string
	mageTarget string // empty unless this program is a compiled magefile
	notes      io.Writer

	// patience is how long a job waits for a busy node, or for room under a submit limit.
	patience      time.Duration
	inReservation bool // the jobs name a reservation
	bootNone      bool // no job goes to a powered-down node

	chosen      []*Node
	listedAt    time.Time // when their states were read
	toldOfLimit bool
}

var (
	nodeListForm  = regexp.MustCompile(`^\w[\w.,\[\]-]*$`)
	partitionForm = regexp.MustCompile(`^\w[\w.,-]*$`)
	listSeparator = regexp.MustCompile(`\s*[,;\s]\s*`)
)

func newSlurm(env run.Env, partition, options string) (*slurm, error) {
	if partition != "" && !partitionForm.MatchString(partition) {
		return nil, fault.Usage("-partition=%q is not a partition's name", partition).Fix("`sinfo` lists the partitions")
	}
	const form = `write each as one word, as in -slurm="--account=lab --time=30 --gpus=1"`
	if strings.ContainsAny(options, "$`{") {
		return nil, fault.Usage("-slurm is not given to a shell, so it cannot hold $, ` or {").Fix(form)
	}
	words, err := shell.Fields(options, func(string) string { return "" })
	if err != nil || len(words) > 0 && !strings.HasPrefix(words[0], "-") {
		return nil, fault.Usage("-slurm=%q is not a list of srun options", options).Fix(form)
	}
	// A word that is not an option must be the value of the one before it, or srun would run it as the program.
	for i := 1; i < len(words); i++ {
		if flag := words[i-1]; !strings.HasPrefix(words[i], "-") {
			switch {
			case strings.HasPrefix(flag, "--") && len(flag) > 2 && !strings.Contains(flag, "="):
				words[i-1] += "=" + words[i]
			case len(flag) == 2 && flag != "--":
				words[i-1] += words[i]
			default:
				return nil, fault.Usage("%q in -slurm is not an option", words[i]).Fix(form)
			}
			words, i = slices.Delete(words, i, i+1), i-1
		}
	}
	if slices.Contains(words, "--") {
		return nil, fault.Usage("-slurm cannot hold --").Fix(form)
	}
	if env.Find("srun") == "" || env.Find("sinfo") == "" {
		return nil, fault.Unable("srun and sinfo are not on PATH").Fix("run this on a Slurm login node; without Slurm, name the machines with -hosts")
	}
	jobName := "ncclbuild-" + strings.ToLower(rand.Text()[:8])
	s := &slurm{env: withoutFilters(outsideJob(env)), partition: partition, jobName: jobName, patience: usualPatience}
	return s, s.readOptions(words)
}

const usualPatience = 30 * time.Minute

// srun takes any beginning of a long option that is not ambiguous.
var (
	immediateOption   = regexp.MustCompile(`^(?:--im[a-z]*(?:=|$)|-I)(.*)$`)
	reservationOption = regexp.MustCompile(`^--rese[a-z]*=.`)
)

// readOptions keeps the user's options for srun. --immediate becomes the patience, which may span several submissions.
func (s *slurm) readOptions(words []string) error {
	s.inReservation = s.env.Get("SLURM_RESERVATION") != "" || slices.ContainsFunc(words, reservationOption.MatchString)
	for _, word := range words {
		m := immediateOption.FindStringSubmatch(word)
		if m == nil {
			s.options = append(s.options, word)
			continue
		}
		seconds, err := strconv.ParseUint(cmp.Or(m[1], "1"), 10, 31)
		if err != nil {
			return fault.Usage("%q in -slurm does not give a number of seconds", word).Fix("write it as in -slurm=--immediate=600")
		}
		// To srun, zero means no limit.
		s.patience = time.Duration(cmp.Or(seconds, math.MaxInt32)) * time.Second
	}
	return nil
}

// outsideJob drops the variables of an allocation that we may be running in. srun would make steps of that job,
// and reach none but its nodes.
func outsideJob(env run.Env) run.Env {
	if env.Get("SLURM_JOB_ID") == "" {
		return env
	}
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "SLURM_") && !slices.Contains([]string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"}, name)
	})
}

// filterVariable matches the user's settings that would hide nodes from sinfo or jobs from scancel, or keep srun from passing
// a job's input and output through unchanged. It also matches those by which selftest would take another launcher for srun.
var filterVariable = regexp.MustCompile(`^(SINFO_(PARTITION|FORMAT|FEDERATION|SORT)|SCANCEL_\w+|SLURM_(LABELIO|STD(IN|OUT|ERR)MODE)|TORCHELASTIC_RUN_ID|OMPI_COMM_WORLD_RANK|MPI_LOCALNRANKS)=`)

func withoutFilters(env run.Env) run.Env {
	return slices.DeleteFunc(slices.Clone(env), filterVariable.MatchString)
}

func (s *slurm) surveyNote() string {
	return fmt.Sprintf("; waiting up to %s for any that is busy", s.patience)
}

func (s *slurm) run(ctx context.Context, program string, args ...string) (run.Result, error) {
	return run.Cmd{Path: s.env.Find(program), Args: args, Env: s.env, Timeout: 2 * time.Minute}.Output(ctx)
}

// cancel ends every job of this run, those still waiting included. It must work when the run's context has ended.
func (s *slurm) cancel() {
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Second)
	defer stop()
	_, _ = s.run(ctx, "scancel", "--name="+s.jobName)
}
