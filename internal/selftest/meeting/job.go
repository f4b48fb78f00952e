// Package meeting connects the tasks that srun, mpirun, torchrun or ssh has started, with no MPI library.
//
// Task 0 leads: it listens, and each other task connects to it. All derive one key from a secret that they share and from
// the job's id. Both ends of a connection prove by TLS that they hold that key, so a stranger can neither join nor pose as the
// leader, and any address that might be the leader's can safely be tried. The key also picks the ports. Every handshake runs by
// itself under a time limit, so a stranger who connects and stays silent holds nobody up.
package meeting

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
)

// Job is this process's place among the tasks of a launcher.
type Job struct {
	Launcher    string
	Task, Tasks int
	Node        string
	// Nodes lists all the job's nodes, if the launcher tells them.
	Nodes []string
	// Secret is found when it is first needed, unless it is set.
	Secret string

	id      string   // tells this job from the user's others
	leaders []string // the hosts that may be the leader's
	allHere bool     // every task is on this machine, so nothing need listen on the network
	notice  string   // the file that Lead has written
	env     run.Env
}

// launcher says in which variables a launcher describes a task.
type launcher struct {
	name        string
	marker      string // is set by no other
	task, tasks string
	tasksHere   string
	ids         []string
}

// launchers has the innermost first, since each may run under a later one. Clusters set RANK for other purposes too.
var launchers = []launcher{
	{"ssh", tasksVariable, taskVariable, tasksVariable, "", nil}, // whose jobs each have a secret of their own
	{"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", []string{"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"}},
	{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", []string{"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
	{"mpirun", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", []string{"I_MPI_HYDRA_UUID", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "MASTER_ADDR"}}, // of MPICH and Intel MPI
	{"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
}

// ssh says nothing of a job, so whoever starts tasks with it sets these.
const taskVariable, tasksVariable, nodesVariable, leaderVariable = "_NCCLBUILD_TASK", "_NCCLBUILD_TASKS", "_NCCLBUILD_NODES", "_NCCLBUILD_LEADER"

// Describe returns the variables for one task of a job that has one on each of some nodes. The first node has those addresses.
func Describe(task int, nodes, addresses []string) run.Env {
	return run.Env{
		fmt.Sprint(taskVariable, "=", task), fmt.Sprint(tasksVariable, "=", len(nodes)),
		nodesVariable + "=" + strings.Join(nodes, " "), leaderVariable + "=" + strings.Join(addresses, " "),
	}
}

// maxTasks bounds what the leader keeps.
const maxTasks = 1 << 16

// Find returns the job that this process is a task of, or nil if it has no peers.
func Find(ctx context.Context, env run.Env) (*Job, error) {
	for _, l := range launchers {
		if env.Get(l.marker) == "" {
			continue
		}
		j := &Job{Launcher: l.name, env: env, id: l.name}
		task, taskErr := strconv.Atoi(env.Get(l.task))
		tasks, tasksErr := strconv.Atoi(env.Get(l.tasks))
		if taskErr != nil || tasksErr != nil || task < 0 || task >= tasks || tasks > maxTasks {
			return nil, fault.Usage("%s=%.20q and %s=%.20q do not describe one of up to %d tasks of %s", l.task, env.Get(l.task), l.tasks, env.Get(l.tasks), maxTasks, l.name).
				Fix("leave those variables to the launcher, or unset %s to test this machine alone", l.marker)
		}
		// Under `srun --pty` only task 0 has the terminal, and so only it runs what is typed there.
		if j.Task, j.Tasks = task, tasks; tasks == 1 || l.name == "srun" && env.Get("SLURM_PTY_PORT") != "" {
			return nil, nil
		}
		for _, name := range append(l.ids, l.tasks) {
			j.id += "/" + env.Get(name)
		}
		j.Node, _ = os.Hostname()
		j.allHere = strings.TrimPrefix(env.Get("NCCL_SOCKET_IFNAME"), "=") == "lo"
		j.findLeader(ctx, l)
		return j, nil
	}
	return nil, nil
}

const loopback = "127.0.0.1"

var (
	mpirunAddresses = regexp.MustCompile(`tcp://([\d.,]+):`)
	nodeAddress     = regexp.MustCompile(`NodeAddr=(\S+)`)
)

func (j *Job) findLeader(ctx context.Context, l launcher) {
	scontrol := func(args ...string) string {
		out, _ := run.Cmd{Path: j.env.Find("scontrol"), Args: args, Env: j.env, Timeout: 20 * time.Second}.Output(ctx)
		return out.Stdout
	}
	switch {
	case l.name == "ssh":
		if j.Nodes = strings.Fields(j.env.Get(nodesVariable)); j.Task < len(j.Nodes) {
			j.Node = j.Nodes[j.Task]
		}
		if !j.allHere {
			j.leaders = strings.Fields(j.env.Get(leaderVariable))
		}
	case l.name == "srun":
		if name := j.env.Get("SLURMD_NODENAME"); name != "" {
			j.Node = name
		}
		// A container may have no scontrol, so the list is read here. Its first node usually has task 0.
		if j.Nodes = ExpandNodes(j.env.Get("SLURM_STEP_NODELIST")); len(j.Nodes) > 0 && j.Task > 0 {
			j.leaders = []string{j.Nodes[0]}
			if m := nodeAddress.FindStringSubmatch(scontrol("show", "node", j.Nodes[0])); m != nil {
				j.leaders = m[1:]
			}
		}
	case j.env.Get(l.tasksHere) == j.env.Get(l.tasks):
		j.leaders, j.allHere = []string{loopback}, true
		return
	default:
		if m := mpirunAddresses.FindStringSubmatch(j.env.Get("OMPI_MCA_orte_hnp_uri")); m != nil {
			j.leaders = strings.Split(m[1], ",")
		}
	}
	if named := j.env.Get("MASTER_ADDR"); named != "" {
		j.leaders = append(j.leaders, named)
	}
	if j.allHere {
		j.leaders = append(j.leaders, loopback)
	}
}

var (
	nodePattern = regexp.MustCompile(`\w[\w.-]*(?:\[[\d,-]+\][\w.-]*)*`)
	firstRanges = regexp.MustCompile(`^([^\[]*)\[([^\]]*)\](.*)$`)
)

// ExpandNodes returns the names in a list of Slurm's, such as gpu[01-03,07],login. It gives up after maxTasks.
func ExpandNodes(list string) (names []string) {
	var expand func(pattern string)
	expand = func(pattern string) {
		m := firstRanges.FindStringSubmatch(pattern)
		if m == nil {
			names = append(names, pattern)
			return
		}
		for numbers := range strings.SplitSeq(m[2], ",") {
			from, to, _ := strings.Cut(numbers, "-")
			first, _ := strconv.Atoi(from)
			last, _ := strconv.Atoi(cmp.Or(to, from))
			for n := first; n <= last && len(names) < maxTasks; n++ {
				expand(fmt.Sprintf("%s%0*d%s", m[1], len(from), n, m[3]))
			}
		}
	}
	for _, pattern := range nodePattern.FindAllString(list, -1) {
		expand(pattern)
	}
	return names
}
