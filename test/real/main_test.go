// Package real tests ncclbuild on real toolkits, NCCL, PyTorch and servers. Plain `go test` skips it.
//
// A test's name gives its level, and each level has a Mage target that runs it alone:
//
//	Test…      test      the README's command, which has 15 minutes on two cores, downloads included
//	TestCI…    dev:ci    .ci/run runs it next, and has 45 minutes in all
//	TestSlow…  dev:slow  whatever is too long or too large for CI
//
// NCCLBUILD_TEST names the target whose tests are to run. With NCCLBUILD_TEST=1, -run picks tests of any level.
package real

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/dev/vary"
	"ncclbuild/internal/verify/compare"
)

func TestMain(m *testing.M) { kit.Main(m) }

// levelOf returns the level of a test, which is also the name of the Mage target that runs it.
func levelOf(t *testing.T) string {
	switch {
	case strings.HasPrefix(t.Name(), "TestSlow"):
		return "dev:slow"
	case strings.HasPrefix(t.Name(), "TestCI"):
		return "dev:ci"
	}
	return "test"
}

// shell gives up on a test that is not asked for, and otherwise returns a shell with an empty cache.
func shell(t *testing.T) *kit.Shell {
	t.Helper()
	if asked := os.Getenv("NCCLBUILD_TEST"); asked != "1" && asked != levelOf(t) {
		t.Skipf("run it with `go tool mage %s`", levelOf(t))
	}
	return kit.NewShell(t)
}

// sharing makes a shell use the cache that the tests share. It is new in each run, unless NCCLBUILD_TEST_HOME names one.
func sharing(s *kit.Shell) *kit.Shell {
	s.Home = cmp.Or(os.Getenv("NCCLBUILD_TEST_HOME"), filepath.Join(kit.Shared, "cache"))
	return s.With("NCCLBUILD_HOME=" + s.Home)
}

func needCondaClient(t *testing.T) {
	t.Helper()
	if parts.Installer() == "" {
		kit.Missing(t, "micromamba, mamba or conda")
	}
}

func part(t *testing.T, p parts.Part) string {
	t.Helper()
	needCondaClient(t)
	return kit.Must(p.Get(t.Context()))(t)
}

type realParts struct{ toolkit, source string }

var provided sync.Map

// cuda returns a toolkit of that version, and NCCL's source.
func cuda(t *testing.T, version string) realParts {
	t.Helper()
	if known, found := provided.Load(version); found {
		return known.(realParts)
	}
	// With the two programs that fetch them at hand, a failure is a fault and not a reason to skip.
	needCondaClient(t)
	kit.Program(t, "apt-get")
	toolkit, source, err := parts.Toolkit(context.Background(), kit.Binary(t), version)
	kit.Check(t, err)
	provided.Store(version, realParts{toolkit, source})
	return realParts{toolkit, source}
}

// debianCUDA gives up on a test unless Debian's CUDA 11.8 is installed.
func debianCUDA(t *testing.T) {
	t.Helper()
	if !files.Exists("/usr/lib/nvidia-cuda-toolkit/bin/nvcc") {
		kit.Missing(t, "Debian's nvidia-cuda-toolkit")
	}
}

// mini makes the miniature project in a layout, "old" or "new", and returns its folder.
func mini(s *kit.Shell, layout string) string {
	dir := kit.Must(os.MkdirTemp(s.Dir, "mini"))(s.T)
	for _, layer := range []string{"common", layout} {
		kit.Check(s.T, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "mini", layer))))
	}
	return dir
}

func build(s *kit.Shell, args ...string) builder.Result {
	s.T.Helper()
	return kit.JSON[builder.Result](s.Run(append([]string{"build", "-json"}, args...)...).Want(0))
}

func plan(s *kit.Shell, args ...string) *builder.Plan {
	s.T.Helper()
	return kit.JSON[*builder.Plan](s.Run(append([]string{"plan", "-json"}, args...)...).Want(0))
}

// runElsewhere runs ncclbuild with an empty cache, and with everything varied that must not matter.
func runElsewhere(t *testing.T, source, toolkit string, args ...string) kit.Result {
	t.Helper()
	dir := kit.Must(os.MkdirTemp(kit.Shared, "elsewhere"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	kit.Check(t, os.Chmod(dir, 0o755))
	elsewhere := kit.Must(vary.New(t.Context(), dir, kit.Binary(t), source, toolkit))(t)
	return kit.Finish(t, elsewhere.Command(t.Context(), args...))
}

// buildElsewhere builds elsewhere, and demands the same files as first has.
func buildElsewhere(t *testing.T, first builder.Result, source, toolkit string, args ...string) {
	t.Helper()
	second := kit.JSON[builder.Result](runElsewhere(t, source, toolkit, append([]string{"build", "-json"}, args...)...).Want(0))
	if second.Cached || second.Stats.Reused > 0 || !second.Reproducible {
		t.Errorf("the second build is not a whole, reproducible one: %+v", second)
	}
	sameFiles(t, first, second)
}

func sameFiles(t *testing.T, a, b builder.Result) {
	t.Helper()
	if differences := kit.Must(compare.Folders(a.Dir, b.Dir))(t); len(differences) > 0 {
		t.Errorf("two builds differ:\n%s", strings.Join(differences, "\n"))
	}
}

// k80Shell is a machine with eight K80s and Debian's CUDA 11.8, with a cache that the tests share.
func k80Shell(t *testing.T) *kit.Shell {
	s := sharing(shell(t))
	debianCUDA(t)
	return s.GPUs(slices.Repeat([]string{kit.K80}, 8)...)
}

// makeRuns returns how often make has run in a shell's cache. Each run fills a log, and a build that is refused leaves its log empty.
func makeRuns(s *kit.Shell) int {
	return len(slices.DeleteFunc(files.Glob(s.Env.Get("NCCLBUILD_HOME"), "logs/*"), func(log string) bool { return files.Size(log) == 0 }))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until", what)
		}
	}
}

func flipByte(t *testing.T, path string, offset int) {
	t.Helper()
	data := kit.Must(os.ReadFile(path))(t)
	data[offset] ^= 1
	kit.Check(t, os.WriteFile(path, data, 0o644))
}
