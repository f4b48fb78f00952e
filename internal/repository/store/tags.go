package store

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"oras.land/oras-go/v2/errdef"
	ocireg "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"ncclbuild/internal/repository/signing"
)

// This file finds, lists and removes the entries of a registry.

func (r *registry) checkPresent(ctx context.Context) error {
	enough := errors.New("one page is enough")
	err := r.Tags(ctx, "", func([]string) error { return enough })
	switch status := statusOf(err); {
	case r.learnScheme(err):
		return r.checkPresent(ctx)
	case status == http.StatusNotFound, r.hidesAbsence(ctx, err):
		return errMissing
	case errors.Is(err, enough), status == http.StatusMethodNotAllowed:
		return nil
	}
	return err
}

func (r *registry) names(ctx context.Context) ([]string, error) {
	tags, err := ocireg.Tags(ctx, r)
	switch {
	case r.learnScheme(err):
		return r.names(ctx)
	case statusOf(err) == http.StatusNotFound, r.hidesAbsence(ctx, err):
		return nil, nil
	}
	return tags, err
}

func (r *registry) list(ctx context.Context) (entries []Entry, err error) {
	tags, err := r.names(ctx)
	if err != nil {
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
		e := Entry{Name: name, Size: t.layer.size, Published: t.published, Used: t.published}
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
		if statusOf(err) == http.StatusBadRequest { // Google's registries keep a manifest for as long as it has a tag
			if err = r.untag(ctx, tag); err == nil {
				err = r.Delete(ctx, manifest)
			}
		}
		if err != nil && !errors.Is(err, errdef.ErrNotFound) {
			return err
		}
	}
	return nil
}

// untag deletes a tag and not its manifest, for which oras has no call.
func (r *registry) untag(ctx context.Context, tag string) error {
	address := url.URL{Scheme: "https", Host: r.Reference.Host(), Path: "/v2/" + r.Reference.Repository + "/manifests/" + tag}
	if r.PlainHTTP {
		address.Scheme = "http"
	}
	request, err := http.NewRequestWithContext(auth.AppendRepositoryScope(ctx, r.Reference, auth.ActionDelete), http.MethodDelete, address.String(), nil)
	if err != nil {
		return err
	}
	response, err := r.Client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return &errcode.ErrorResponse{Method: request.Method, URL: request.URL, StatusCode: response.StatusCode}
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
