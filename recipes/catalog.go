// Package recipes holds the catalog: NCCL's releases, what each of them builds with, and their known faults.
// All that it knows is in the tables under data, and in any that the caller adds.
package recipes

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/big"
	"path"
	"slices"
	"strings"
	"sync"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/memo"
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
	releases           []releaseRow // oldest first
	firstTags          map[string]string
	faults             []faultRow
	faultSets          memo.Table[string, *big.Int]
	cudas              []CUDA // oldest first
	fastVerified       []fastRow
	targets            []targetsRow
	torches            []TorchWheels
	packages, archives []pinRow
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
// an earlier one for the same release, symbol, CUDA version or download.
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

// readers gives the reader of a row of each table.
var readers = map[string]rowReader{
	"releases.tsv": (*tables).addRelease,
	"symbols.tsv":  (*tables).addSymbol,
	"faults.tsv":   (*tables).addFault,
	"cuda.tsv":     (*tables).addCUDA,
	"fast.tsv":     (*tables).addFast,
	"targets.tsv":  (*tables).addTargets,
	"torch.tsv":    (*tables).addTorch,
	"conda.tsv":    (*tables).addPackage,
	"redist.tsv":   (*tables).addArchive,
}

// read takes every table in a folder. A table of an unknown name is an error, so that a typing mistake is not ignored.
func (t *tables) read(folder fs.FS) error {
	entries, err := fs.ReadDir(folder, ".")
	if err != nil {
		return err
	}
	known := strings.Join(slices.Sorted(maps.Keys(readers)), ", ")
	if err := checkEndings(entries); err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return !strings.EqualFold(path.Ext(e.Name()), ".tsv") || strings.HasPrefix(e.Name(), ".")
	})
	if len(entries) == 0 {
		return fmt.Errorf("the folder has none of the tables %s", known)
	}
	for _, entry := range entries {
		add := readers[strings.ToLower(entry.Name())]
		if add == nil {
			return fmt.Errorf("%s is not one of the tables %s", entry.Name(), known)
		}
		if err := t.readTable(folder, entry.Name(), add); err != nil {
			return err
		}
	}
	return nil
}

// checkEndings refuses a table that was saved only under another ending, such as faults.csv or faults.tsv.txt.
func checkEndings(entries []fs.DirEntry) error {
	for _, entry := range entries {
		stem, _, _ := strings.Cut(strings.ToLower(entry.Name()), ".")
		isTable := func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), stem+".tsv") }
		if readers[stem+".tsv"] != nil && !slices.ContainsFunc(entries, isTable) {
			return fmt.Errorf("%s would not be read: it must be named %s.tsv, and have tabs between its cells", entry.Name(), stem)
		}
	}
	return nil
}

// replace puts an element in the place of the one that matches, or else at the end of the list.
func replace[T any](list []T, element T, matches func(T) bool) []T {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		list[i] = element
		return list
	}
	return append(list, element)
}
