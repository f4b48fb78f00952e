package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/selftest"
)

const (
	// AcrossCommand is selftest for the tasks of one job on many nodes. Its place may hold %n, it takes its secret from
	// SecretInPayload, and it answers with an Across whether the test passes or not.
	AcrossCommand   = "selftest-across"
	SecretInPayload = "secret"

	// acrossTimeout is shorter than selftest's own. Each node has run the library already, and a hang costs this in every round.
	acrossTimeout = "3m"
	// mostSearches bounds the rounds when many nodes are broken.
	mostSearches = 4
)

// Across is the result of an all-reduce across the nodes of a partition.
type Across struct {
	selftest.Result
	Fix       string `json:"fix,omitempty"`
	Partition string `json:"partition,omitempty"`
	// Rounds counts the jobs that it took, with those that narrowed down a failure.
	Rounds int `json:"rounds,omitempty"`
}

// testAcross runs an all-reduce across the nodes whose own tests have used a GPU. One job cannot span partitions.
func (c *Cluster) testAcross(ctx context.Context, r *Report) error {
	groups := map[string][]*Node{}
	var leftOut []*Node
	for _, n := range healthy(r.Nodes) {
		if n.hasRun && n.lacksPython {
			leftOut = append(leftOut, n)
		} else if n.hasRun {
			groups[n.listedIn] = append(groups[n.listedIn], n)
		}
	}
	if len(leftOut) > 0 {
		reason := fmt.Sprintf("the all-reduce across the nodes needs python3, which is not on %s", namesOf(leftOut))
		r.Across = append(r.Across, Across{Result: selftest.Result{AllReduce: selftest.Skipped, Reason: reason, Collectives: []selftest.Collective{}}})
	}
	if maps.DeleteFunc(groups, func(_ string, nodes []*Node) bool { return len(nodes) < 2 }); len(groups) == 0 {
		return nil
	}
	secret := filepath.Join(c.scratch, SecretInPayload)
	if err := os.WriteFile(secret, []byte(rand.Text()), 0o600); err != nil {
		return err
	}
	payload, err := packPayload(c.scratch, map[string]string{SecretInPayload: secret})
	if err != nil {
		return err
	}
	for _, partition := range slices.Sorted(maps.Keys(groups)) {
		s := search{Cluster: c, payload: payload}
		result := s.run(ctx, groups[partition])
		result.Partition, result.Rounds = partition, s.rounds
		r.Across = append(r.Across, result)
	}
	return ctx.Err()
}

// search tests one partition.
type search struct {
	*Cluster
	payload string
	rounds  int
	// stopped is why a job did not start. Nothing can be learnt of the nodes from then on.
	stopped     error
	lastFailure Across
}

// run returns the last test of all the nodes that were left. After a failure it takes out those at fault, and tests the rest again.
func (s *search) run(ctx context.Context, nodes []*Node) (result Across) {
	fmt.Fprintf(s.Notes, "running an all-reduce across %d nodes\n", len(nodes))
	for searches := 0; len(nodes) > 1; nodes, searches = healthy(nodes), searches+1 {
		if result = s.round(ctx, nodes); result.AllReduce == selftest.Passed {
			return result
		}
		switch {
		case searches == mostSearches:
			failAll(nodes, result.failure("the all-reduce across the nodes still fails without those that were found at fault"))
		case s.takeOutNamed(ctx, nodes, result):
			s.stopped = nil
		case s.stopped != nil:
			failAll(nodes, fmt.Errorf("the all-reduce across the nodes did not run: %w", s.stopped))
		default:
			s.takeOutSuspects(ctx, nodes, result)
		}
	}
	return result
}

func (a Across) failure(format string, args ...any) error {
	return fault.Failed("%s: %s", fmt.Sprintf(format, args...), a.Reason).Fix("%s", cmp.Or(a.Fix, "run cluster again"))
}

// takeOutNamed fails the nodes that the test or Slurm itself blames, and reports whether there are any.
func (s *search) takeOutNamed(ctx context.Context, nodes []*Node, result Across) bool {
	faults, unheard := map[string]string{}, 0
	for _, n := range result.Nodes {
		if faults[n.Name] = n.Fault; n.Unheard {
			unheard++
		}
	}
	// If nobody else was heard, the node that listened may be the one that is cut off.
	if unheard == len(nodes)-1 {
		clear(faults)
	}
	s.starter.recheck(ctx)
	for _, n := range nodes {
		if s.starter.readiness(n) == unusable {
			n.fail(fault.Failed("before the all-reduce across the nodes had passed, Slurm said that it is %s", n.state).Fix("return it to service, and run this command again"))
		} else if faults[n.Name] != "" {
			n.fail(fault.Failed("it failed the all-reduce across the nodes: %s", faults[n.Name]).Fix("%s", result.Fix))
		}
	}
	return len(healthy(nodes)) < len(nodes)
}

func (s *search) takeOutSuspects(ctx context.Context, nodes []*Node, whole Across) {
	fmt.Fprintf(s.Notes, "the all-reduce across %d nodes failed, so smaller groups are tried: %s\n", len(nodes), whole.Reason)
	found := narrow(nodes, func(group []*Node) bool { return s.round(ctx, group).AllReduce != selftest.Passed })
	switch last := s.lastFailure; {
	case s.stopped != nil:
		failAll(nodes, whole.failure("the all-reduce across the nodes failed, and could not be narrowed down (%v)", s.stopped))
	case found.beyond:
		failAll(nodes, last.failure("the all-reduce fails between any two of %s, so the fault is probably common to all the nodes", namesOf(found.members)))
	case len(found.members) == 1:
		found.members[0].fail(last.failure("the all-reduce fails between it and other nodes, which pass without it"))
	default:
		failAll(found.members, last.failure("the all-reduce fails across %s together", namesOf(found.members)))
	}
}

// round runs one job on some nodes.
func (s *search) round(ctx context.Context, nodes []*Node) (result Across) {
	err := s.stopped
	if err == nil {
		s.rounds++
		args := slices.Concat([]string{AcrossCommand, s.place(), "-timeout=" + acrossTimeout}, s.Forward["selftest"])
		j := newJob(nodes[0], s.payload, args, func(answer Across, failure error) { result, err = answer, failure })
		j.peers = nodes[1:]
		if s.starter.runAll(ctx, []*job{j}); !j.hasRun || ctx.Err() != nil {
			s.stopped = cmp.Or(ctx.Err(), err)
		}
	}
	if err != nil {
		result.AllReduce, result.Reason, result.Fix = selftest.Failed, err.Error(), fault.FixOf(err)
	}
	if result.AllReduce != selftest.Passed {
		s.lastFailure = result
	}
	return result
}

// TakePart is AcrossCommand, on a node.
func TakePart(ctx context.Context, r selftest.Request) (Across, error) {
	secret, err := files.Read(SecretInPayload)
	if err != nil || r.Job == nil {
		return Across{}, fault.Usage("%s was not started by cluster on several nodes", AcrossCommand).Fix("check that -slurm does not change the number of tasks")
	}
	r.Job.Secret = string(secret)
	for _, path := range []*string{&r.Place.Python, &r.Place.Prefix, &r.Build.Python} {
		*path = onNode(*path, r.Job.Node)
	}
	result, err := selftest.Run(ctx, r)
	across := Across{Result: *result}
	if err != nil {
		across.Fix = fault.FixOf(err)
	}
	return across, nil
}
