package recipes

import (
	_ "embed"
	"sync"

	"ncclbuild/internal/base/text"
)

//go:embed data/symbols.tsv
var symbolData string

var firstTags = sync.OnceValue(func() map[string]string {
	tags := map[string]string{}
	for _, row := range text.Table(symbolData) {
		tags[row[0]] = row[1]
	}
	return tags
})

// FirstWith returns the first release that has a public function. Known is false for a name that is not in the
// table, and the release is unpinned for a function that is newer than every pinned release.
func FirstWith(symbol string) (first Release, known bool) {
	tag, known := firstTags()[symbol]
	first, _ = Find(tag)
	return first, known
}

// Lacks returns those of the symbols that are known to be newer than the release.
func (r Release) Lacks(symbols []string) (lacking []string) {
	for _, symbol := range symbols {
		first, known := FirstWith(symbol)
		if known && (first.Pinned() && r.Version.Known() && r.Version.Less(first.Version) || !first.Pinned() && r.Pinned()) {
			lacking = append(lacking, symbol)
		}
	}
	return lacking
}

// FirstWithAll returns the first pinned release that has every one of the functions. Known is false if there is none.
func FirstWithAll(symbols []string) (first Release, known bool) {
	for _, symbol := range symbols {
		release, _ := FirstWith(symbol)
		if !release.Pinned() {
			return Release{}, false
		}
		if first.Version.Less(release.Version) {
			first = release
		}
	}
	return first, first.Pinned()
}
