package real

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository"
)

// behindProxy starts a registry behind a proxy that may answer a request itself, and returns the proxy's address.
func behindProxy(s *kit.Shell, intercept func(http.ResponseWriter, *http.Request) bool) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: startRegistry(s)})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	s.T.Cleanup(front.Close)
	return front.Listener.Addr().String()
}

func isLargeUpload(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/blobs/uploads/") && r.ContentLength > 20000
}

func TestUploadsAreRetried(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	var failures atomic.Int32
	host := behindProxy(s, func(w http.ResponseWriter, r *http.Request) bool {
		if !isLargeUpload(r) {
			return false
		}
		left := failures.Add(-1)
		if left == 1 {
			_, _ = io.CopyN(io.Discard, r.Body, 1000)
			panic(http.ErrAbortHandler)
		}
		if left >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return left >= 0
	})
	s = s.With(dockerLogin(s, host, "hunter2"))
	publish := []string{"build", "-source=" + mini(s, "new"), "-store=oci://" + host + "/lab/nccl"}
	failures.Store(100)
	s.Run(publish...).Want(1, "cannot publish artifact-", "503")
	failures.Store(2)
	s.Run(publish...).Want(0, "published artifact-")
}

// Quay answers 401, and Artifactory 403, where Docker's registry says that there is no such repository.
func TestARepositoryThatDoesNotExistYet(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	var refusal atomic.Int32
	host := behindProxy(s, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			refusal.Store(0)
		}
		status := int(refusal.Load())
		if status == 0 || r.URL.Path == "/v2/" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(status)
		return true
	})
	source := "-source=" + mini(s, "new")
	for repository, status := range map[string]int32{"quay": http.StatusUnauthorized, "artifactory": http.StatusForbidden} {
		refusal.Store(status)
		store := "-store=oci://" + host + "/" + repository
		s.Run("build", source, store).Want(1, "docker login")
		s.With(dockerLogin(s, host, "wrong")).Run("build", source, store).Want(1, "docker login")
		s.With(dockerLogin(s, host, "hunter2")).Run("build", source, store).Want(0, "published artifact-")
	}
}

func TestARegistryKeepsTheFirstCopyAndItsSignatures(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	first, second := newKey(s, "first"), newKey(s, "second")
	var during atomic.Pointer[func()]
	host := behindProxy(s, func(_ http.ResponseWriter, r *http.Request) bool {
		if isLargeUpload(r) {
			if other := during.Swap(nil); other != nil {
				(*other)()
			}
		}
		return false
	})
	login, store := dockerLogin(s, host, "hunter2"), "-store=oci://"+host+"/lab/nccl"
	s = s.With(login)
	s.Run("list", store).Want(0, "holds no artifacts")
	source := "-source=" + mini(s, "new")
	s.Run("lock", source).Want(0)
	lock := "-lock=" + s.Path("ncclbuild.lock")

	t.Log("one writer finishes while the other uploads")
	list := func() []repository.Listed {
		return kit.JSON[repository.Listing](s.Run("list", store, "-json").Want(0)).Artifacts
	}
	winner := make(chan []repository.Listed, 1)
	during.Store(new(func() {
		s.Run("build", source, store, first.sign)
		winner <- list()
		time.Sleep(time.Second) // so that a second manifest would have a later date
	}))
	s.Run("build", source, store, second.sign).Want(0)
	if was, is := <-winner, list(); len(was) != 1 || len(is) != 1 || !was[0].Date.Equal(is[0].Date) || len(is[0].Signers) != 2 {
		t.Errorf("the registry held %+v, and now holds %+v", was, is)
	}
	for _, key := range []keyPair{first, second} {
		bareNode(t).With(login).Run("build", lock, store, key.trust).Want(0, "signed by the trusted key "+key.id(t))
	}
	bareNode(t).With(login).Run("build", lock, store, newKey(s, "third").trust).Want(1, "no trusted key has signed it")

	s.Run("build", "-source="+mini(s, "old"), store, first.sign).Want(0)
	s.Run("clean", store, "-age=0", lock).Want(0, "removed 1 entry", "kept 1 entry that the lock files need")
	bareNode(t).With(login).Run("build", lock, store, first.trust).Want(0, "from the store")
	s.Run("clean", store, "-size=0", "-force").Want(0, "removed 1 entry")
	s.Run("list", store).Want(0, "holds no artifacts")
}

// Each of these proxies answers as a hosted registry is documented to.
func TestRegistriesThatDeleteOrCreateOtherwise(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	var acts atomic.Value
	var untagged atomic.Bool
	acts.Store("")
	host := behindProxy(s, func(w http.ResponseWriter, r *http.Request) bool {
		switch like, isDeletion := acts.Load(), r.Method == http.MethodDelete; {
		case like == "ECR" && r.URL.Path != "/v2/":
			http.Error(w, `{"errors": [{"code": "NAME_UNKNOWN"}]}`, http.StatusNotFound)
		case like == "GHCR" && isDeletion:
			http.Error(w, `{"errors": [{"code": "UNSUPPORTED"}]}`, http.StatusMethodNotAllowed)
		case like == "Google" && isDeletion && !strings.Contains(r.URL.Path, "/sha256:"):
			untagged.Store(true)
			w.WriteHeader(http.StatusAccepted)
		case like == "Google" && isDeletion && !untagged.Swap(false):
			http.Error(w, `{"errors": [{"code": "GOOGLE_MANIFEST_DANGLING_TAG"}]}`, http.StatusBadRequest)
		default:
			return false
		}
		return true
	})
	s = s.With(dockerLogin(s, host, "hunter2"))
	source, store := "-source="+mini(s, "new"), "-store=oci://"+host+"/lab/nccl"

	acts.Store("ECR")
	s.Run("build", source, store).Want(1, "aws ecr create-repository --repository-name lab/nccl")
	acts.Store("GHCR")
	s.Run("build", source, store).Want(0)
	s.Run("clean", store, "-age=0").Want(2, "-lock", "-force")
	s.Run("clean", store, "-age=0", "-force").Want(1, "GHCR and Docker Hub delete only on their own web pages")
	acts.Store("Google")
	s.Run("clean", store, "-age=0", "-force").Want(0, "removed 1 entry")
	s.Run("list", store).Want(0, "holds no artifacts")
}
