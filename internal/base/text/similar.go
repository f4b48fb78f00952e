package text

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

// Similar returns up to three names that a mistyped word may stand for, the likeliest first. They are the names that
// the fewest edits lead to, or else those that start with the word or with which it starts.
func Similar(word string, names []string) (found []string) {
	word = strings.ToLower(word)
	fewest := max(1, min(len(word)/3, 3))
	for _, name := range names {
		if len(word) > len(name)+fewest {
			continue
		}
		switch edits := edlib.OSADamerauLevenshteinDistance(word, name); {
		case edits < fewest:
			fewest, found = edits, []string{name}
		case edits == fewest:
			found = append(found, name)
		}
	}
	if found == nil && word != "" {
		found = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return !strings.HasPrefix(name, word) && (len(name) < 3 || !strings.HasPrefix(word, name))
		})
	}
	if len(found) == 0 {
		return nil
	}
	// People seldom mistype the start of a word.
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(sharedStart(word, b), sharedStart(word, a)) })
	return found[:min(len(found), 3)]
}

func sharedStart(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// OneOf writes choices as "a, b or c".
func OneOf(choices []string) string {
	if last := len(choices) - 1; last > 0 {
		return strings.Join(choices[:last], ", ") + " or " + choices[last]
	}
	return strings.Join(choices, "")
}
