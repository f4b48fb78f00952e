package explain

import (
	"cmp"
	"embed"
	"regexp"
	"strings"
	"sync"
)

// The files of knowledge/ are read in the order of their names, and its README describes their form.
//
//go:embed knowledge/*.txt
var knowledgeFiles embed.FS

// role is what a line with one of an entry's needles is examined for.
type role int

const (
	roleCause   role = iota // a known way to fail
	roleClue                // a fact about the whole log, such as which program wrote it
	roleProject             // the project that is being compiled from there on
	roleError
	roleWarning
	roleBanner
)

// entry is something to look for in a log.
type entry struct {
	role    role
	order   int
	needles []string
	match   *regexp.Regexp
	clue    string
	project string
	inInfo  bool // it counts in a line of NCCL's that only informs

	wording
	variants []wording
}

// wording is what is said of a cause when its condition holds.
type wording struct {
	condition            string
	kind                 Cause
	message, fix, sample string
	symptom, follows     bool
}

type knowledgeBase struct {
	entries []*entry
	needles *automaton
}

var knowledge = sync.OnceValue(func() *knowledgeBase {
	entries := []*entry{
		{role: roleError, needles: strings.Fields(errorNeedles)},
		{role: roleWarning, needles: strings.Fields(warningNeedles)},
		{role: roleBanner, needles: strings.Fields(bannerNeedles)},
	}
	names, _ := knowledgeFiles.ReadDir("knowledge")
	for _, name := range names {
		data, _ := knowledgeFiles.ReadFile("knowledge/" + name.Name())
		for block := range strings.SplitSeq(string(data), "\n\n") {
			entries = addBlock(entries, block)
		}
	}
	return &knowledgeBase{entries, newAutomaton(entries)}
})

func addBlock(entries []*entry, block string) []*entry {
	fields := map[string]string{}
	for line := range strings.Lines(block) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		fields[name] = value
	}
	w := wording{
		condition: fields["when"], kind: Cause(fields["kind"]), message: fields["message"], fix: fields["fix"],
		sample: strings.ReplaceAll(fields["sample"], " ⏎ ", "\n"), symptom: fields["symptom"] == "yes",
		follows: fields["follows"] == "yes" || fields["symptom"] == "yes",
	}
	if fields["variant"] != "" {
		last := entries[len(entries)-1]
		w.condition, w.kind = fields["variant"], cmp.Or(w.kind, last.kind)
		w.message, w.fix = cmp.Or(w.message, last.message), cmp.Or(w.fix, last.fix)
		last.variants = append(last.variants, w)
	}
	if fields["needle"] == "" {
		return entries
	}
	e := &entry{order: len(entries), needles: strings.Fields(fields["needle"]), clue: fields["clue"], project: fields["project"], wording: w}
	e.inInfo = fields["info"] == "yes"
	if fields["match"] != "" {
		e.match = regexp.MustCompile("(?i)" + fields["match"])
	}
	if e.clue != "" {
		e.role = roleClue
	} else if e.project != "" {
		e.role = roleProject
	}
	return append(entries, e)
}
