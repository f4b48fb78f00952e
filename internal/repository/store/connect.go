package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/cenkalti/backoff/v5"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/transfer"
)

func openRegistry(reference string, plainHTTP bool) (*registry, error) {
	const form = "write the store as oci://HOST/REPOSITORY, with no tag, and log in with `docker login HOST`"
	if strings.Contains(reference, "@") {
		return nil, fault.Usage("a store's address cannot hold credentials or a digest").Fix(form)
	}
	repo, err := remote.NewRepository(strings.TrimSuffix(reference, "/"))
	if err != nil || repo.Reference.Reference != "" {
		return nil, fault.Usage("oci://%s is not a repository", reference).Fix(form)
	}
	logins, err := credentials.NewStore(dockerConfig(), credentials.StoreOptions{})
	if err != nil {
		// The error may quote the file, so it is not passed on.
		return nil, fault.Usage("Docker's config.json cannot be read").Fix("correct that file, or point DOCKER_CONFIG at another folder")
	}
	repo.PlainHTTP = plainHTTP
	repo.Client = &auth.Client{
		Client: &http.Client{Transport: retry.NewTransport(transfer.Transport{})},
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

// dockerConfig returns the file of Docker's logins. A boot script has no HOME, and then the account's own counts.
func dockerConfig() string {
	home := os.Getenv("HOME")
	if account, err := user.Current(); home == "" && err == nil {
		home = account.HomeDir
	}
	return filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join("/", home, ".docker")), "config.json")
}

var errLogin = errors.New("the login saved for it cannot be read")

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
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || isNetwork && !errors.Is(err, transfer.ErrStalled)
}

// upload starts again from the first byte after a passing failure. The HTTP client cannot do that, because it cannot
// rewind a file.
func (r *registry) upload(ctx context.Context, layer ocispec.Descriptor, content io.ReaderAt) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := r.Push(ctx, layer, io.NewSectionReader(content, 0, layer.Size))
		if !isPassing(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(4), backoff.WithMaxElapsedTime(0))
	return err
}
