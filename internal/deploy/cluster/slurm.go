package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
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
	env       run.Env
	partition string
	options   []string // the user's, for srun
	jobName   string
	fromMage  bool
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
		return nil, fault.Unable("srun and sinfo are not on PATH").Fix("run this on a Slurm login node; without Slurm, use the Ansible role")
	}
	jobName := "ncclbuild-" + strings.ToLower(rand.Text()[:8])
	return &slurm{env: outsideJob(env), partition: partition, options: words, jobName: jobName}, nil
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

func (s *slurm) run(ctx context.Context, program string, args ...string) (run.Result, error) {
	return run.Cmd{Path: s.env.Find(program), Args: args, Env: s.env, Timeout: 2 * time.Minute}.Output(ctx)
}

// unusable matches the states in which a node takes no job. The marks mean no answer, maintenance and a reboot.
var unusable = regexp.MustCompile(`^(down|drain|fail|maint|unk|inval|future|reboot|perfctrs)|[*$@^]$`)

// nodes lists the chosen nodes. Those that cannot take a job have failed already.
func (s *slurm) nodes(ctx context.Context, list string) (nodes []*Node, err error) {
	args := []string{"--noheader", "--Node", "--format=%N %T %c %R %a"}
	if s.partition != "" {
		args = append(args, "--partition="+s.partition)
	}
	var wanted []string
	if list = listSeparator.ReplaceAllString(list, ","); list != "" {
		out, err := run.Result{}, errors.New("bad form")
		if nodeListForm.MatchString(list) {
			out, err = s.run(ctx, "scontrol", "show", "hostnames", list)
		}
		if wanted = strings.Fields(out.Stdout); err != nil || len(wanted) == 0 {
			return nil, fault.Usage("-nodes=%q is not a list of nodes", list).Fix("write it as Slurm does, as in gpu[01-04],gpu09")
		}
	}
	out, err := s.run(ctx, "sinfo", args...)
	if err != nil {
		return nil, fault.Unable("cannot list the nodes: %w", err).Fix("check that `sinfo` works")
	}
	has := func(name string) bool {
		return slices.ContainsFunc(nodes, func(n *Node) bool { return n.Name == name })
	}
	// A node has a line for each of its partitions, and one that is up is preferred.
	lines := slices.Collect(strings.Lines(out.Stdout))
	closed := func(line string) bool { return !strings.HasSuffix(line, " up\n") }
	for _, line := range append(slices.DeleteFunc(slices.Clone(lines), closed), lines...) {
		f := strings.Fields(line)
		if len(f) != 5 || has(f[0]) || wanted != nil && !slices.Contains(wanted, f[0]) {
			continue
		}
		n := &Node{Name: f[0], partition: cmp.Or(s.partition, f[3])}
		if n.cpus, _ = strconv.Atoi(f[2]); unusable.MatchString(f[1]) {
			n.fail(fault.Failed("Slurm says that it is %s", f[1]).Fix("bring it back, and run cluster again for it"))
		} else if closed(line) {
			n.fail(fault.Failed("its partition %s is %s", f[3], f[4]).Fix("choose a partition that is up"))
		}
		nodes = append(nodes, n)
	}
	if i := slices.IndexFunc(wanted, func(name string) bool { return !has(name) }); i >= 0 {
		return nil, fault.Usage("Slurm has no node %s in the partitions asked for", wanted[i]).Fix("`sinfo --Node` lists the nodes")
	}
	if nodes == nil {
		return nil, fault.Usage("the partition %q has no nodes", s.partition).Fix("`sinfo` lists the partitions")
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
}

// cancel ends every job of this run, those still waiting included. It must work when the run's context has ended.
func (s *slurm) cancel() {
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Second)
	defer stop()
	_, _ = s.run(ctx, "scancel", "--name="+s.jobName)
}
