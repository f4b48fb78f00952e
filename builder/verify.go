package builder

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/compare"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
)

// Verdict is the outcome of rebuilding an artifact.
type Verdict struct {
	Key    recipes.Digest `json:"key"`
	SHA256 recipes.Digest `json:"sha256"` // of the rebuilt library
	Files  int            `json:"files"`
	// Against names what the rebuild was compared with.
	Against []string `json:"against"`
	// Differences name each file that differs, and then the object or section. There are none if all is equal.
	Differences []string `json:"differences"`
	// Plain is the comparison with plain make's library. Only VerifyPlain makes it.
	Plain *Comparison `json:"plain,omitempty"`
}

// Verify builds a request again, in another folder and with no cached step, and compares the result with the
// artifact in the cache or the store and with the hashes in the lock. With none of those, it builds the artifact first.
func (b *Builder) Verify(ctx context.Context, request Request) (*Verdict, error) {
	return b.verify(ctx, request, false)
}

// VerifyPlain is Verify with a build by plain `make src.build` beside the rebuild. It also compares those two libraries:
// their GPU code, what their host code registers, and what they export. It never builds the artifact first.
func (b *Builder) VerifyPlain(ctx context.Context, request Request) (*Verdict, error) {
	return b.verify(ctx, request, true)
}

// rebuild compiles a resolution in an empty folder, with no cached step.
func (b *Builder) rebuild(ctx context.Context, r resolution, scratch string) (artifact.Artifact, *Stats, error) {
	return b.compile(ctx, r, filepath.Join(scratch, "steps"), filepath.Join(scratch, "artifact"))
}

func (b *Builder) verify(ctx context.Context, request Request, withPlain bool) (*Verdict, error) {
	r, err := b.resolve(ctx, request, untilSource)
	if err != nil {
		return nil, err
	}
	// The cached files are compared as they are: were they checked first, a damaged one would be dropped unseen.
	kept := b.lease.Hold(ctx, cache.Artifacts, string(r.Spec.Key()))
	locked := r.Lock != nil && r.Lock.Files != ""
	if !files.Exists(kept) {
		_, found, err := b.find(ctx, r.Spec.Key(), r.task, nil)
		if err == nil && !found && !locked && !withPlain {
			b.say("there is nothing to compare with yet, so this builds twice")
			_, _, err = b.buildOnce(ctx, r)
		}
		if err != nil {
			return nil, err
		}
	}
	scratch, err := b.lease.Stage(ctx, cache.Work)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	var rebuilt artifact.Artifact
	var plain *Comparison
	if withPlain {
		rebuilt, plain, err = b.rebuildBesidePlain(ctx, r, scratch)
	} else {
		rebuilt, _, err = b.rebuild(ctx, r, scratch)
	}
	if err != nil {
		return nil, err
	}
	verdict := &Verdict{Key: rebuilt.Key, SHA256: rebuilt.SHA256(), Files: len(rebuilt.Files) + 1, Against: []string{}, Differences: []string{}, Plain: plain}
	if files.Exists(kept) {
		differences, err := compare.Folders(kept, rebuilt.Dir)
		if err != nil {
			return nil, err
		}
		verdict.Against = append(verdict.Against, kept)
		verdict.Differences = append(verdict.Differences, differences...)
	}
	if locked {
		verdict.Against = append(verdict.Against, r.Lock.Path)
		if r.Lock.Library != rebuilt.SHA256() {
			verdict.Differences = append(verdict.Differences, fmt.Sprintf("%s: the lock has %s", rebuilt.Library, r.Lock.Library))
		} else if r.Lock.Files != rebuilt.Files.Digest() {
			verdict.Differences = append(verdict.Differences, "the lock's hash of all the files differs, though that of the library is equal")
		}
	}
	switch {
	case len(verdict.Differences) > 0:
		return verdict, mismatch(rebuilt)
	case plain.differs():
		return verdict, differsFromPlain(r)
	}
	return verdict, plain.incomplete()
}

func mismatch(rebuilt artifact.Artifact) error {
	if !rebuilt.Reproducible {
		return fault.Failed("the rebuild differs, and is marked as not reproducible: %s", rebuilt.Reason).Fix("correct that, and build again")
	}
	return fault.Failed("the rebuild differs").Fix("do not trust the earlier artifact: remove it from the cache and the store, and build it again")
}
