package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/self"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
)

// compare fails each node whose NCCL is not in order, or is not the one that it should have. Without locks, that is what most nodes have.
func (c *Cluster) compare(ctx context.Context, r *Report, _ []*place) error {
	var loading []*Node
	for _, n := range healthy(r.Nodes) {
		s := n.survey.Status
		n.Outcome, n.Loads, n.SHA256, n.Key = Matches, s.Loads, s.SHA256, s.LoadedKey
		isLocked := func(q qualified) bool { return install.IsLocked(q.file, s.SHA256, s.LoadedKey) }
		switch problems := n.problems(c.Request.Partial); {
		case s.Loads == "":
			n.fail(fault.Failed("it loads no NCCL").Fix("run cluster without -status, and with %s", c.only([]*Node{n})))
		case len(c.locks) > 0 && !slices.ContainsFunc(c.locks, isLocked):
			n.fail(fault.Failed("%s, with SHA-256 %s, is not the build of %s", s.Loads, s.SHA256.Short(), strings.Join(c.Locks, " or ")).
				Fix("run cluster with the same -lock, and without -status"))
		case len(problems) > 0:
			n.fail(fault.Failed("%s", strings.Join(problems, "; ")).Fix("run `%s` on that node, or cluster without -status", c.doctorFor(n)))
		default:
			loading = append(loading, n)
		}
	}
	if len(c.locks) > 0 {
		return ctx.Err()
	}
	// Nodes of one kind must have the same bytes. Those of different kinds may have been built apart, but from one source.
	byKind := map[string][]*Node{}
	for _, n := range loading {
		kind := kindOf(n.survey.Destination)
		byKind[kind] = append(byKind[kind], n)
	}
	for _, nodes := range byKind {
		failOutliers(nodes, func(n *Node) string { return string(n.SHA256) })
	}
	failOutliers(healthy(loading), func(n *Node) string {
		if l := n.survey.Existing; l != nil && l.Recipe != "" && l.Key == n.Key {
			return string(l.Recipe)
		}
		return string(n.SHA256)
	})
	return ctx.Err()
}

// problems lists what status would find on the node.
func (n *Node) problems(acceptsPartial bool) []string {
	s := n.survey.Status
	problems := slices.DeleteFunc(slices.Clone(s.Problems), func(p string) bool { return acceptsPartial && p == library.FewKernelsReason })
	if !slices.Contains([]install.State{install.None, install.Intact, install.OwnWheel, install.Damaged}, s.State) {
		return append([]string{fmt.Sprintf("its install of NCCL %s is %s", s.Tag, s.State)}, problems...)
	}
	return problems
}

// failOutliers fails the nodes that are not in the largest group of those that are alike, or all of them if no group is the largest.
func failOutliers(nodes []*Node, identify func(*Node) string) {
	groups := map[string][]*Node{}
	for _, n := range nodes {
		groups[identify(n)] = append(groups[identify(n)], n)
	}
	if len(groups) < 2 {
		return
	}
	sorted := slices.SortedFunc(maps.Values(groups), func(a, b []*Node) int { return cmp.Or(len(b)-len(a), strings.Compare(a[0].Name, b[0].Name)) })
	for i, group := range sorted {
		other := sorted[0][0]
		if i == 0 {
			if other = sorted[1][0]; len(group) > len(sorted[1]) {
				continue
			}
		}
		failAll(group, fault.Failed("it loads another NCCL than %s does: SHA-256 %s, and not %s", other.Name, group[0].SHA256.Short(), other.SHA256.Short()).
			Fix("run cluster without -status, and with the -lock that all are to have"))
	}
}

func (c *Cluster) doctorFor(n *Node) self.Line {
	return install.Place{Python: onNode(c.Request.Python, n.Name), Prefix: onNode(c.Prefix, n.Name)}.Command("doctor")
}
