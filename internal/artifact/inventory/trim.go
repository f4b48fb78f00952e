package inventory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// Trimmed says what Trim did.
type Trimmed struct {
	Names   []store.Name `json:"removed_names"`
	Removed int          `json:"removed"`
	Freed   int64        `json:"freed_bytes"`
	Left    int64        `json:"left_bytes"`
	Locked  int          `json:"spared_for_locks"`
	Undated int          `json:"spared_undated"`
	Failed  int          `json:"failed"`
}

// namedBy lists all that a machine with no network would take from a store to install or to rebuild a lock.
func namedBy(lock lockfile.File) []store.Name {
	names := []store.Name{store.ArtifactName(lock.Spec.Key()), store.SourceName(lock.Spec.Settings().Source)}
	for _, receipt := range []toolchain.Receipt{lock.Toolkit, lock.Compiler} {
		if d, err := receipt.Download(); err == nil {
			names = append(names, store.ToolchainName(d.Name()))
		}
	}
	return names
}

// unit is an entry with those that stay or go with it: an artifact takes its documents along.
type unit struct {
	name    store.Name
	entries []store.Entry
	size    int64
}

func unitsOf(entries []store.Entry) (units []unit) {
	byName := map[store.Name][]store.Entry{}
	for _, e := range entries {
		if e.Name.Kind() == store.Origin {
			name := store.ArtifactName(e.Name.Key())
			byName[name] = append(byName[name], e)
		} else {
			byName[e.Name] = slices.Insert(byName[e.Name], 0, e)
		}
	}
	for name, group := range byName {
		u := unit{name: name, entries: group}
		for _, e := range group {
			u.size += e.Size
		}
		units = append(units, u)
	}
	slices.SortFunc(units, func(a, b unit) int { return cmp.Or(a.published().Compare(b.published()), cmp.Compare(a.name, b.name)) })
	return units
}

func (u unit) published() time.Time { return u.entries[0].Published }

// Trim removes a store's entries, the oldest first, except those that the locks name. A store does not record when an
// entry is used, so ages count from publication. If some cannot be removed, there is both a result and an error.
func Trim(ctx context.Context, shared *store.Store, limits cache.Limits, locks []lockfile.File) (*Trimmed, error) {
	entries, err := shared.List(ctx)
	if err != nil {
		return nil, err
	}
	var locked []store.Name
	for _, lock := range locks {
		locked = append(locked, namedBy(lock)...)
	}
	result := &Trimmed{Names: []store.Name{}}
	for _, e := range entries {
		result.Left += e.Size
	}
	for _, u := range unitsOf(entries) {
		isUndated := u.published().IsZero()
		isOld := limits.Age >= 0 && time.Since(u.published()) >= limits.Age
		isExcess := limits.Size >= 0 && result.Left > limits.Size
		switch {
		case ctx.Err() != nil:
			return result, ctx.Err()
		case !isOld && !isExcess:
		case slices.Contains(locked, u.name):
			result.Locked++
		case isUndated && !isExcess:
			result.Undated++
		default:
			err = cmp.Or(err, result.remove(ctx, shared, u, limits.DryRun))
		}
	}
	return result, err
}

func (t *Trimmed) remove(ctx context.Context, shared *store.Store, u unit, dryRun bool) error {
	for i := 0; i < len(u.entries) && !dryRun; i++ {
		if err := shared.Remove(ctx, u.entries[i]); err != nil {
			t.Failed++
			return err
		}
	}
	t.Names = append(t.Names, u.entries[0].Name)
	t.Removed++
	t.Freed += u.size
	t.Left -= u.size
	return nil
}
