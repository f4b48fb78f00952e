package recipes

// laterTag stands in the table for a release that is newer than every pinned one.
const laterTag = "later"

func (t *tables) addSymbol(r *row) {
	tag := laterTag
	if r.lower("first_tag") != laterTag {
		tag = r.tag("first_tag")
	}
	t.firstTags[r.text("symbol")] = tag
}

// FirstWith returns the first release that has a public function. Known is false for a name that is not in the
// table, and the release is unpinned for a function that is newer than every pinned release.
func (c Catalog) FirstWith(symbol string) (first Release, known bool) {
	tag, known := c.tables().firstTags[symbol]
	first, _ = c.newest(func(r Release) bool { return r.Tag == tag })
	return first, known
}

// Lacks returns those of the symbols that are known to be newer than the release.
func (c Catalog) Lacks(r Release, symbols []string) (lacking []string) {
	for _, symbol := range symbols {
		first, known := c.FirstWith(symbol)
		isNewer := r.Version.Known() && r.Version.Less(first.Version)
		if first.Tag == "" {
			isNewer = r.Pinned()
		}
		if known && isNewer {
			lacking = append(lacking, symbol)
		}
	}
	return lacking
}

// FirstWithAll returns the first pinned release that has every one of the functions. Known is false if there is none.
func (c Catalog) FirstWithAll(symbols []string) (first Release, known bool) {
	for _, symbol := range symbols {
		release, _ := c.FirstWith(symbol)
		if !release.Pinned() {
			return Release{}, false
		}
		if first.Version.Less(release.Version) {
			first = release
		}
	}
	return first, first.Pinned()
}
