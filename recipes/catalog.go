// Package recipes holds the catalog: NCCL's releases, what each of them builds with, and their known faults.
// All that it knows is in the tables under data, and in any that the caller adds.
package recipes

import (
	"embed"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// Version is a dotted version number, whose zero value means unknown.
type Version = dotted.Version

// Digest is a SHA-256 in hexadecimal.
type Digest = files.Digest

// ParseVersion reads a version number such as 12.6 or 2.21.5.
func ParseVersion(value string) (Version, error) {
	version, err := dotted.Parse(value)
	if err != nil {
		return Version{}, fault.Usage("%w", err).Fix("write numbers with dots between them, as in 12.6")
	}
	return version, nil
}

// Catalog is a checked set of tables, which never changes. The zero value holds the embedded tables.
type Catalog struct{ loaded *tables }

type tables struct {
	releases     []releaseRow // oldest first
	firstTags    map[string]string
	faults       []faultRow
	cudas        []CUDA // oldest first
	fastVerified []fastRow
}

//go:embed data/*.tsv
var embeddedFiles embed.FS

// embedded does not report a bad row. Load does, and every command starts with it.
var embedded = sync.OnceValue(func() *tables {
	catalog, _ := Load()
	return catalog.loaded
})

func (c Catalog) tables() *tables {
	if c.loaded == nil {
		return embedded()
	}
	return c.loaded
}

// Load reads and checks the embedded tables, and then those of each further folder. A later row takes the place of
// an earlier one for the same release, symbol or CUDA version.
func Load(more ...fs.FS) (Catalog, error) {
	t := &tables{firstTags: map[string]string{}}
	data, err := fs.Sub(embeddedFiles, "data")
	for _, folder := range append([]fs.FS{data}, more...) {
		err = errors.Join(err, t.read(folder))
	}
	slices.SortStableFunc(t.releases, func(a, b releaseRow) int { return a.Version.Compare(b.Version) })
	slices.SortStableFunc(t.cudas, func(a, b CUDA) int { return a.Version.Compare(b.Version) })
	return Catalog{t}, err
}

func (t *tables) read(folder fs.FS) error {
	return errors.Join(
		readTable(folder, "releases.tsv", t.addRelease),
		readTable(folder, "symbols.tsv", t.addSymbol),
		readTable(folder, "faults.tsv", t.addFault),
		readTable(folder, "cuda.tsv", t.addCUDA),
		readTable(folder, "fast.tsv", t.addFast),
	)
}

// replace puts an element in the place of the one that matches, or else at the end of the list.
func replace[T any](list []T, element T, matches func(T) bool) []T {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		list[i] = element
		return list
	}
	return append(list, element)
}
