package real

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
)

func TestSlowAnotherProjectUsesTheModuleThroughReplace(t *testing.T) {
	server := sharing(shell(t))
	debianCUDA(t)
	clone := cloneHere(server, "ncclbuild")
	server.Exec("git", "clone", "-q", "--bare", "ncclbuild", "ncclbuild.git").Want(0)
	answer := func(program string, args ...string) string {
		return strings.TrimSpace(clone.Exec(program, args...).Want(0).Stdout)
	}
	// Git takes the address for a folder, and may use no other protocol. The other modules come from this machine's
	// module cache, which is read as a proxy and gains nothing.
	gitConfig := fmt.Sprintf("[protocol]\nallow = never\n[protocol \"file\"]\nallow = always\n[url \"file://%s/ncclbuild.git\"]\ninsteadOf = https://git.invalid/team/ncclbuild\n", server.Dir)
	offline := []string{
		"GIT_CONFIG_GLOBAL=" + server.Write("gitconfig", gitConfig), "GOPRIVATE=git.invalid/team/ncclbuild.git", "GOSUMDB=off",
		"GOPROXY=file://" + answer("go", "env", "GOMODCACHE") + "/cache/download", "GOMODCACHE=" + server.Path("modules"),
		"GOCACHE=" + answer("go", "env", "GOCACHE"), "GOFLAGS=-trimpath -modcacherw", "GOTOOLCHAIN=local", "CGO_ENABLED=0",
	}
	goFolder := answer("go", "env", "GOROOT") + "/bin"

	for name, replacement := range map[string]string{
		"a folder":  clone.Dir,
		"a git URL": "git.invalid/team/ncclbuild.git@" + answer("git", "rev-parse", "--short=12", "HEAD"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newUser(t).With(offline...)
			s = s.With("PATH=" + s.Env.Get("PATH") + ":" + goFolder)
			v, source := s.Venv("venv", false), "-source="+mini(s, "new")
			s.Dir = filepath.Dir(s.Write("trainer/magefile.go", string(kit.Must(os.ReadFile(clone.Path("examples/magefile/magefile.go")))(t))))
			s.Exec("go", "mod", "init", "trainer").Want(0)
			s.Exec("go", "mod", "edit", "-replace=ncclbuild="+replacement, "-tool=github.com/magefile/mage").Want(0)
			// -e passes over the modules that only other modules' tests need, which the cache may lack.
			s.Exec("go", "mod", "tidy", "-e").Want(0)

			s.Exec("go", "tool", "mage", "nccl:lock", source).Want(0)
			s.Exec("go", "tool", "mage", "locked", "ncclbuild.lock", source).Want(0, "building NCCL", s.Home+"/artifacts")
			s.Exec("go", "tool", "mage", "nccl:install", "-lock=ncclbuild.lock", v.Option()).Want(0)
			s.Exec(v.Python, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).ncclGetVersion", v.NCCL()).Want(0)
		})
	}
}
