package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// change is what a patch does to one file. Its names start at the top of the source, as `git apply` reads them.
type change struct {
	*gitdiff.File
	// dropped is the first folder of the path as it was written, which git takes for a prefix such as b/.
	dropped string
}

const gitHeader = "diff --git "

var (
	gitPrefixes = regexp.MustCompile(`^diff --git "?([^/\n]+)/.* "?([^/ \n]+)/`)
	hunkHeader  = regexp.MustCompile(`^@@ -[\d,]+ \+[\d,]+ @@`)
)

// parseDiff lists the changes of a patch.
func parseDiff(patch string) (changes []change, err error) {
	// The parser drops the prefix from the names in git's headers but not from those in diff's, and does not say which
	// it met. So each of git's headers starts a section of its own.
	sections := strings.Split("\n"+patch, "\n"+gitHeader)
	unprefixed := false
	for i, section := range sections {
		if i > 0 {
			section = gitHeader + section
		}
		parsed, _, err := gitdiff.Parse(strings.NewReader(section + "\n"))
		if err != nil {
			return nil, err
		}
		for j, file := range parsed {
			c := change{File: file}
			if i > 0 && j == 0 {
				if m := gitPrefixes.FindStringSubmatch(section); m != nil && m[1] == m[2] {
					c.dropped = m[1]
				}
			} else if unprefixed = unprefixed || !strings.Contains(c.name(), "/"); !unprefixed {
				// From the first name that has no folder on, git drops nothing.
				c.dropped, _, _ = strings.Cut(c.name(), "/")
				_, c.OldName, _ = strings.Cut(c.OldName, "/")
				_, c.NewName, _ = strings.Cut(c.NewName, "/")
			}
			changes = append(changes, c)
		}
	}
	if len(changes) == 0 {
		return nil, errors.New("it holds no unified diff")
	}
	return changes, checkHunkEnds(patch, changes)
}

// strayLine is an added or removed line, as opposed to a file's header or the signature of a mail.
var strayLine = regexp.MustCompile(`^(\+($|[^+])|-($|[^-]))`)

// checkHunkEnds refuses a hunk that goes on past the length in its header, as one edited by hand may. git would
// silently leave the rest out.
func checkHunkEnds(patch string, changes []change) error {
	var hunks []*gitdiff.TextFragment
	for _, c := range changes {
		hunks = append(hunks, c.TextFragments...)
	}
	isRemark := func(line string) bool { return strings.HasPrefix(line, `\ `) } // "\ No newline at end of file"
	lines := slices.DeleteFunc(strings.Split(patch, "\n"), isRemark)
	for i, line := range lines {
		if len(hunks) == 0 || !hunkHeader.MatchString(line) {
			continue
		}
		if next := i + 1 + len(hunks[0].Lines); next < len(lines) && strayLine.MatchString(lines[next]) {
			return fmt.Errorf("the hunk %s has more lines than it says", hunkHeader.FindString(line))
		}
		hunks = hunks[1:]
	}
	return nil
}

func (c change) name() string {
	if c.IsDelete {
		return c.OldName
	}
	return c.NewName
}

// hasCR reports whether the change itself says that some line ends with a carriage return.
func (c change) hasCR() bool {
	return slices.ContainsFunc(c.TextFragments, func(hunk *gitdiff.TextFragment) bool {
		return slices.ContainsFunc(hunk.Lines, func(line gitdiff.Line) bool { return strings.HasSuffix(line.Line, "\r\n") })
	})
}
