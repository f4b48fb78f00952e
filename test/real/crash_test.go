package real

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository/store"
)

// crashSite is one command that builds, publishes and installs, with all that it may not damage.
type crashSite struct {
	*kit.Shell
	t        *testing.T
	venv     kit.Venv
	args     []string
	before   kit.Snapshot
	old      files.Digest
	unbroken artifact.Artifact
}

func newCrashSite(t *testing.T) crashSite {
	source := "-source=" + mini(shell(t), "new")
	c := crashSite{t: t, unbroken: kit.Must(artifact.Open(build(k80Shell(t), source).Dir))(t), Shell: shell(t).GPUs(kit.K80)}
	c.venv = c.Venv("venv", false)
	c.old = kit.Must(files.Hash(c.NCCL(c.venv.NCCL(), "2.9.9")))(t)
	c.args, c.before = []string{"install", source, "-store=store", c.venv.Option()}, kit.Snap(t, c.venv.Dir)
	c.makeStore()
	return c
}

// makeStore makes an empty one, since install takes a missing store for a share that is not mounted.
func (c crashSite) makeStore() { kit.Check(c.t, os.MkdirAll(c.Path("store"), 0o755)) }

// killed runs the command, kills it after a time unless that is zero, and checks what is left.
func (c crashSite) killed(binary string, after time.Duration) bool {
	c.t.Helper()
	var output bytes.Buffer
	cmd := c.Command(binary, c.args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	kit.Check(c.t, cmd.Start())
	if after > 0 {
		defer time.AfterFunc(after, func() { _ = cmd.Process.Kill() }).Stop()
	}
	if err := cmd.Wait(); err != nil && cmd.ProcessState.Exited() || strings.Contains(output.String(), saysDamaged) {
		c.t.Fatalf("a run after a kill: %v\n%s", err, &output)
	}
	eventually(c.t, "no compiler is left", func() bool {
		for _, link := range files.Glob("/proc", "[0-9]*/cwd") {
			if dir, _ := os.Readlink(link); files.Within(dir, c.Home) {
				return false
			}
		}
		return true
	})
	if sum, err := files.Hash(c.venv.NCCL()); sum != c.old && sum != c.unbroken.SHA256() {
		c.t.Fatalf("the library is neither the old nor the new: %v", err)
	}
	visible, fetched := files.Glob(c.Home, "artifacts/[0-9a-f]*"), c.t.TempDir()
	if err := kit.Must(store.Open(c.Path("store")))(c.t).Get(c.t.Context(), store.ArtifactName(c.unbroken.Key), fetched, artifact.Limits); !errors.Is(err, store.ErrAbsent) {
		kit.Check(c.t, err)
		visible = append(visible, fetched)
	}
	for _, dir := range visible {
		if differing := kit.Must(artifact.Open(dir))(c.t).Files.Differing(c.unbroken.Files); len(differing) > 0 {
			c.t.Fatalf("%s differs from an unbroken build in %v", dir, differing)
		}
	}
	return !cmd.ProcessState.Exited()
}

// finished checks that all the work was done, and takes it back.
func (c crashSite) finished() {
	c.t.Helper()
	c.Run("status", c.venv.Option(), "-json").Want(0).Field("intact", true).Field("rollbacks", 1)
	c.Run("rollback", c.venv.Option()).Want(0)
	c.before.Unchanged(c.t)
	if !files.Exists(c.Path("store/" + string(store.ArtifactName(c.unbroken.Key)))) {
		c.t.Fatal("nothing was published")
	}
}

func TestCIKilledAtEveryStepThatWrites(t *testing.T) {
	t.Parallel()
	c, seen := newCrashSite(t), t.TempDir()
	binary := filepath.Join(t.TempDir(), "ncclbuild")
	kit.Finish(t, exec.Command("go", "build", "-tags=crashtest", "-ldflags=-X ncclbuild/internal/base/files.crashDir="+seen, "-o", binary, "ncclbuild/cmd/ncclbuild")).Want(0)
	// One job, so that one step is reached at a time.
	c.args = append(c.args, "-jobs=1")
	kills := 0
	for ; c.killed(binary, 0); kills++ {
	}
	c.finished()
	if t.Logf("survived %d kills", kills); kills < 40 {
		t.Error("too few steps were seen")
	}
}

func TestSlowKilledAtRandomMoments(t *testing.T) {
	c, random := newCrashSite(t), rand.New(rand.NewPCG(1, 2))
	gone := []string{c.Path("store"), c.Home + "/artifacts", c.Home + "/steps"}
	// Compiling takes most of the time, so more and more of the work is cached, for the later steps to be hit too.
	for i, phase := range []struct {
		work  string
		kills int
	}{{"compiling", 20}, {"linking", 60}, {"publishing and installing", 120}} {
		var whole time.Duration
		for kills := 0; kills < phase.kills; {
			for _, dir := range gone[:len(gone)-i] {
				kit.Check(t, os.RemoveAll(dir))
			}
			c.makeStore()
			if start := time.Now(); whole == 0 {
				c.Run(c.args...).Want(0)
				whole = time.Since(start)
			} else if c.killed("ncclbuild", time.Duration(1+random.Int64N(int64(whole)))) {
				c.killed("ncclbuild", 0)
				kills++
			}
			c.finished()
		}
		t.Logf("survived %d kills in the %s that %s takes", phase.kills, whole.Round(time.Millisecond), phase.work)
	}
}

// make dies of SIGPIPE when it writes to a builder that has just been killed, and its recipes may still be running then.
func TestCIAMakeThatLosesItsReaderLeavesNoRecipe(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	source := mini(s, "new")
	appendTo(s, source+"/Makefile", "src.build: lose\nlose:\n\t@echo $$$$ >"+s.Path("pid")+"; kill -PIPE $$PPID; exec sleep 600 >&- 2>&-\n")
	s.Run("build", "-source="+source).Want(1)
	state := "/proc/" + strings.TrimSpace(string(kit.Must(os.ReadFile(s.Path("pid")))(t))) + "/cwd"
	eventually(t, "the recipe has ended", func() bool {
		_, err := os.Readlink(state)
		return err != nil
	})
}
