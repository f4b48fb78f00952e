package explain

import (
	_ "embed"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"ncclbuild/recipes"
)

//go:embed knowledge.txt
var knowledgeText string

// entry is one known way to fail.
type entry struct {
	kind                 Kind
	needles              [][]byte // in lower case
	match                *regexp.Regexp
	message, fix, sample string
	follows              bool
}

var knowledge = sync.OnceValue(func() (entries []*entry) {
	for block := range strings.SplitSeq(knowledgeText, "\n\n") {
		fields := map[string]string{}
		for line := range strings.Lines(block) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			fields[name] = value
		}
		if fields["kind"] != "" {
			entries = append(entries, newEntry(fields))
		}
	}
	return entries
})

func newEntry(fields map[string]string) *entry {
	e := &entry{
		kind: Kind(fields["kind"]), match: regexp.MustCompile("(?i)" + fields["match"]),
		message: fields["message"], fix: fields["fix"], sample: fields["sample"], follows: fields["follows"] == "yes",
	}
	for needle := range strings.FieldsSeq(strings.ToLower(fields["needle"])) {
		e.needles = append(e.needles, []byte(needle))
	}
	return e
}

// anyError finds the first line that reads as an error, for a log that no entry explains.
var anyError = newEntry(map[string]string{
	"needle": "error fatal undefined cannot *** exception segmentation",
	"match": `(?:^|[\s:\]])(?:fatal )?error(?: #?\w+)? ?:|\w(?:Error|Exception): |\bfatal ?:|CMake Error|undefined (?:reference|symbol)|` +
		`ld: cannot find|make(?:\[\d+\])?: \*\*\* |Segmentation fault`,
})

var placeholder = regexp.MustCompile(`\$\{(\w+)\}`)

// finding fills in the entry's texts from the groups of a match.
func (e *entry) finding(groups []string) Finding {
	values := map[string]string{"since": "a release that ncclbuild does not know", "tag": "-tag=NEWER"}
	for i, group := range groups {
		values[strconv.Itoa(i)] = group
	}
	if first, known := recipes.FirstWith(values["1"]); first.Pinned() {
		values["since"] = "NCCL " + first.Version.String()
		values["tag"] = "-tag=" + first.Version.String()
		if usual := recipes.Default(recipes.Version{}).Version; first.Version.Less(usual) {
			values["tag"] = "" // the planner's own choice will have it
		}
	} else if known {
		values["since"], values["tag"] = "a release newer than any that is pinned", "-tag=COMMIT"
	}
	fill := func(s string) string {
		s = placeholder.ReplaceAllStringFunc(s, func(name string) string { return values[name[2:len(name)-1]] })
		return strings.NewReplacer("install `", "install`", "env )", "env)").Replace(s)
	}
	return Finding{Kind: e.kind, Message: fill(e.message), Fix: fill(e.fix)}
}
