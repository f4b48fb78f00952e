package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
)

// Fetcher gets sources.
type Fetcher struct {
	Lease   *cache.Lease
	Env     run.Env
	Catalog recipes.Catalog
	Store   *store.Store // may be nil
	Offline bool
	Notes   io.Writer
}

// NotOffered is in the chain of the error for a release that Debian does not have, when it has another pinned one.
type NotOffered struct{ Instead recipes.Release }

func (e NotOffered) Error() string { return "Debian has only " + e.Instead.Tag }

// Known returns the source if that takes no download. With the zero release, it is whatever the location holds.
func (f Fetcher) Known(ctx context.Context, from Location, want recipes.Release) (Tree, bool, error) {
	if from.Local() {
		tree, err := f.fetch(ctx, from, want)
		return tree, err == nil, err
	}
	digest := want.Tree
	if from.Own() || !want.Pinned() {
		// A URL is believed only for what it has been seen to serve under a name that cannot move.
		digest = files.Digest(f.Lease.Dir.Recall("source", from.Address, want.Commit))
	}
	tree, found, err := f.cached(ctx, digest)
	return tree, found && tree.match(want, from) == nil, err
}

// Get returns the source, from the cache, the store or its location.
func (f Fetcher) Get(ctx context.Context, from Location, want recipes.Release) (Tree, error) {
	if tree, found, err := f.Known(ctx, from, want); found || err != nil {
		return tree, err
	}
	if f.Store != nil && want.Pinned() && !from.Own() {
		tree, err := f.keep(ctx, from, want, func(dir string) (string, error) {
			return dir, f.Store.Get(ctx, store.SourceName(want.Tree), dir, Limits)
		})
		if !errors.Is(err, store.ErrAbsent) {
			return tree, err
		}
	}
	if !from.Own() && want.Tag == "" && want.Commit == "" {
		return Tree{}, fault.Unable("the source with tree hash %s is not an NCCL release, and is not in the cache or a store", want.Tree.Short()).Fix("give it with -source")
	}
	if isMirrorHere := from.Kind == Upstream && f.upstream().Local(); f.Offline && !isMirrorHere {
		return Tree{}, fault.Unable("the source of NCCL %s is not in the cache, and cannot be downloaded with -offline", want.Name()).
			Fix("give a folder or a tarball of it with -source, or run once without -offline")
	}
	tree, err := f.fetch(ctx, from, want)
	if err == nil && want.Commit != "" {
		f.Lease.Dir.Remember(string(tree.Digest), "source", from.Address, want.Commit)
	}
	if err == nil && tree.Commit != "" {
		f.Lease.Dir.Remember(tree.Commit, commitQuestion(from, tree.Digest)...)
	}
	return tree, err
}

func (f Fetcher) cached(ctx context.Context, digest files.Digest) (Tree, bool, error) {
	if !digest.Valid() {
		return Tree{}, false, nil
	}
	dir := f.Lease.Hold(ctx, cache.Sources, string(digest))
	if !files.Exists(dir) {
		return Tree{}, false, nil
	}
	tree, err := f.read(dir)
	if files.Unreadable(err) {
		return Tree{}, false, fmt.Errorf("cannot read the cached source %s: %w", digest.Short(), err)
	}
	if err != nil || tree.Digest != digest {
		fmt.Fprintf(f.Notes, "dropping the cached source %s: its files have changed\n", digest.Short())
		_ = files.Discard(dir)
		return Tree{}, false, nil
	}
	return tree, true, nil
}

func (f Fetcher) fetch(ctx context.Context, from Location, want recipes.Release) (Tree, error) {
	if want.Commit != "" && !want.Pinned() && !from.HasHistory() {
		return Tree{}, fault.Usage("%s cannot be checked against the commit %s, which is not pinned", from, want.Commit).
			Fix("give a git URL as -source, or leave out -tag")
	}
	switch from.Kind {
	case Folder:
		return f.fromFolder(ctx, from, want)
	case Tarball:
		return f.keep(ctx, from, want, func(dir string) (string, error) { return f.unpackOwn(from.Address, dir, want) })
	case Git:
		return f.keep(ctx, from, want, func(dir string) (string, error) { return dir, f.clone(ctx, from, want, dir) })
	case Upstream:
		tree, err := f.fetch(ctx, f.upstream(), want)
		if fault.StatusOf(err) != fault.StatusUnable || !want.Pinned() || f.Offline || ctx.Err() != nil {
			return tree, err
		}
		fmt.Fprintf(f.Notes, "%v\ntrying Debian's source package instead\n", err)
		tree, ofDebian := f.fetch(ctx, Location{Kind: Debian}, want)
		if errors.Is(err, errNoGit) && fault.StatusOf(ofDebian) == fault.StatusUnable {
			return tree, fault.Unable("%w, and %w", err, ofDebian).Fix("%s", fault.FixOf(err))
		}
		return tree, ofDebian
	}
	return f.keep(ctx, from, want, func(dir string) (string, error) { return f.fromDebian(ctx, want, dir) })
}

// upstream returns NVIDIA's repository, or the mirror that stands for it.
func (f Fetcher) upstream() Location {
	return Location{Kind: Git, Address: cmp.Or(f.Env.Get("NCCLBUILD_UPSTREAM"), recipes.Upstream)}
}

// fromFolder takes a folder's files as they are. If they are not what is wanted and the folder is a clone, it takes the
// wanted commit from the clone's history.
func (f Fetcher) fromFolder(ctx context.Context, from Location, want recipes.Release) (Tree, error) {
	var mismatch error
	if from.Ref == "" && (want.Commit == "" || want.Pinned()) {
		tree, err := f.read(from.Address)
		if err != nil {
			return Tree{}, err
		}
		if mismatch = tree.match(want, from); mismatch == nil || !from.HasHistory() || want.Tag == "" {
			return tree, mismatch
		}
	}
	tree, err := f.fetch(ctx, Location{Kind: Git, Address: "file://" + from.Address, Ref: from.Ref}, want)
	if err != nil {
		return Tree{}, cmp.Or(ctx.Err(), mismatch, err)
	}
	fmt.Fprintf(f.Notes, "taking %s from the history of %s; to build its working files instead, leave out -tag\n", cmp.Or(from.Ref, want.Name()), from)
	return tree, nil
}

// unpack returns the top of the source in an archive.
func unpack(path, dir string) (string, error) {
	if err := archive.UnpackFile(path, dir, Limits); err != nil {
		return "", fault.Usage("cannot unpack %s: %w", path, err).
			Fix("give a .zip, .tar, .tar.gz, .tar.bz2, .tar.xz or .tar.zst of NCCL's source, or unpack it and give the folder")
	}
	return archive.Top(dir), nil
}

// unpackOwn is unpack for an archive of the user's, from which it drops what macOS added. Those files stay only if the
// wanted tree hash counts them, as that in an older lock may.
func (f Fetcher) unpackOwn(path, dir string, want recipes.Release) (string, error) {
	top, err := unpack(path, dir)
	if err != nil {
		return "", err
	}
	if want.Pinned() {
		if tree, err := f.read(top); err == nil && tree.Digest == want.Tree {
			return top, nil
		}
	}
	return top, archive.RemoveMacMetadata(top)
}

// keep has get fill a temporary folder, checks the source whose top it returns, and puts that in the cache.
func (f Fetcher) keep(ctx context.Context, from Location, want recipes.Release, get func(dir string) (top string, err error)) (Tree, error) {
	staged, err := f.Lease.Stage(ctx, cache.Sources)
	if err != nil {
		return Tree{}, err
	}
	defer os.RemoveAll(staged)
	top, err := get(staged)
	if err != nil {
		return Tree{}, err
	}
	tree, err := f.read(top)
	if err != nil {
		return Tree{}, err
	}
	if err := tree.match(want, from); err != nil {
		return Tree{}, err
	}
	if from.Kind == Git {
		tree.Commit = checkedOut(top)
	}
	if kept, found, err := f.cached(ctx, tree.Digest); found || err != nil {
		kept.Commit = tree.Commit
		return kept, err
	}
	tree.Dir = filepath.Join(filepath.Dir(staged), string(tree.Digest))
	return tree, errors.Join(os.RemoveAll(top+"/.git"), files.Publish(top, tree.Dir))
}
