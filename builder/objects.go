package builder

import (
	"context"
	"encoding/json"
	"slices"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/system/cache"
)

// These share compiled objects through a store, so that a patch costs only what it touches on any machine.

// madeOf is what the cache remembers of the objects that it built an artifact from.
type madeOf struct {
	Family  files.Digest
	Objects shim.Objects
}

func objectsQuestion(key files.Digest) []string { return []string{"objects", string(key)} }

func (b *Builder) rememberObjects(r resolution, objects shim.Objects) {
	if answer, err := json.Marshal(madeOf{r.family(), objects}); err == nil {
		b.machine.Home.Remember(string(answer), objectsQuestion(r.Spec.Key())...)
	}
}

func (b *Builder) recallObjects(key files.Digest) (m madeOf) {
	_ = json.Unmarshal([]byte(b.machine.Home.Recall(objectsQuestion(key)...)), &m) // it is empty if they are forgotten
	return m
}

// family is equal for builds that differ only in their patches, or in the host code of one version of NCCL. It needs the source.
func (r resolution) family() files.Digest {
	s := r.Spec.Settings()
	s.Patches, s.Source = nil, r.facts.Source().DeviceDigest()
	return files.HashWords(spec.New(s).Text(), r.facts.Source().Version.String())
}

// relatives lists the keys of the builds that this one is derived from, the nearest first: those with fewer of its patches,
// and that of the release which its source is an edit of.
func (b *Builder) relatives(r resolution) (keys []files.Digest) {
	s := r.Spec.Settings()
	for n := len(s.Patches) - 1; n >= 0; n-- {
		s.Patches = s.Patches[:n]
		keys = append(keys, spec.New(s).Key())
	}
	if release, _ := b.machine.Catalog.Find(r.facts.Source().Version.String()); release.Pinned() && release.Tree != s.Source {
		s.Source = release.Tree
		keys = append(keys, spec.New(s).Key())
	}
	return keys
}

// takeObjects fetches the objects of a related build, unless the cache has those of a relative.
func (b *Builder) takeObjects(ctx context.Context, r resolution, steps string) repository.Objects {
	relatives := b.relatives(r)
	if slices.ContainsFunc(append(relatives, r.Spec.Key()), func(key files.Digest) bool { return b.recallObjects(key).Objects.AreIn(steps) }) {
		return repository.Objects{}
	}
	return r.repo.TakeObjects(ctx, r.family(), r.Spec.Key(), relatives, shim.CheckExported)
}

// publishObjects puts an artifact's objects in the store, if this machine still has them. The stats may be nil.
func (b *Builder) publishObjects(ctx context.Context, t task, a artifact.Artifact, stats *Stats) *repository.Published {
	if t.repo.Store() == nil || t.given.isCarried {
		return nil
	}
	made, steps := b.recallObjects(a.Key), []string{b.client.Lease.Hold(ctx, cache.Steps, "")}
	if stats != nil {
		steps = append(steps, stats.making.Objects.Dir)
	}
	if !made.Objects.AreIn(steps...) {
		return nil
	}
	return t.repo.PublishObjects(ctx, made.Family, a, t.given.terms(), func(dir string) error { return made.Objects.Export(dir, steps...) })
}
