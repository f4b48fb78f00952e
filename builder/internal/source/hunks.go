package source

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// errNoFit is for a hunk that fits nowhere, which git explains well by itself.
var errNoFit = errors.New("a hunk does not fit")

// placeHunks returns the lines of a file after its hunks, or an error if `git apply` might put one in the wrong place.
// git takes the nearest place that fits, however many do, and puts a hunk with no context at the end of the file.
// Here a hunk may have moved only if it fits in one place alone, or has moved as far as the hunk before it.
func placeHunks(lines []string, hunks []*gitdiff.TextFragment) ([]string, error) {
	lines = slices.Clone(lines)
	grown, moved := 0, 0
	for _, hunk := range hunks {
		before, after := sides(hunk)
		stated := int(hunk.OldPosition) + grown
		if len(before) > 0 {
			stated--
		}
		places := placesFor(hunk, before, lines)
		hasContext := hunk.LeadingContext+hunk.TrailingContext > 0
		if !hasContext && !slices.Contains(places, stated) && (len(places) > 0 || fitsAt(before, lines, stated)) {
			return nil, fmt.Errorf("the hunk for line %d has no lines of context, so its position cannot be checked", hunk.OldPosition)
		}
		if len(places) == 0 {
			return nil, errNoFit
		}
		chosen := nearest(places, int(hunk.NewPosition)-1)
		expected := stated + moved
		hasRival := fitsAt(before, lines, expected) || chosen != stated && (len(places) > 1 || fitsAt(before, lines, stated))
		if chosen != expected && hasRival {
			return nil, fmt.Errorf("the hunk for line %d has moved, and fits in more than one place", hunk.OldPosition)
		}
		lines = slices.Replace(lines, chosen, chosen+len(before), after...)
		grown, moved = grown+len(after)-len(before), chosen-stated
	}
	return lines, nil
}

func sides(hunk *gitdiff.TextFragment) (before, after []string) {
	for _, line := range hunk.Lines {
		if line.Old() {
			before = append(before, line.Line)
		}
		if line.New() {
			after = append(after, line.Line)
		}
	}
	return before, after
}

func fitsAt(want, lines []string, at int) bool {
	return at >= 0 && at <= len(lines)-len(want) && slices.Equal(lines[at:at+len(want)], want)
}

// placesFor lists where git would let a hunk go. One for line 1 must start the file, and one with no context after
// its changes must end it.
func placesFor(hunk *gitdiff.TextFragment, before, lines []string) (places []int) {
	for at := 0; at+len(before) <= len(lines); at++ {
		if hunk.OldPosition <= 1 && at > 0 || hunk.TrailingContext == 0 && at+len(before) < len(lines) {
			continue
		}
		if fitsAt(before, lines, at) {
			places = append(places, at)
		}
	}
	return places
}

// nearest returns the place that git tries first: the nearest to start, and of two such the later.
func nearest(places []int, start int) int {
	distance := func(at int) int { return max(at-start, start-at) }
	best := places[0]
	for _, at := range places {
		if distance(at) <= distance(best) {
			best = at
		}
	}
	return best
}
