package quick

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

var (
	localLink   = regexp.MustCompile(`\]\(([^:)#]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func anchorsOf(t *testing.T, page string) (anchors []string) {
	for _, m := range heading.FindAllStringSubmatch(string(kit.Must(os.ReadFile(page))(t)), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	const readme = "../../README.md"
	pages := slices.Concat(files.Glob("../../docs", "*.md"), files.Glob("../../docs", "*/*.md"))
	var inReadme []string
	for _, page := range append([]string{readme}, pages...) {
		for _, link := range localLink.FindAllStringSubmatch(string(kit.Must(os.ReadFile(page))(t)), -1) {
			target, anchor := filepath.Join(filepath.Dir(page), link[1]), link[2]
			if link[1] == "" {
				target = page
			}
			if !files.Exists(target) || anchor != "" && !slices.Contains(anchorsOf(t, target), anchor) {
				t.Errorf("%s links to %s, which does not exist", page, link[0][1:])
			}
			if page == readme {
				inReadme = append(inReadme, target)
			}
		}
	}
	for _, page := range pages {
		if !slices.Contains(inReadme, page) {
			t.Errorf("the README does not link to %s", page)
		}
	}
}
