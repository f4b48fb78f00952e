package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// The media types carry the format's version.
const (
	artifactType = "application/vnd.ncclbuild.v1"
	layerType    = "application/vnd.ncclbuild.v1.tar+zstd"
)

// silence is how long a registry may send or take nothing before its connection counts as dropped.
const silence = time.Minute

// registry keeps each thing as a tagged manifest with one layer.
type registry struct{ *remote.Repository }

func openRegistry(reference string, plainHTTP bool) (*registry, error) {
	const form = "write the store as oci://HOST/REPOSITORY, with no tag, and log in with `docker login HOST`"
	if strings.Contains(reference, "@") {
		return nil, fault.Usage("a store's address cannot hold credentials or a digest").Fix(form)
	}
	repo, err := remote.NewRepository(strings.TrimSuffix(reference, "/"))
	if err != nil || repo.Reference.Reference != "" {
		return nil, fault.Usage("oci://%s is not a repository", reference).Fix(form)
	}
	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		// The error may quote the file, so it is not passed on.
		return nil, fault.Usage("Docker's config.json cannot be read").Fix("mend that file, or point DOCKER_CONFIG at another folder")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: silence}).DialContext(ctx, network, address)
		return impatientConn{conn}, err
	}
	repo.PlainHTTP = plainHTTP
	repo.Client = &auth.Client{
		Client: &http.Client{Transport: retry.NewTransport(transport)},
		Cache:  auth.NewCache(),
		Credential: func(ctx context.Context, host string) (auth.Credential, error) {
			login, err := credentials.Credential(logins)(ctx, host)
			if err != nil {
				return login, errLogin // the error may quote the password
			}
			return login, nil
		},
	}
	return &registry{repo}, nil
}

var errLogin = errors.New("the login saved for it cannot be read")

type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Write(p)
}

func (r *registry) onLoopback() bool {
	host, _, err := net.SplitHostPort(r.Reference.Registry)
	return err == nil && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

func (r *registry) stat(ctx context.Context, name Name) (blob, error) {
	_, data, err := oras.FetchBytes(ctx, r, string(name), oras.DefaultFetchBytesOptions)
	if errors.Is(err, http.ErrSchemeMismatch) && !r.PlainHTTP && r.onLoopback() {
		r.PlainHTTP = true // as Docker does
		return r.stat(ctx, name)
	}
	if errors.Is(err, errdef.ErrNotFound) {
		return blob{}, ErrAbsent
	}
	if err != nil {
		return blob{}, err
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) != nil || len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != layerType {
		return blob{}, errors.New("that tag holds something else")
	}
	layer := manifest.Layers[0]
	return blob{files.Digest(strings.TrimPrefix(string(layer.Digest), "sha256:")), layer.Size}, nil
}

func layerOf(b blob) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: layerType, Digest: digest.NewDigestFromEncoded(digest.SHA256, string(b.sha256)), Size: b.size}
}

func (r *registry) open(ctx context.Context, _ Name, b blob) (io.ReadCloser, error) {
	if !b.sha256.Valid() {
		return nil, errDamaged
	}
	return r.Fetch(ctx, layerOf(b))
}

func (r *registry) put(ctx context.Context, name Name, b blob, content *os.File) error {
	layer := layerOf(b)
	err := r.Push(ctx, layer, io.NewSectionReader(content, 0, b.size))
	if status := statusOf(err); status == http.StatusMethodNotAllowed || status == http.StatusForbidden ||
		status == http.StatusUnauthorized || errors.Is(err, auth.ErrBasicCredentialNotFound) { // the login, if any, was good enough to look
		return ErrReadOnly
	}
	if err != nil {
		return err
	}
	manifest, err := oras.PackManifest(ctx, r, oras.PackManifestVersion1_1, artifactType, oras.PackManifestOptions{
		Layers:              []ocispec.Descriptor{layer},
		ManifestAnnotations: map[string]string{ocispec.AnnotationCreated: "1970-01-01T00:00:00Z"},
	})
	if err != nil {
		return err
	}
	return r.Tag(ctx, manifest, string(name))
}

func statusOf(err error) int {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.StatusCode
	}
	return 0
}

func (r *registry) remedy(name Name, err error) string {
	switch status := statusOf(err); {
	case errors.Is(err, errDamaged):
		return fmt.Sprintf("delete the tag %s and its blob from the registry, and run `ncclbuild build` with this store to publish it again", name)
	case status == http.StatusUnauthorized, status == http.StatusForbidden, errors.Is(err, auth.ErrBasicCredentialNotFound), errors.Is(err, errLogin):
		return fmt.Sprintf("the registry wants a valid login: run `docker login %s`, or set DOCKER_CONFIG to a folder whose config.json has one", r.Reference.Registry)
	}
	return "check the registry's address and connection; a private certificate authority goes in SSL_CERT_FILE, and oci+http:// reaches a registry with no TLS"
}
