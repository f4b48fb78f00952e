package repository

import (
	"context"
	"errors"
	"os"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/store"
)

// A store keeps the compiled objects of each artifact beside it, so that a related build compiles only what differs. They only save
// time, so whatever goes wrong with them is told and passed over.

// objectLimits allows for the releases before 2.19, which have thousands of objects.
var objectLimits = archive.Limits{Bytes: artifact.Limits.Bytes, Entries: 50000}

// Objects are those of a related build, taken from the store. The zero value stands for none.
type Objects struct {
	Dir     string // it lasts until Close
	warrant warrant
}

// mostTries keeps a store that is full of unsigned objects from being downloaded whole.
const mostTries = 5

// TakeObjects fetches the objects of one build of a family: of the first of the relatives that the store has, or else of any other.
// It never takes those of the wanted artifact, which someone may have removed because it was bad. Check may refuse their folder.
func (r *Repository) TakeObjects(ctx context.Context, family, wanted files.Digest, relatives []files.Digest, check func(dir string) error) Objects {
	if r.store == nil {
		return Objects{}
	}
	var names []store.Name
	for _, key := range relatives {
		names = append(names, store.ObjectsName(family, key))
	}
	others, _ := r.store.Family(ctx, family) // a registry may let nobody list it
	names = append(names, slices.DeleteFunc(others, func(name store.Name) bool { return slices.Contains(names, name) || name.Key() == wanted })...)
	lenient := *r.store
	lenient.PassesOver = true
	for tries := 0; tries < mostTries && len(names) > 0 && ctx.Err() == nil; names = names[1:] {
		objects, err := r.takeObjects(ctx, &lenient, names[0], check)
		if err == nil {
			return objects
		}
		_ = os.RemoveAll(objects.Dir)
		if why, isPassedOver := errors.AsType[store.PassedOver](err); isPassedOver {
			r.notes.Say("%s", why)
		} else if errors.Is(err, store.ErrAbsent) {
			continue
		} else {
			r.notes.Say("warning: not using %s: %v", names[0].Short(), err)
		}
		tries++
	}
	return Objects{}
}

func (r *Repository) takeObjects(ctx context.Context, from *store.Store, name store.Name, check func(dir string) error) (o Objects, err error) {
	if o.Dir, err = r.Scratch(ctx); err != nil {
		return o, err
	}
	signer, err := from.GetSigned(ctx, name, o.Dir, objectLimits)
	if err == nil {
		err = check(o.Dir)
	}
	switch {
	case err != nil:
	case signer == nil:
		r.notes.Say("took the compiled objects of the related build %s from the store", name.Key().Short())
	default:
		r.notes.Say("took the compiled objects of the related build %s from the store, signed by the trusted key %s", name.Key().Short(), signer.ID())
		o.warrant = linkedFrom + warrant(signer.String())
	}
	return o, err
}

// Published identifies the objects that were put in a store, for a machine that is to sign them.
type Published struct {
	Name store.Name   `json:"name"`
	Tree files.Digest `json:"tree_sha256"`
}

// PublishObjects puts the objects of an artifact beside it in the store, on the same terms. Export fills an empty folder with them.
// The result is nil unless they are to be signed later.
func (r *Repository) PublishObjects(ctx context.Context, family files.Digest, a artifact.Artifact, terms Terms, export func(dir string) error) (p *Published) {
	if r.store == nil || !a.Reproducible || terms.refusePartial(a.Spec) != nil || r.wouldLackSignature(terms) {
		return nil
	}
	name := store.ObjectsName(family, a.Key)
	hasArtifact, _ := r.store.Has(ctx, store.ArtifactName(a.Key))
	if has, _ := r.store.Has(ctx, name); !hasArtifact || has && r.keys.Secret == nil && !terms.SignedLater || r.store.CheckWritable() != nil {
		return nil
	}
	err := r.inScratch(ctx, func(dir string) error {
		if err := export(dir); err != nil {
			return err
		}
		if terms.SignedLater {
			p = &Published{name, treeHash(dir)}
		}
		return r.put(ctx, name, dir)
	})
	if err != nil && ctx.Err() == nil {
		r.notes.Say("warning: not publishing the compiled objects, which would speed up patched builds: %v", err)
		return nil
	}
	return p
}

// SignObjects signs the objects that another machine has put in the store, if they are those that it has described.
func (r *Repository) SignObjects(ctx context.Context, p Published) {
	err := r.inScratch(ctx, func(scratch string) error {
		if p.Name.Kind() != store.Objects {
			return store.ErrAbsent
		}
		_, err := r.store.Sign(ctx, p.Name, scratch, func(dir string) (bool, error) { return p.Tree != "" && treeHash(dir) == p.Tree, nil })
		return err
	})
	if err != nil {
		r.notes.Say("warning: the compiled objects could not be signed: %v", err)
	}
}

// treeHash is empty for a folder that cannot be read.
func treeHash(dir string) files.Digest {
	tree, err := files.ReadTree(dir, nil)
	if err != nil {
		return ""
	}
	return tree.Digest()
}
