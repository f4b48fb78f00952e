package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/shell"

	"ncclbuild/internal/archive"
	"ncclbuild/internal/fault"
	"ncclbuild/internal/files"
	"ncclbuild/internal/run"
	"ncclbuild/internal/text"
)

// AsBinary is the variable that makes any program holding the commands act as the ncclbuild binary. A compiled
// magefile can then be sent to the nodes too.
const AsBinary = "_NCCLBUILD_AS_BINARY"

// slurm runs this program on nodes.
type slurm struct {
	env       run.Env
	partition string
	options   []string // the user's, for srun
	jobName   string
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
	words, err := shell.Fields(text.Plain(options), func(string) string { return "" })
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
	return &slurm{env, partition, words, "ncclbuild-" + strings.ToLower(rand.Text()[:8])}, nil
}

func (s *slurm) run(ctx context.Context, program string, args ...string) (run.Result, error) {
	return run.Cmd{Path: s.env.Find(program), Args: args, Env: s.env, Timeout: 2 * time.Minute}.Output(ctx)
}

var unusable = regexp.MustCompile(`^(down|drain|fail|maint|unk|inval|future)|\*$`)

// nodes lists the chosen nodes. Those that cannot take a job have failed already.
func (s *slurm) nodes(ctx context.Context, list string) (nodes []*Node, err error) {
	args := []string{"--noheader", "--Node", "--format=%N %T %c %R"}
	if s.partition != "" {
		args = append(args, "--partition="+s.partition)
	}
	var wanted []string
	if list = listSeparator.ReplaceAllString(text.Value(list), ","); list != "" {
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
	for line := range strings.Lines(out.Stdout) {
		f := strings.Fields(line)
		if len(f) != 4 || has(f[0]) || wanted != nil && !slices.Contains(wanted, f[0]) {
			continue
		}
		n := &Node{Name: f[0], partition: cmp.Or(s.partition, f[3])}
		if n.cpus, _ = strconv.Atoi(f[2]); unusable.MatchString(f[1]) {
			n.fail(fault.Failed("Slurm says that it is %s", f[1]).Fix("bring it back, and run the same command again"))
		}
		nodes = append(nodes, n)
	}
	if i := slices.IndexFunc(wanted, func(name string) bool { return !has(name) }); i >= 0 {
		return nil, fault.Usage("Slurm has no node %s in the partitions asked for", wanted[i]).Fix("`sinfo --Node` lists the nodes")
	}
	if nodes == nil {
		return nil, fault.Usage("the partition %q has no nodes", s.partition).Fix("`sinfo` lists the partitions")
	}
	return nodes, nil
}

// parcel writes a tarball of this program and some files, by their names on the node, and returns its path.
func parcel(scratch string, contents map[string]string) (string, error) {
	dir, err := os.MkdirTemp(scratch, "parcel")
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

// launcher unpacks a parcel from standard input and runs it, so that nodes need share no file with us. It is
// constant: what the user typed reaches it only as arguments.
const launcher = `d=$(mktemp -d) || exit; trap 'rm -rf "$d"' EXIT; trap 'exit 1' INT TERM; cd "$d" && tar -xf - && ` + AsBinary + `=1 ./ncclbuild "$@"`

// job is one command of ncclbuild's on one node.
type job struct {
	node   *Node
	parcel string
	cpus   int
	args   []string
}

// runJob runs a job, and decodes the JSON that it prints.
func runJob[T any](ctx context.Context, s *slurm, j job) (result T, err error) {
	input, err := os.Open(j.parcel)
	if err != nil {
		return result, err
	}
	defer input.Close()
	args := slices.Concat(
		[]string{"--partition=" + j.node.partition, fmt.Sprint("--cpus-per-task=", max(j.cpus, 1))}, s.options,
		[]string{"--job-name=" + s.jobName, "--nodes=1", "--ntasks=1", "--nodelist=" + j.node.Name, "--chdir=/", "--quiet", "--", "/bin/sh", "-c", launcher, "sh"},
		j.args, []string{"-json"})
	out, err := run.Cmd{Path: s.env.Find("srun"), Args: args, Env: s.env, Stdin: input, Grace: 2 * time.Second}.Output(ctx)
	answer := []byte(out.Stdout[max(strings.Index(out.Stdout, "{\n"), 0):])
	var failure struct {
		Error *struct{ Message, Fix string }
	}
	switch {
	case json.Unmarshal(answer, &failure) != nil:
		return result, fault.Failed("%s gave no answer: %v", j.args[0], err).Fix("check the node, and the options in -slurm")
	case failure.Error != nil:
		return result, fault.Failed("%s: %s", j.args[0], failure.Error.Message).Fix("%s", failure.Error.Fix)
	}
	return result, json.Unmarshal(answer, &result)
}

// cancel ends every job of this run, those still waiting included. It must work when the run's context has ended.
func (s *slurm) cancel() {
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Second)
	defer stop()
	_, _ = s.run(ctx, "scancel", "--name="+s.jobName)
}
