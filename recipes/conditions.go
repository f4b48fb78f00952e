package recipes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/memo"
)

// This file reads the cells of faults.tsv that are conditions.

var conditionTerm = regexp.MustCompile(`^(=|!=|<=|>=|<|>|~>)? *v?(\d+(?:\.\d+)*)(?:-\d+)?$`)

// constraint reads a condition on versions that have that many numbers. A term that could never hold is refused, and
// one such as "= 2.29" stands for all of that series.
func (r *row) constraint(column string, numbers int) dotted.Constraint {
	const example = `a condition such as ">= 2.18, < 2.19"`
	if !r.has(column) {
		return dotted.Constraint{}
	}
	var terms []string
	for term := range strings.SplitSeq(r.lower(column), ",") {
		m := conditionTerm.FindStringSubmatch(strings.TrimSpace(term))
		if m == nil {
			r.reject(column, example)
			continue
		}
		operator, version := cmp.Or(m[1], "="), m[2]
		switch given := strings.Count(version, ".") + 1; {
		case given > numbers:
			r.reject(column, fmt.Sprintf("versions of at most %d numbers", numbers))
		case given < numbers && operator == "!=":
			r.reject(column, fmt.Sprintf("a version of %d numbers after !=", numbers))
		case given < numbers && operator == "=":
			operator, version = "~>", version+".0"
		}
		terms = append(terms, operator+" "+version)
	}
	constraint, err := dotted.ParseConstraint(strings.Join(terms, ","))
	if err != nil {
		r.reject(column, example)
	}
	return constraint
}

// capabilities is a condition on a GPU's capability. Nil allows every one.
type capabilities func(gencode.Capability) bool

func (allows capabilities) has(a gencode.Arch) bool { return allows == nil || allows(a.Capability) }

// capabilities refuses "= 90" for 9.0, which no GPU would ever meet.
func (r *row) capabilities(column string) capabilities {
	for term := range strings.SplitSeq(r.cell(column), ",") {
		if dotted.Find(term).Major() >= 20 {
			r.reject(column, `a capability with a dot in it, as in ">= 9.0"`)
		}
	}
	constraint := r.constraint(column, 2)
	if constraint.Empty() {
		return nil
	}
	var answers memo.Table[gencode.Capability, bool]
	return func(c gencode.Capability) bool {
		return answers.Get(c, func() bool { return constraint.Allows(dotted.Find(c.String())) })
	}
}

// makeCondition asks that a build is given one of NCCL's make options, or that it is not.
type makeCondition struct {
	option string // as NAME=value
	given  bool
}

func (c makeCondition) holds(options []string) bool {
	return c.given == slices.ContainsFunc(options, func(o string) bool { return strings.EqualFold(o, c.option) })
}

var makeTerm = regexp.MustCompile(`^(\w+) *(!?)= *(\d+)$`)

func (r *row) makeConditions(column string) (list []makeCondition) {
	for term := range strings.SplitSeq(r.cell(column), ",") {
		if m := makeTerm.FindStringSubmatch(strings.TrimSpace(term)); m != nil {
			list = append(list, makeCondition{option: m[1] + "=" + m[3], given: m[2] == ""})
		} else if r.has(column) {
			r.reject(column, `make options with numbers as values, as in "MLX5DV=1, RDMA_CORE!=1"`)
		}
	}
	return list
}

var declarationForm = regexp.MustCompile(`^(\w+) in ((?:[\w-]+/)*[\w-]+\.h)$`)

func (r *row) declaration(column string) Declaration {
	m := declarationForm.FindStringSubmatch(r.cell(column))
	if m != nil {
		return Declaration{Header: m[2], Name: m[1]}
	}
	if r.has(column) {
		r.reject(column, `a name and its header, as in "active_speed_ex in infiniband/verbs.h"`)
	}
	return Declaration{}
}
