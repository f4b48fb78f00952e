package real

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/commands"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
)

// goShell returns a shell in a folder, with the developer's Go and its caches. Its flags are those of `mage dist`, so
// that each package is compiled once for all the folders.
func goShell(s *kit.Shell, dir string) *kit.Shell {
	return &kit.Shell{T: s.T, Dir: dir, Env: run.Env(os.Environ()).With("CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOWORK=off")}
}

// cloneHere clones this checkout's commit through a git URL, and returns a shell in the clone.
func cloneHere(s *kit.Shell, name string) *kit.Shell {
	s.Exec("git", "clone", "-q", "file://"+kit.Must(filepath.Abs("../.."))(s.T), name).Want(0)
	return goShell(s, s.Path(name))
}

// newUser returns a shell on a machine with K80s, with an empty cache and with no ncclbuild on PATH.
func newUser(t *testing.T) *kit.Shell {
	s := kit.NewShell(t).GPUs(kit.K80)
	return s.With("PATH=" + s.Path("bin") + ":" + s.Path(".local/bin") + ":" + kit.SystemPath)
}

const projectVenv = "my project"

// buildsAndInstalls has a command build the miniature project, and install it where Python loads it.
func buildsAndInstalls(s *kit.Shell, wantVersion string, command ...string) {
	s.T.Helper()
	v, source := s.Venv(projectVenv, false), "-source="+mini(s, "new")
	ncclbuild := func(args ...string) kit.Result {
		return s.With("VIRTUAL_ENV="+v.Dir).Exec(command[0], append(command[1:], args...)...)
	}
	if got := ncclbuild("--version").Want(0).Stdout; got != wantVersion {
		s.T.Errorf("--version prints %q, want %q", got, wantVersion)
	}
	ncclbuild("build", source).Want(0, "building NCCL")
	ncclbuild("install", source).Want(0)
	s.Exec(v.Python, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).ncclGetVersion", v.NCCL()).Want(0)
}

func onlyFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	found := files.Glob(dir, pattern)
	if len(found) != 1 {
		t.Fatalf("%s matches %q, and not one file", pattern, found)
	}
	return found[0]
}

func TestSlowDistIsStaticAndReproducibleAndEachPackageWorks(t *testing.T) {
	s := sharing(shell(t))
	debianCUDA(t)
	clone, second := cloneHere(s, "clone"), cloneHere(s, "second clone")
	commit := strings.TrimSpace(clone.Exec("git", "rev-parse", "HEAD").Want(0).Stdout)
	clone.Exec("go", "tool", "mage", "dist").Want(0, "ncclbuild-linux-amd64", "ncclbuild-linux-arm64", "Built from commit "+commit)
	second.Exec("git", "tag", "v0.9.9").Want(0)
	second.With("TZ=Asia/Tokyo").Exec("sh", "-ec", "umask 077; go tool mage dist").Want(0)
	dist := clone.Path("dist")
	second.Exec("sh", "-ec", `cd dist && sha256sum -c "$0" && ! readelf -l ncclbuild-linux-* | grep INTERP`, dist+"/SHA256SUMS").Want(0)
	sums := string(kit.Must(os.ReadFile(dist + "/SHA256SUMS"))(t))
	for _, path := range files.Glob(dist, "ncclbuild*") {
		if !strings.Contains(sums, "  "+filepath.Base(path)+"\n") {
			t.Errorf("SHA256SUMS lacks %s", path)
		}
	}

	firstLine := "ncclbuild " + commands.Version + "\n"
	version, inName := firstLine+"commit "+commit+"\n", "*"+commands.Version+"+*.g"+commit[:7]+"-"
	binary, wheel := dist+"/ncclbuild-linux-"+runtime.GOARCH, onlyFile(t, dist, inName+"*"+cpu.Own.GNU()+".whl")
	licences := []string{"Apache License", "The Go Authors"}
	for _, module := range kit.Must(buildinfo.ReadFile(binary))(t).Deps {
		licences = append(licences, "==== "+module.Path+" "+module.Version+": ")
	}

	t.Run("each processor and C library gets its binary", func(t *testing.T) {
		t.Parallel()
		s := newUser(t)
		v := s.Venv("venv", true)
		for platform, cpu := range map[string]string{
			"manylinux2014_x86_64": "amd64", "musllinux_1_1_x86_64": "amd64", "manylinux_2_17_aarch64": "arm64", "musllinux_1_1_aarch64": "arm64",
		} {
			s.Exec(v.Python, "-m", "pip", "install", "--no-index", "--find-links", dist, "--platform", platform, "--only-binary=:all:", "--target", platform, "ncclbuild").Want(0)
			s.Exec("cmp", platform+"/bin/ncclbuild", dist+"/ncclbuild-linux-"+cpu).Want(0)
		}
		s.Exec(kit.Program(t, "dpkg-deb"), "-x", onlyFile(t, dist, "*arm64.deb"), "deb").Want(0)
		s.Exec("cmp", "deb/usr/bin/ncclbuild", dist+"/ncclbuild-linux-arm64").Want(0)
		s.Exec(kit.Program(t, "rpm"), "-qp", "--dump", onlyFile(t, dist, "*aarch64.rpm")).Want(0, string(kit.Must(files.Hash(dist+"/ncclbuild-linux-arm64"))(t)))
	})

	t.Run("pip", func(t *testing.T) {
		t.Parallel()
		s := newUser(t)
		v := s.Venv(projectVenv, true) // so ncclbuild lives in the environment that it installs into
		s.Exec(v.Python, "-m", "pip", "install", "--no-index", wheel).Want(0)
		s.Exec(v.Python, "-m", "pip", "show", "--files", "ncclbuild").Want(0, "share/man/man1/ncclbuild.1", "completions/ncclbuild")
		s.Exec("cat", append(files.Glob(v.Site, "ncclbuild-*/licenses/*"), onlyFile(t, v.Site, "ncclbuild-*/METADATA"))...).Want(0, licences...).Want(0, commit)
		buildsAndInstalls(s, version, v.Dir+"/bin/ncclbuild")
		s.Exec(v.Dir+"/bin/ncclbuild", "rollback", v.Option()).Want(0)
		s.Exec(v.Python, "-m", "pip", "uninstall", "--yes", "ncclbuild").Want(0)
		s.Exec("find", v.Dir, "-name", "*ncclbuild*").Want(0).Without("ncclbuild")
	})

	t.Run("pipx", func(t *testing.T) {
		t.Parallel()
		s := newUser(t).With("PIP_NO_INDEX=1") // pipx then fails to upgrade its own pip, and carries on
		s.Exec(kit.Program(t, "pipx"), "install", wheel).Want(0)
		buildsAndInstalls(s, version, "ncclbuild")
	})

	t.Run("uv", func(t *testing.T) {
		t.Parallel()
		s := newUser(t).With("UV_OFFLINE=1")
		s.Exec(part(t, parts.Tools)+"/bin/uv", "tool", "install", wheel).Want(0)
		buildsAndInstalls(s, version, "ncclbuild")
	})

	t.Run("uvx", func(t *testing.T) {
		t.Parallel()
		buildsAndInstalls(newUser(t).With("UV_OFFLINE=1"), version, part(t, parts.Tools)+"/bin/uvx", "--from", wheel, "ncclbuild")
	})

	t.Run("deb", func(t *testing.T) {
		t.Parallel()
		r := newRoot(newUser(t))
		r.dpkg("--install", onlyFile(t, dist, inName+"1_"+runtime.GOARCH+".deb")).Want(0)
		r.dpkg("--verify", "ncclbuild").Want(0).Without("/usr")
		r.dpkg("--status", "ncclbuild").Want(0, commit)
		r.dpkg("--listfiles", "ncclbuild").Want(0, "bash-completion/completions/ncclbuild", "zsh/vendor-completions/_ncclbuild", "ncclbuild.fish")
		r.Exec("cat", r.dir+"/usr/share/doc/ncclbuild/copyright").Want(0, licences...)
		r.Exec("zcat", r.dir+"/usr/share/man/man1/ncclbuild-build.1.gz").Want(0, ".TH NCCLBUILD")
		r.Exec("chroot", r.dir, "ncclbuild", "--version").Want(0, version)
		buildsAndInstalls(r.Shell, version, r.dir+"/usr/bin/ncclbuild")
		r.dpkg("--remove", "ncclbuild").Want(0)
		r.Exec("find", r.dir+"/usr", "-name", "*ncclbuild*").Want(0).Without("ncclbuild")
	})

	t.Run("rpm", func(t *testing.T) {
		t.Parallel()
		r, rpm := newRoot(newUser(t)), onlyFile(t, dist, inName+"1."+cpu.Own.GNU()+".rpm")
		r.rpm("--query", "--package", "--info", "--list", rpm).Want(0, commit, "Apache-2.0", "man1/ncclbuild.1.gz",
			"bash-completion/completions/ncclbuild", "zsh/site-functions/_ncclbuild", "ncclbuild.fish")
		r.rpm("--install", rpm).Want(0)
		r.rpm("--verify", "ncclbuild").Want(0)
		listed := strings.Fields(r.rpm("--query", "--licensefiles", "ncclbuild").Want(0).Stdout)
		r.Exec("sh", append([]string{"-ec", `for path; do cat "$0$path"; done`, r.dir}, listed...)...).Want(0, licences...)
		r.Exec("chroot", r.dir, "ncclbuild", "--version").Want(0, version)
	})

	t.Run("go install", func(t *testing.T) {
		t.Parallel()
		s := newUser(t)
		goShell(s, clone.Dir).With("GOBIN="+s.Path("bin")).Exec("go", "install", "-trimpath", "./cmd/ncclbuild").Want(0)
		buildsAndInstalls(s, version, "ncclbuild")
	})

	t.Run("a changed tree does not pass as its commit", func(t *testing.T) {
		t.Parallel()
		s := newUser(t)
		changed := goShell(s, second.Dir).With("GOBIN=" + s.Path("bin"))
		changed.Write("README.md", "This is not committed.\n")
		changed.Exec("go", "tool", "mage", "dist").Want(0, "uncommitted changes").Without(commit)
		changed.Exec("go", "install", "./cmd/ncclbuild").Want(0)
		for _, program := range []string{"ncclbuild", changed.Path("dist/ncclbuild-linux-" + runtime.GOARCH)} {
			s.Exec(program, "--version").Want(0, firstLine+"built with uncommitted changes").Without(commit)
		}
		// The packages of the run before are gone.
		for _, ending := range []string{"x86_64.whl", "arm64.deb", "aarch64.rpm"} {
			if path := onlyFile(t, changed.Path("dist"), "*"+ending); !strings.Contains(path, ".dirty-") {
				t.Errorf("%s does not say that its tree was changed", path)
			}
		}
	})
}
