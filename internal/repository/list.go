package repository

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/provenance"
	"ncclbuild/internal/repository/signing"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
)

// Listing is the content of the cache or of a store.
type Listing struct {
	Location  string   `json:"location"`
	Artifacts []Listed `json:"artifacts"` // the newest first
	Others    []Other  `json:"others"`
}

// Listed describes one artifact. Its files have not been checked.
type Listed struct {
	Key     files.Digest   `json:"key"`
	Tag     string         `json:"tag"`
	Commit  string         `json:"commit,omitempty"`
	Gencode gencode.List   `json:"gencode"`
	CUDA    dotted.Version `json:"cuda"`
	CPU     cpu.Arch       `json:"cpu,omitempty"`
	Patches []Patch        `json:"patches"`
	Make    []string       `json:"make,omitempty"`
	Partial bool           `json:"partial"`
	Size    int64          `json:"size_bytes"`
	Date    time.Time      `json:"date,omitzero"` // when it came into the cache or the store
	// Signers are IDs of keys. In the cache that is the one whose signature was checked. In a store they are only claimed.
	Signers   []string `json:"signers"`
	BuiltHere bool     `json:"built_here,omitempty"`
	Problem   string   `json:"problem,omitempty"` // why it cannot be described
}

// Patch is a patch that an artifact was built with.
type Patch struct {
	Name   string       `json:"name,omitempty"`
	SHA256 files.Digest `json:"sha256"`
}

// Other is a source, a toolchain, or the compiled objects of an artifact.
type Other struct {
	Name store.Name `json:"name"`
	Size int64      `json:"size_bytes"`
}

func newListed(key files.Digest, size int64, date time.Time) Listed {
	return Listed{Key: key, Size: size, Date: date.UTC().Truncate(time.Second), Patches: []Patch{}, Signers: []string{}}
}

// describe reads the manifest in one folder, and the provenance in another if it is there.
func (a *Listed) describe(dir, documents string, catalog recipes.Catalog) {
	m, err := artifact.ReadManifest(dir)
	if err == nil && m.Key != a.Key {
		err = errors.New("it holds the artifact " + m.Key.Short())
	}
	if err != nil {
		a.Problem = err.Error()
		return
	}
	from, _ := provenance.Read(documents, m.Manifest)
	settings := m.Spec.Settings()
	a.CPU = m.CPU()
	a.Tag, a.Commit, a.Gencode, a.CUDA, a.Partial = m.Tag, from.Commit, m.Targets(), m.CUDA(), m.Partial()
	if release, pinned := catalog.ByTree(settings.Source); pinned {
		a.Tag, a.Commit = release.Tag, release.Commit
	}
	for i, sum := range settings.Patches {
		a.Patches = append(a.Patches, Patch{SHA256: sum})
		if i < len(from.PatchNames) {
			a.Patches[i].Name = from.PatchNames[i]
		}
	}
	for _, option := range settings.Make {
		a.Make = append(a.Make, option.String())
	}
}

func (l Listing) sorted() Listing {
	slices.SortFunc(l.Artifacts, func(a, b Listed) int { return cmp.Or(b.Date.Compare(a.Date), cmp.Compare(a.Key, b.Key)) })
	return l
}

// List describes a store, or the cache if the location is empty. That does not count as a use of what it lists.
func (c *Client) List(ctx context.Context, location string, offline bool) (l Listing, err error) {
	switch {
	case location == "" && c.machine.Home == "":
		return l, cache.ErrNone
	case location == "":
		return listCache(c.machine.Home, c.machine.Catalog), nil
	}
	shared, err := openExisting(location, offline)
	if err != nil {
		return l, err
	}
	err = c.inScratch(ctx, func(scratch string) error {
		l, err = listStore(ctx, shared, c.machine.Catalog, scratch)
		return err
	})
	return l, err
}

// ForeignOnly returns the other processor if the store has artifacts, and all of them are for that.
func (r *Repository) ForeignOnly(ctx context.Context) (other cpu.Arch) {
	if r.store == nil {
		return ""
	}
	_ = r.inScratch(ctx, func(scratch string) error {
		l, err := listStore(ctx, r.store, r.machine.Catalog, scratch)
		if err == nil && len(l.Artifacts) > 0 && !slices.ContainsFunc(l.Artifacts, func(a Listed) bool { return !a.CPU.IsForeign() }) {
			other = l.Artifacts[0].CPU
		}
		return err
	})
	return other
}

func listCache(home cache.Dir, catalog recipes.Catalog) Listing {
	l := Listing{string(home), []Listed{}, []Other{}}
	for _, dir := range files.Glob(home.Path(cache.Artifacts), "*") {
		key := files.Digest(filepath.Base(dir))
		if !key.Valid() {
			continue
		}
		var date time.Time
		if info, err := os.Stat(filepath.Join(dir, artifact.ManifestFile)); err == nil {
			date = info.ModTime()
		}
		a := newListed(key, files.Size(dir), date)
		a.describe(dir, home.Path(cache.Origins, string(key)), catalog)
		w := warrantOf(home, dir)
		a.BuiltHere = w.isOwn()
		if signer, isKey := signing.ParsePublic(string(w)); isKey {
			a.Signers = append(a.Signers, string(signer.ID()))
		}
		l.Artifacts = append(l.Artifacts, a)
	}
	for _, dir := range files.Glob(home.Path(cache.Sources), "*") {
		if tree := files.Digest(filepath.Base(dir)); tree.Valid() {
			l.Others = append(l.Others, Other{store.SourceName(tree), files.Size(dir)})
		}
	}
	for _, ready := range files.Glob(home.Path(cache.Toolchains), "*/"+cache.ReadyFile) {
		dir := filepath.Dir(ready)
		l.Others = append(l.Others, Other{store.ToolchainName(filepath.Base(dir)), files.Size(dir)})
	}
	return l.sorted()
}

// listStore fetches each artifact's documents into scratch, or the artifact itself if it has none.
func listStore(ctx context.Context, shared *store.Store, catalog recipes.Catalog, scratch string) (Listing, error) {
	entries, err := shared.List(ctx)
	l := Listing{shared.String(), []Listed{}, []Other{}}
	for _, e := range entries {
		switch e.Name.Kind() {
		case store.Artifact:
			l.Artifacts = append(l.Artifacts, describeEntry(ctx, shared, e, catalog, scratch))
		case store.Objects, store.Source, store.Toolchain:
			l.Others = append(l.Others, Other{e.Name, e.Size})
		}
	}
	return l.sorted(), cmp.Or(err, ctx.Err())
}

func describeEntry(ctx context.Context, shared *store.Store, e store.Entry, catalog recipes.Catalog, scratch string) Listed {
	a := newListed(e.Name.Key(), e.Size, e.Published)
	for _, id := range e.Signers {
		a.Signers = append(a.Signers, string(id))
	}
	dir, err := os.MkdirTemp(scratch, "")
	if err == nil {
		defer os.RemoveAll(dir)
		err = shared.Get(ctx, store.OriginName(a.Key), dir, provenance.Limits)
	}
	if errors.Is(err, store.ErrAbsent) {
		err = shared.Get(ctx, e.Name, dir, artifact.Limits)
	}
	if err != nil {
		a.Problem = err.Error()
		return a
	}
	a.describe(dir, dir, catalog)
	return a
}
