package selftest

import (
	"cmp"
	"slices"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/run"
)

// check is one row of the result. Its cases are all the combinations of its lists that NCCL has.
type check struct {
	Name        string   `json:"name"`
	Collectives []string `json:"collectives"`
	Operations  []string `json:"operations"`
	Types       []string `json:"types"`
	Counts      []int    `json:"counts"`
	Timed       bool     `json:"timed"` // the first collective is also timed
	Graph       bool     `json:"graph"` // the first collective is also captured in a graph

	skip string // why it cannot run
}

// pass is one run of all the ranks. NCCL chooses its algorithm and protocol when a communicator is made, so each choice needs its own.
type pass struct {
	env    run.Env
	checks []check
}

func (p pass) runnable() pass {
	return pass{p.env, slices.DeleteFunc(slices.Clone(p.checks), func(c check) bool { return c.skip != "" })}
}

// rows puts the checks that were skipped among those that passed, up to the first that did neither.
func (p pass) rows(passed []Collective) (rows []Collective) {
	for _, c := range p.checks {
		switch {
		case c.skip != "":
			rows = append(rows, Collective{Name: c.Name, Outcome: Skipped, Reason: c.skip})
		case len(passed) == 0:
			return rows
		default:
			rows, passed = append(rows, passed[0]), passed[1:]
		}
	}
	return rows
}

const (
	allReduce     = "all-reduce"
	sendReceive   = "send/receive"
	premultiplied = "pre-multiplied sum"
)

var (
	// NCCL chooses its protocol by the size. The odd counts leave a remainder however the work is divided.
	everySize, oneSize = []int{1, 1001, 1000003}, []int{1001}

	sum, floats, fp8 = []string{"sum"}, []string{"float32"}, []string{"float8e4m3", "float8e5m2"}
	reducing         = []string{allReduce, "reduce", "reduce-scatter"}
)

// The reasons for a check that is skipped.
const (
	needsTwoRanks = "with one rank NCCL only copies the data"
	fewKernels    = "the library was built with -only"
	notInRelease  = "this release does not have it"
)

func when(holds bool, reason string) string {
	if holds {
		return reason
	}
	return ""
}

// plan decides what a library can be asked to do on the GPUs that the survey found.
type plan struct {
	Test
	found   report
	release dotted.Version
	ranks   int
}

// usual returns the pass in which NCCL makes its own choices, with every check whether it can run or not. The first is the all-reduce.
func (p plan) usual() pass {
	types, operations := p.types(), p.operations()
	partial, alone := when(p.Partial, fewKernels), when(p.ranks == 1, needsTwoRanks)
	usual := pass{env: p.onlyKernel()}
	for _, name := range []string{allReduce, "all-gather", "reduce-scatter", "broadcast", sendReceive, "reduce"} {
		c := check{Name: name, Collectives: []string{name}, Operations: sum, Types: types, Counts: everySize, Timed: true, skip: cmp.Or(alone, partial)}
		switch {
		case name == allReduce && p.Partial:
			c.Types, c.skip = floats, alone
		case name == sendReceive: // a rank that sends to itself does run a kernel
			c.skip = cmp.Or(when(p.release.Satisfies("< 2.7"), notInRelease), partial)
		}
		usual.checks = append(usual.checks, c)
	}
	graph := check{Name: "graph", Collectives: []string{allReduce}, Operations: sum, Types: floats, Graph: true, skip: p.whyNoGraph()}
	if p.ranks == 1 {
		graph.Collectives, graph.skip = []string{sendReceive}, cmp.Or(graph.skip, partial)
	}
	others := slices.DeleteFunc(slices.Clone(operations[1:]), func(name string) bool { return name == premultiplied })
	usual.checks = append(usual.checks,
		check{Name: "other reductions", Collectives: reducing, Operations: others, Types: types, Counts: oneSize, skip: cmp.Or(alone, partial)},
		// For one rank this has kernels of its own, which -only does not leave out.
		check{Name: premultiplied, Collectives: reducing, Operations: []string{premultiplied}, Types: types, Counts: oneSize,
			skip: cmp.Or(when(!slices.Contains(operations, premultiplied), notInRelease), when(p.ranks > 1, partial))},
		check{Name: "FP8", Collectives: reducing, Operations: operations, Types: fp8, Counts: oneSize, skip: cmp.Or(p.whyNoFP8(), alone, partial)},
		graph)
	return usual
}

// forced returns a pass for each algorithm and protocol, given the route that NCCL took in the usual one.
func (p plan) forced(route Route) (passes []pass) {
	types, operations := p.types(), p.operations()
	partial, alone := when(p.Partial, fewKernels), when(p.ranks == 1, needsTwoRanks)
	if p.whyNoFP8() == "" {
		types = slices.Concat(types, fp8)
	}
	for _, algorithm := range []string{"Ring", "Tree"} {
		for _, protocol := range []string{"LL", "LL128", "Simple"} {
			c := check{Name: strings.ToLower(algorithm) + ", " + protocol, Collectives: []string{allReduce}, Operations: operations, Types: types, Counts: oneSize}
			if algorithm == "Ring" {
				c.Collectives = slices.Concat(reducing, []string{"all-gather", "broadcast"})
			}
			c.skip = cmp.Or(when(p.release.Satisfies("< 2.5"), "this release does not let it be chosen"), alone, partial, when(protocol == "LL128", p.whyNoLL128(route)))
			passes = append(passes, pass{run.Env{"NCCL_ALGO=" + algorithm, "NCCL_PROTO=" + protocol}, []check{c}})
		}
	}
	return passes
}

// acrossNodes returns the pass that ranks on several nodes run. Sums of floats are exact for any number of them.
func (t Test) acrossNodes() pass {
	return pass{t.onlyKernel(), []check{{Name: allReduce, Collectives: []string{allReduce}, Operations: sum, Types: floats, Counts: everySize, Timed: true}}}
}

// onlyKernel keeps NCCL from choosing a kernel that -only has left out, unless the user has made a choice.
func (t Test) onlyKernel() run.Env {
	if !t.Partial {
		return nil
	}
	return run.Env{"NCCL_ALGO=" + cmp.Or(t.Machine.Env.Get("NCCL_ALGO"), "Ring"), "NCCL_PROTO=" + cmp.Or(t.Machine.Env.Get("NCCL_PROTO"), "Simple")}
}

func (p plan) types() []string {
	types := []string{"uint8", "int32", "int64", "float16", "float32", "float64"}
	if p.release.Satisfies(">= 2.19") { // builds of earlier releases may be for CUDA 10, which has no bfloat16
		types = append(types, "bfloat16")
	}
	return types
}

// operations starts with the sum.
func (p plan) operations() []string {
	operations := []string{"sum", "product", "maximum", "minimum"}
	if p.release.Satisfies(">= 2.10") {
		operations = append(operations, "average")
	}
	if p.release.Satisfies(">= 2.11") {
		operations = append(operations, premultiplied)
	}
	return operations
}

func (p plan) whyNoGraph() string {
	return cmp.Or(
		when(p.release.Satisfies("< 2.9"), notInRelease),
		when(!p.CUDA.Known() || p.CUDA.Satisfies("< 11.3"), "it needs a library that was built with CUDA 11.3 or later"),
		when(p.found.Driver < 11040, "it needs driver 470 or later"))
}

func (p plan) whyNoFP8() string {
	return cmp.Or(when(p.release.Satisfies("< 2.24"), notInRelease), when(p.found.oldest() < 90, "it needs Hopper or a later GPU"))
}

// whyNoLL128 follows NCCL's own rule. Where the hardware does not keep 128 bytes together, that protocol corrupts data.
func (p plan) whyNoLL128(route Route) string {
	devices := p.found.Devices
	if chosen := p.Machine.Env.Get("NCCL_PROTO"); chosen != "" {
		return when(strings.Contains(chosen, "^") || !strings.Contains(strings.ToUpper(chosen), "LL128"), "NCCL_PROTO is set, and does not ask for it")
	}
	suits := len(devices) > 1 && slices.Equal(route.Transports, []string{"P2P"}) && p.found.oldest() >= 70 && (p.found.oldest() != 90 || !p.CUDA.Series().Equal(dotted.Find("11.8")))
	for i, from := range devices {
		for j, to := range devices {
			shareAPeer := slices.ContainsFunc(from.NVLinks, func(between int) bool { return slices.Contains(to.NVLinks, between) })
			suits = suits && from.Capability == to.Capability && (i == j || slices.Contains(from.NVLinks, j) || shareAPeer)
		}
	}
	return when(!suits, "it needs equal GPUs from Volta on that talk over NVLink")
}
