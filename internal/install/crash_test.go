package install

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

var randomKills = flag.Int("kills", 10, "how many times to kill at a random moment")

// TestMain also serves as a process that installs or rolls back, and kills itself before a given step.
func TestMain(m *testing.M) {
	if len(os.Args) != 5 || os.Args[1] != "victim" {
		kit.Main(m)
	}
	left, _ := strconv.Atoi(os.Args[4])
	files.Checkpoint = func() {
		if left--; left == 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			time.Sleep(time.Minute)
		}
	}
	if err := act(os.Args[2], os.Args[3]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// act installs an artifact, or with "rollback" or "all" rolls back.
func act(site, what string) error {
	in := Installer{Target: Target{Kind: Wheel, Base: site, Top: wheelTop}, Notes: io.Discard}
	if what == "rollback" {
		_, err := in.Rollback(context.Background())
		return err
	}
	if what == "all" {
		_, err := in.RollbackAll(context.Background())
		return err
	}
	a, err := artifact.ReadManifest(what)
	if err == nil {
		_, err = in.Install(context.Background(), a)
	}
	return err
}

func TestKilledAtEveryStep(t *testing.T) {
	for _, layout := range []string{"wheel", "linked"} {
		s := kit.NewShell(t)
		a, site := s.Artifact("2.29.7", 70), s.Path("site")
		old := s.NCCL("site/nvidia/nccl/lib/libnccl.so.2", "2.9.9")
		s.NCCL("site/nvidia/nccl/lib/libnccl.so.2.9.9", "2.9.9")
		s.Record(site, "nvidia", "nvidia-nccl-cu11", "2.9.9")
		if layout == "linked" {
			kit.Check(t, os.Rename(site+"/nvidia/nccl", s.Path("build")))
			kit.Check(t, os.Symlink(s.Path("build"), site+"/nvidia/nccl"))
		}
		before, oldSum, kills := kit.Snap(t, s.Dir), kit.Must(files.Hash(old))(t), 0

		// survives kills one run, checks the library, and has the next runs finish and undo the work.
		survives := func(what string, step int, after time.Duration) bool {
			if what == "rollback" {
				kit.Check(t, act(site, a.Dir))
			}
			victim := s.Command(os.Args[0], "victim", site, what, strconv.Itoa(step))
			kit.Check(t, victim.Start())
			if after > 0 {
				time.Sleep(after)
				_ = victim.Process.Kill()
			}
			_ = victim.Wait()
			if sum, err := files.Hash(old); sum != oldSum && sum != a.SHA256() {
				t.Fatalf("%s, %s, step %d: the library is neither the old nor the new: %v", layout, what, step, err)
			}
			if kills%2 == 0 {
				kit.Check(t, act(site, a.Dir))
				if status := kit.Must(Target{Base: site}.Status())(t); !status.Intact || status.Rollbacks != 1 {
					t.Fatalf("%s, %s, step %d: %+v", layout, what, step, status)
				}
			}
			kit.Check(t, act(site, "rollback"))
			before.Unchanged(t)
			if victim.ProcessState.Exited() {
				return false
			}
			kills++
			return true
		}
		for _, what := range []string{a.Dir, "rollback"} {
			for step := 1; survives(what, step, 0); step++ {
				if step > 500 {
					t.Fatal("it never ends")
				}
			}
		}
		if t.Logf("%s: survived %d kills before a step", layout, kills); kills < 20 {
			t.Error("too few steps were seen")
		}
		random, atSteps := rand.New(rand.NewPCG(1, 2)), kills
		for i := 0; kills < atSteps+*randomKills && i < 20**randomKills; i++ {
			survives([]string{a.Dir, "rollback"}[i%2], 0, time.Duration(1+random.IntN(30000))*time.Microsecond)
		}
		t.Logf("%s: survived %d kills at random moments", layout, kills-atSteps)
	}
}

func TestRollbackAllKilledAtEveryStep(t *testing.T) {
	f := newFixtures(t)
	for _, l := range []layout{fromWheel, linkedOutside} {
		w := f.newWorld(t, l)
		site, before, kills := w.path(""), kit.Snap(t, w.env), 0
		for killed := true; killed; kills++ {
			for _, a := range f.artifacts[:2] {
				kit.Check(t, act(site, a.Dir))
			}
			victim := f.shell.Command(os.Args[0], "victim", site, "all", strconv.Itoa(kills+1))
			err := victim.Run()
			if killed = !victim.ProcessState.Exited(); !killed {
				kit.Check(t, err)
			}
			if !f.loads[w.loaded()] {
				t.Fatalf("%s, step %d: no library loads", l, kills+1)
			}
			kit.Must(w.foretold(w.installer(), Installer.RollbackAll))(t)
			before.Unchanged(t)
			w.checkDecoys()
		}
		if t.Logf("%s: survived %d kills", l, kills-1); kills < 20 {
			t.Error("too few steps were seen")
		}
	}
}

// The sample is of format 1. It must roll back in every later release, and so is never changed.
func TestFormat1RollsBack(t *testing.T) {
	s := kit.NewShell(t)
	s.Exec("cp", "-a", kit.Must(filepath.Abs("testdata/format-1"))(t), "site").Want(0)
	if status := kit.Must(Target{Base: s.Path("site")}.Status())(t); !status.Intact || status.Tag != "v2.29.7-1" {
		t.Fatalf("%+v", status)
	}
	kit.Check(t, act(s.Path("site"), "rollback"))
	left := kit.Must(files.ReadTree(s.Path("site"), nil))(t)
	if len(left) != 1 || left[0].Path != "nvidia/nccl/lib/libnccl.so.2" || left[0].SHA256 != files.HashBytes([]byte("old\n")) {
		t.Errorf("left %v", left)
	}
}

// The second sample has the fields that were added to format 1 later. It too is never changed.
func TestFormat1KeepsItsBuild(t *testing.T) {
	s := kit.NewShell(t)
	s.Exec("cp", "-a", kit.Must(filepath.Abs("testdata/format-1-with-build"))(t), "site").Want(0)
	status := kit.Must(Target{Base: s.Path("site")}.Status())(t)
	want := &Build{
		URL: "https://github.com/NVIDIA/nccl", Commit: strings.Repeat("c", 40), Source: files.HashBytes([]byte("source")), Pinned: true,
		Patches: []Patch{{Name: "fix.patch", SHA256: files.HashBytes([]byte("patch"))}}, Make: []string{"TRACE=1"},
	}
	if !status.Intact || !reflect.DeepEqual(status.Build, want) || status.History[0].Time.Format(time.RFC3339) != "2026-12-26T19:00:00Z" {
		t.Fatalf("%+v, built from %+v", status, status.Build)
	}
	kit.Check(t, act(s.Path("site"), "all"))
	if sum, err := files.Hash(status.Library); sum != files.HashBytes([]byte("old\n")) {
		t.Errorf("the library was not restored: %v", err)
	}
}

func TestAPackageRemovedAfterAKillStaysRemoved(t *testing.T) {
	s := kit.NewShell(t)
	site := s.Path("site")
	s.NCCL("site/nvidia/nccl/lib/libnccl.so.2", "2.9.9")
	s.Record(site, "nvidia", "nvidia-nccl-cu11", "2.9.9")
	a := s.Artifact("2.29.7", 70)
	for step := 1; kit.Must(Target{Base: site}.Status())(t).State != Interrupted; step++ {
		s.Exec(os.Args[0], "victim", site, a.Dir, strconv.Itoa(step)).Want(-1)
	}
	s.Exec("sh", "-c", "rm -r site/nvidia*").Want(0)
	kit.Check(t, act(site, "rollback"))
	if left := files.Glob(site, "*"); len(left) > 0 {
		t.Errorf("brought back %v", left)
	}
}

func TestANewPrefixBelowALinkIsUndone(t *testing.T) {
	s := kit.NewShell(t)
	kit.Check(t, os.Symlink(t.TempDir(), s.Path("link")))
	ctx, interrupt := context.WithCancel(t.Context())
	files.Checkpoint = func() {
		if files.Exists(s.Path("link/new/lib")) {
			interrupt()
		}
	}
	defer func() { files.Checkpoint = func() {} }()
	in := Installer{Target: kit.Must(ForPrefix(s.Path("link/new")))(t), Notes: io.Discard}
	if _, err := in.Install(ctx, s.Artifact("2.29.7", 70)); err == nil || len(files.Glob(s.Path("link/new"), "*")) > 0 {
		t.Errorf("%v, and left %v", err, files.Glob(s.Path("link/new"), "*"))
	}
}
