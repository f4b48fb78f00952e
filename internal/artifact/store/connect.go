package store

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"

	"ncclbuild/internal/base/fault"
)

// silence is how long a registry may send or take nothing before its connection counts as dropped.
const silence = time.Minute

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
		return nil, fault.Usage("Docker's config.json cannot be read").Fix("correct that file, or point DOCKER_CONFIG at another folder")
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
	return &registry{Repository: repo}, nil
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

// hidesAbsence reports whether a refusal may only mean that the repository does not exist yet, as it does with Quay and
// Artifactory. That is so if the registry accepts this user's login.
func (r *registry) hidesAbsence(ctx context.Context, err error) bool {
	if status := statusOf(err); status != http.StatusUnauthorized && status != http.StatusForbidden {
		return false
	}
	client, _ := r.Client.(*auth.Client)
	if login, err := client.Credential(ctx, r.Reference.Host()); err != nil || login == auth.EmptyCredential {
		return false
	}
	whole := remote.Registry{RepositoryOptions: remote.RepositoryOptions{Client: client, Reference: r.Reference, PlainHTTP: r.PlainHTTP}}
	return whole.Ping(ctx) == nil
}

// learnScheme goes over to plain HTTP for a registry on this machine that has no TLS, as Docker does. It reports whether
// the request that failed should be made again.
func (r *registry) learnScheme(err error) bool {
	if !errors.Is(err, http.ErrSchemeMismatch) || r.PlainHTTP || !r.onLoopback() {
		return false
	}
	r.PlainHTTP = true
	return true
}

// isPassing reports whether a request that failed may succeed if it is made again.
func isPassing(err error) bool {
	status := statusOf(err)
	_, isNetwork := errors.AsType[*url.Error](err)
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || isNetwork
}

// upload starts again from the first byte after a passing failure. The HTTP client cannot do that, because it cannot
// rewind a file.
func (r *registry) upload(ctx context.Context, layer ocispec.Descriptor, content io.ReaderAt) error {
	const attempts = 4
	for attempt := 1; ; attempt++ {
		err := r.Push(ctx, layer, io.NewSectionReader(content, 0, layer.Size))
		if err == nil || attempt == attempts || !isPassing(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond << attempt):
		}
	}
}
