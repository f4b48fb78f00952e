package real

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func freePort(t *testing.T) int {
	listener := kit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// serve starts a server that ends with the test.
func serve(t *testing.T, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	kit.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
}

// published builds the miniature project into a store, and returns the options with which a node installs it.
func published(s *kit.Shell, store string) []string {
	source := "-source=" + mini(s, "new")
	s.Run("lock", source).Want(0)
	s.Run("build", source, "-lock=ncclbuild.lock", "-store="+store).Want(0)
	return []string{"-lock=" + s.Path("ncclbuild.lock"), "-store=" + store}
}

// bareNode returns a shell with an empty cache and nothing on its PATH but ncclbuild and nvidia-smi.
func bareNode(t *testing.T) *kit.Shell {
	s := shell(t).GPUs(kit.K80)
	return s.With("PATH=" + s.Path("bin") + ":" + filepath.Dir(kit.Binary(t)))
}

func TestAFolderStore(t *testing.T) {
	s := k80Shell(t)
	store := s.Path("the store")
	install := append([]string{"install"}, published(s, store)...)

	results := make([]kit.Result, 50)
	var group sync.WaitGroup
	for i := range results {
		node, v := bareNode(t), s.Venv(fmt.Sprint("venv", i), false)
		group.Go(func() { results[i] = node.Run(append([]string{"install", v.Option()}, install[1:]...)...) })
	}
	group.Wait()
	for _, result := range results {
		result.Want(0, "from the store", "the interpreter loads that file")
	}

	v := s.Venv("venv", false)
	install, before := append(install, v.Option()), kit.Snap(t, v.Dir)
	bareNode(t).GPUs(strings.Replace(kit.K80, "0x102D10DE, 470.239.06, 3.7", "0x118F10DE, 470.239.06, 3.0", 1)).Run(install...).Want(3, "no code for")
	s.Run("install", "-prefix=p", install[1], "-store="+s.Write("a file", "")).Want(1, "cannot use the store")
	flipByte(t, files.Glob(store, "artifact-*/*")[0], 1000)
	bareNode(t).Run(install...).Want(1, "recorded hash", "remove "+store)
	before.Unchanged(t)
}

func TestAFullOrReadOnlyDisk(t *testing.T) {
	s := k80Shell(t)
	options := published(s, s.Path("store"))
	if s.Exec("unshare", "-rm", "true").Code != 0 {
		kit.Missing(t, "mount namespaces")
	}
	// inMounts runs a script with a small file system at $PWD/small.
	inMounts := func(script string) kit.Result {
		return s.Exec("unshare", append([]string{"-rm", "sh", "-c", "mkdir -p small && mount -t tmpfs -o size=200k none small && " + script, "sh"}, options...)...)
	}
	inMounts(`mkdir small/lib && echo old > small/lib/libnccl.so.2 && ncclbuild install -prefix=small "$@"; echo "status $?"; find small | sort | xargs; cat small/lib/*`).
		Want(0, "no space left", "free space", "status 1\nsmall small/lib small/lib/libnccl.so.2\nold\n")
	inMounts(`NCCLBUILD_HOME=small ncclbuild install -prefix=p "$@"; echo "status $?"; test ! -e p`).Want(0, "no space left", "status 1")
	inMounts(`mount -o remount,ro small && ncclbuild install -prefix=small "$@"`).Want(3, "cannot write to")
	inMounts(`mount -o remount,ro small && ncclbuild build "$1" -store=small`).Want(1, "read-only")
	inMounts(`mount --bind -o ro store store && NCCLBUILD_HOME=fresh ncclbuild install -prefix=p "$@"`).Want(0, "from the store")
	inMounts(`mount -o remount,ro small && ncclbuild install -prefix=q "$1" -store=small`).Want(0, "read-only", "installed NCCL")
	inMounts(`mount -o remount,noexec,size=100m small && NCCLBUILD_HOME=small ncclbuild build -source=`+mini(s, "new")).Want(3, "noexec")
}

func TestARegistry(t *testing.T) {
	s := k80Shell(t)
	address := startRegistry(s)

	// In front of it stands a TLS proxy that can drop downloads half way.
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	var drops atomic.Int32
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("X-Forwarded-Proto", "https")
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/blobs/") || drops.Add(-1) < 0 {
			proxy.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		proxy.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		_, _ = io.CopyN(w, whole.Body, int64(whole.Body.Len()/2))
		panic(http.ErrAbortHandler)
	}))
	defer front.Close()
	host := front.Listener.Addr().String()
	login := func(password string) string { return dockerLogin(s, host, password) }
	trust := "SSL_CERT_FILE=" + s.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))

	v := s.Venv("venv", false)
	install, before := append([]string{"install", v.Option()}, published(s.With(trust, login("hunter2")), "oci://"+host+"/lab/nccl")...), kit.Snap(t, v.Dir)
	bareNode(t).With(login("hunter2")).Run(install...).Want(1, "certificate", "SSL_CERT_FILE")
	bareNode(t).With(trust).Run(install...).Want(1, "docker login")
	bareNode(t).With(trust, login("hunter3")).Run(install...).Want(1, "docker login").Without("hunter3")
	drops.Store(100)
	bareNode(t).With(trust, login("hunter2")).Run(install...).Want(1, "cannot read artifact-", "connection").Without("hunter2")
	before.Unchanged(t)
	drops.Store(1)
	bareNode(t).With(trust, login("hunter2")).Run(install...).Want(0, "from the store")

	for _, blob := range files.Glob(s.Dir, "blobs/docker/registry/v2/blobs/sha256/*/*/data") {
		if files.Size(blob) > 10000 {
			flipByte(t, blob, 1000)
		}
	}
	s.Run("rollback", v.Option()).Want(0)
	bareNode(t).With(trust, login("hunter2")).Run(install...).Want(1, "recorded hash")
}

// startRegistry runs Docker's registry, which takes the login me:hunter2, and returns its address.
func startRegistry(s *kit.Shell) string {
	t, _ := s.T.(*testing.T)
	address := fmt.Sprint("127.0.0.1:", freePort(t))
	s.Exec(kit.Program(t, "htpasswd"), "-Bbc", "users", "me", "hunter2").Want(0)
	serve(t, s.Command(kit.Program(t, "docker-registry"), "serve", s.Write("registry.yml", fmt.Sprintf(
		"version: 0.1\nstorage: {filesystem: {rootdirectory: %s/blobs}, delete: {enabled: true}}\nhttp: {addr: %q}\n"+
			"auth: {htpasswd: {realm: test, path: %[1]s/users}}\n", s.Dir, address))))
	eventually(t, "the registry listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// dockerLogin returns the setting with which Docker's config.json has that password for a registry.
func dockerLogin(s *kit.Shell, host, password string) string {
	auth := base64.StdEncoding.EncodeToString([]byte("me:" + password))
	return "DOCKER_CONFIG=" + filepath.Dir(s.Write(password+"/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, auth)))
}
