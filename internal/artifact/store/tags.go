package store

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"oras.land/oras-go/v2/errdef"
	ocireg "oras.land/oras-go/v2/registry"

	"ncclbuild/internal/artifact/signing"
)

// This file lists and removes the entries of a registry.

func (r *registry) list(ctx context.Context) (entries []Entry, err error) {
	tags, err := ocireg.Tags(ctx, r)
	switch {
	case r.learnScheme(err):
		return r.list(ctx)
	case statusOf(err) == http.StatusNotFound, r.hidesAbsence(ctx, err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	for _, tag := range tags {
		name := Name(tag)
		if name.Kind() == "" {
			continue
		}
		t, err := r.read(ctx, tag, layerType)
		if errors.Is(err, ErrAbsent) || errors.Is(err, errForeign) {
			continue
		}
		if err != nil {
			return nil, err
		}
		e := Entry{Name: name, Size: t.layer.size, Published: t.published}
		for _, other := range tags {
			if strings.HasPrefix(other, tag+".") && strings.HasSuffix(other, signing.Suffix) {
				e.signatureTags = append(e.signatureTags, other)
			}
			if id, signsThis := strings.CutPrefix(other, tag+"."+t.layer.sha256.Short()+"."); signsThis {
				e.addSigner(signing.ID(strings.TrimSuffix(id, signing.Suffix)))
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// remove deletes manifests. The registry's own garbage collection frees their layers.
func (r *registry) remove(ctx context.Context, e Entry) error {
	if shared, err := r.sharesManifest(ctx, e); err != nil {
		return err
	} else if shared != "" {
		return errors.New("deleting it would also delete the tag " + shared)
	}
	for _, tag := range append([]string{string(e.Name)}, e.signatureTags...) {
		manifest, err := r.Resolve(ctx, tag)
		if err == nil {
			err = r.Delete(ctx, manifest)
		}
		if err != nil && !errors.Is(err, errdef.ErrNotFound) {
			return err
		}
	}
	return nil
}

// sharesManifest returns another tag that someone has put on an entry, or "". A registry deletes a manifest with all of
// its tags.
func (r *registry) sharesManifest(ctx context.Context, e Entry) (string, error) {
	if r.tagsOf == nil {
		tags, err := ocireg.Tags(ctx, r)
		if err != nil {
			return "", err
		}
		found := map[string][]string{}
		for _, tag := range tags {
			manifest, err := r.Resolve(ctx, tag)
			if err != nil && !errors.Is(err, errdef.ErrNotFound) {
				return "", err
			}
			found[manifest.Digest.String()] = append(found[manifest.Digest.String()], tag)
		}
		r.tagsOf = found
	}
	for _, tags := range r.tagsOf {
		if i := slices.Index(tags, string(e.Name)); i >= 0 && len(tags) > 1 {
			return tags[(i+1)%len(tags)], nil
		}
	}
	return "", nil
}
