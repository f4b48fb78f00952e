package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// listing is what Slurm says of one node.
type listing struct {
	state        state
	cpus         int
	partition    string
	availability string // the partition's
}

// nodes lists the chosen nodes. Those that cannot take a job have failed already.
func (s *slurm) nodes(ctx context.Context, list string) ([]*Node, error) {
	var wanted []string
	if list = listSeparator.ReplaceAllString(list, ","); list != "" {
		var err error
		if wanted, err = s.expand(ctx, list); err != nil || len(wanted) == 0 {
			return nil, fault.Usage("-nodes=%q is not a list of nodes", list).Fix("write it as Slurm does, as in gpu[01-04],gpu09")
		}
	}
	listed, err := s.list(ctx)
	if err != nil {
		return nil, fault.Unable("cannot list the nodes: %w", err).Fix("check that `sinfo` and `scontrol show node` work")
	}
	s.addHidden(ctx, listed)
	if wanted == nil {
		wanted = slices.Collect(maps.Keys(listed))
	}
	slices.Sort(wanted)
	for _, name := range slices.Compact(wanted) {
		l, found := listed[name]
		if !found {
			return nil, fault.Usage("Slurm has no node %s in the chosen partitions", name).Fix("`sinfo --Node` lists the nodes")
		}
		s.chosen = append(s.chosen, s.newNode(name, l))
	}
	if s.chosen == nil {
		return nil, fault.Usage("the partition %q has no nodes", s.partition).Fix("`sinfo` lists the partitions")
	}
	s.listedAt = time.Now()
	return s.chosen, nil
}

func (s *slurm) newNode(name string, l listing) *Node {
	n := &Node{Name: name, partition: cmp.Or(s.partition, l.partition), listedIn: l.partition, cpus: l.cpus, state: l.state}
	switch {
	case l.state.readiness(true) == unusable:
		n.fail(fault.Failed("Slurm says that it is %s", l.state).Fix("return it to service, and run this command again with -nodes=%s", text.Quote(n.Name)))
	case s.readiness(n) == unusable:
		n.fail(fault.Failed("Slurm says that it is in maintenance (%s)", l.state).
			Fix("name its reservation, as in -slurm=--reservation=NAME; `sinfo --reservation` lists them"))
	case l.availability != "up":
		n.fail(fault.Failed("its partition %s is %s", l.partition, l.availability).Fix("choose a partition that is up"))
	}
	return n
}

func (s *slurm) readiness(n *Node) readiness { return n.state.readiness(s.inReservation) }

// expand returns the names in a list such as gpu[01-04].
func (s *slurm) expand(ctx context.Context, list string) ([]string, error) {
	out, err := run.Result{}, errors.New("bad form")
	if nodeListForm.MatchString(list) {
		out, err = s.run(ctx, "scontrol", "show", "hostnames", list)
	}
	return strings.Fields(out.Stdout), err
}

// add records one of a node's partitions. One that is up is preferred.
func add(listed map[string]listing, name string, l listing) {
	if known, found := listed[name]; !found || known.availability != "up" && l.availability == "up" {
		listed[name] = l
	}
}

// list asks Slurm for the nodes of the chosen partitions.
func (s *slurm) list(ctx context.Context) (map[string]listing, error) {
	args := []string{"--noheader", "--Node", "--format=%N %T %c %R %a"}
	if s.partition != "" {
		args = append(args, "--partition="+s.partition)
	}
	out, err := s.run(ctx, "sinfo", args...)
	if err != nil {
		return nil, err
	}
	listed, anyInMaintenance := map[string]listing{}, false
	for line := range strings.Lines(out.Stdout) {
		if f := strings.Fields(line); len(f) == 5 {
			cpus, _ := strconv.Atoi(f[2])
			add(listed, f[0], listing{state(f[1]), cpus, f[3], f[4]})
			anyInMaintenance = anyInMaintenance || state(f[1]).inMaintenance()
		}
	}
	if !anyInMaintenance || !s.inReservation {
		return listed, nil
	}
	// sinfo prints only "maint" for a node in maintenance, even if it is powered down.
	flags, err := s.fullStates(ctx)
	for name, l := range listed {
		if l.state.inMaintenance() {
			l.state = l.state.withFlags(flags[name])
			listed[name] = l
		}
	}
	return listed, err
}

var (
	nodeRecord      = regexp.MustCompile(`(?m)^NodeName=(\S+) (?:.*? )?State=(\S+)`)
	partitionRecord = regexp.MustCompile(`(?m)^PartitionName=(\S+) (?:.*? )?Nodes=(\S+) (?:.*? )?State=(\S+)`)
)

// fullStates returns each node's state with all its flags, as in IDLE+MAINTENANCE+POWERED_DOWN.
func (s *slurm) fullStates(ctx context.Context, options ...string) (map[string]string, error) {
	out, err := s.run(ctx, "scontrol", append(options, "--oneliner", "show", "node")...)
	states := map[string]string{}
	for _, m := range nodeRecord.FindAllStringSubmatch(out.Stdout, -1) {
		states[m[1]] = m[2]
	}
	return states, err
}

// addHidden adds the powered-down cloud nodes that some versions of Slurm show only as members of their partitions.
// If scontrol cannot tell, the nodes are those that sinfo lists.
func (s *slurm) addHidden(ctx context.Context, listed map[string]listing) {
	out, _ := s.run(ctx, "scontrol", "--oneliner", "show", "partition")
	missing := map[string]listing{}
	for _, m := range partitionRecord.FindAllStringSubmatch(out.Stdout, -1) {
		if s.partition != "" && !slices.Contains(strings.Split(s.partition, ","), m[1]) {
			continue
		}
		members, _ := s.expand(ctx, m[2])
		for _, name := range members {
			if _, found := listed[name]; !found {
				add(missing, name, listing{state: hidden, partition: m[1], availability: strings.ToLower(m[3])})
			}
		}
	}
	if len(missing) == 0 {
		return
	}
	// sinfo also leaves out the nodes that are only defined for the future.
	shown, _ := s.fullStates(ctx, "--future")
	for name, l := range missing {
		if !strings.Contains(shown[name], "FUTURE") {
			listed[name] = l
		}
	}
}

// statesLast is how long the nodes' states are relied on.
const statesLast = 5 * time.Second

// recheck reads the nodes' states again, however new they are.
func (s *slurm) recheck(ctx context.Context) {
	s.listedAt = time.Time{}
	s.refresh(ctx)
}

// refresh reads the nodes' states again, unless they are new. If Slurm gives no answer, the old ones stay.
func (s *slurm) refresh(ctx context.Context) {
	if time.Since(s.listedAt) < statesLast {
		return
	}
	listed, err := s.list(ctx)
	if s.listedAt = time.Now(); err != nil {
		return
	}
	for _, n := range s.chosen {
		if l, found := listed[n.Name]; found {
			n.state, n.cpus = l.state, l.cpus
		} else {
			n.state = hidden
		}
	}
}
