package explain

import (
	"regexp"
	"strings"
)

// nextSteps says which part of NCCL complained, and what to try for it and for this kind of log. A symptom has a fix of its own,
// which names the part's remedies, so it gets only the step for a build.
func (s *scanner) nextSteps(project string, hasSymptom bool) (part string, steps []string) {
	at, steps := sighting{project: project}, []string{}
	for _, step := range s.steps {
		switch {
		case step.part == "" && s.holds(step.condition, at):
			if !hasSymptom || s.has("building:nccl", at) {
				steps = append(steps, s.forBuilder(step.next, at))
			}
			return part, steps
		case step.part != "" && part == "" && step.files.MatchString(s.errors.warning.text):
			if part = step.part; step.next != "" && !hasSymptom {
				steps = append(steps, step.next)
			}
		}
	}
	return part, steps
}

var ownBuild = regexp.MustCompile("`ncclbuild build([^`]*)`")

// forBuilder gives a remedy that builds NCCL its form for whoever ran the failed build. PyTorch would never use what `build` makes.
func (s *scanner) forBuilder(remedy string, seen sighting) string {
	if !s.clues["pytorch-build"] || s.has("building:other", seen) || !ownBuild.MatchString(remedy) {
		return remedy
	}
	remedy, _, _ = strings.Cut(remedy, "; with plain make")
	return ownBuild.ReplaceAllString(remedy, "`eval \"$$(ncclbuild env${1})\"`") +
		"; then remove build/CMakeCache.txt and build PyTorch again in that shell, where it takes that NCCL and skips its own"
}
