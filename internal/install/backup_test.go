package install

import (
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func (w *world) mustInstall(artifacts ...int) {
	w.t.Helper()
	for _, i := range artifacts {
		kit.Must(w.installer().Install(w.t.Context(), w.artifacts[i]))(w.t)
	}
}

func (w *world) mustRollBack(force bool) RolledBack {
	w.t.Helper()
	in := w.installer()
	in.Force = force
	return kit.Must(in.Rollback(w.t.Context()))(w.t)
}

// wantRefusal demands that a rollback and its dry run both fail for a reason, and change nothing.
func (w *world) wantRefusal(reason string) {
	w.t.Helper()
	before, in := kit.Snap(w.t, w.dir), w.installer()
	for _, in.DryRun = range []bool{true, false} {
		if _, err := in.Rollback(w.t.Context()); err == nil || !strings.Contains(err.Error(), reason) {
			w.t.Fatalf("dry run %v: got %v, want %q", in.DryRun, err, reason)
		}
	}
	before.Unchanged(w.t)
}

func (w *world) wantLibrary(want files.Digest) {
	w.t.Helper()
	if got := w.loaded(); got != want {
		w.t.Fatalf("the library is %q, want %q", got.Short(), want.Short())
	}
}

func (w *world) wantState(want State) Status {
	w.t.Helper()
	status := kit.Must(w.installer().Status())(w.t)
	if status.State != want {
		w.t.Fatalf("got %+v, want %s", status, want)
	}
	return status
}

// backupOf returns the first backup with some content.
func (w *world) backupOf(sum files.Digest) string {
	w.t.Helper()
	for _, path := range files.Glob(w.path(stateDir), "*/old/*") {
		if entry, _ := files.Describe(path); entry.SHA256 == sum {
			return path
		}
	}
	w.t.Fatal("there is no backup of", sum.Short())
	return ""
}

// atEachStep runs a command, and calls look before each of its steps that write.
func atEachStep(look, command func()) {
	defer func() { files.Checkpoint = func() {} }()
	files.Checkpoint = look
	command()
}

func TestBackups(t *testing.T) {
	f := newFixtures(t)
	first, second := f.artifacts[0].SHA256(), f.artifacts[1].SHA256()

	t.Run("equal ones are stored once, and an edit of a restored file harms none", func(t *testing.T) {
		w := f.newWorld(t, plainPrefix)
		w.mustInstall(0, 1, 0, 1, 0, 1)
		if w.stored(first) != 1 || w.stored(second) != 1 {
			t.Errorf("there are %d and %d copies", w.stored(first), w.stored(second))
		}
		w.mustRollBack(false)
		kit.Check(t, os.Truncate(w.library(), 10))
		if status := w.wantState(Changed); len(status.DamagedBackups) > 0 {
			t.Errorf("%+v", status)
		}
	})

	t.Run("one that is lost does not bar the way to the original", func(t *testing.T) {
		w := f.newWorld(t, plainPrefix)
		before := kit.Snap(t, w.env)
		w.mustInstall(0, 1)
		kit.Check(t, os.Remove(w.backupOf(first)))
		w.wantState(Damaged)
		w.wantRefusal("missing or damaged")
		if outcome := w.mustRollBack(true); outcome.NotRestored == 0 {
			t.Errorf("%+v", outcome)
		}
		w.wantLibrary(second)
		w.wantState(Intact)
		atEachStep(func() {
			if !w.loads[w.loaded()] {
				t.Error("no library loads")
			}
		}, func() { w.mustRollBack(false) })
		for _, path := range w.installer().kept() {
			kit.Check(t, os.Remove(path))
		}
		w.mustRollBack(false)
		before.Unchanged(t)
	})

	t.Run("those of an interrupted install are checked too", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		original := w.loaded()
		w.mustInstall(0)
		r := latest(kit.Must(w.installer().records())(t))
		r.Phase = unfinished
		kit.Check(t, w.installer().save(r))
		kit.Check(t, os.Truncate(w.backupOf(original), 100))
		w.wantRefusal("missing or damaged")
		in := w.installer()
		in.Force = true
		if _, err := in.Install(t.Context(), f.artifacts[1]); err == nil {
			t.Error("a forced install gave the backup up")
		}
		w.wantLibrary(first)
	})

	t.Run("a lost RECORD or dist-info does not cost the original", func(t *testing.T) {
		for _, lost := range []string{"/RECORD", ""} {
			w := f.newWorld(t, fromWheel)
			original, info := w.loaded(), w.path("nvidia_nccl_cu12-2.20.5.dist-info")
			w.mustInstall(0)
			kit.Check(t, os.RemoveAll(info+lost))
			w.wantState(Changed)
			w.mustRollBack(false)
			w.wantLibrary(original)
			if files.Exists(info+"/RECORD") != (lost != "") {
				t.Errorf("with %q lost, the package has %v", lost, files.Glob(info, "*"))
			}
		}
	})

	t.Run("after an upgrade they are kept, even by -force", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		original := w.loaded()
		w.mustInstall(0)
		p, _ := w.wheel()
		w.pipUninstall(p)
		w.pipInstall("2.21.5")
		upgraded := w.loaded()
		if outcome := w.mustRollBack(false); !outcome.Overruled || w.stored(original) != 1 || len(w.wantState(None).KeptBackups) != 2 {
			t.Fatalf("%+v, with %v", outcome, files.Glob(w.path(stateDir), "*"))
		}
		if outcome := w.mustRollBack(true); outcome.Discarded != 0 || w.stored(original) != 1 {
			t.Errorf("%+v, with %v", outcome, files.Glob(w.path(stateDir), "*"))
		}
		w.wantLibrary(upgraded)
	})

	t.Run("after an upgrade -force discards the wheel's own, and keeps the user's", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		original := w.loaded()
		w.write(w.path(wheelTop+"/include/nccl.h"), "mine")
		w.mustInstall(0)
		p, _ := w.wheel()
		w.pipUninstall(p)
		w.pipInstall("2.21.5")
		if outcome := w.mustRollBack(true); outcome.Discarded == 0 || w.stored(original) != 0 || w.stored(files.HashBytes([]byte("mine"))) != 1 {
			t.Errorf("%+v, with %v", outcome, files.Glob(w.path(stateDir), "*"))
		}
	})

	t.Run("pip uninstall takes the package's own with it, and leaves the user's", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		w.write(w.library(), f.libraries["2.9.9"])
		own := w.loaded()
		w.mustInstall(0)
		p, _ := w.wheel()
		w.pipUninstall(p)
		w.mustRollBack(false)
		if kept := w.wantState(None).KeptBackups; len(kept) != 1 || w.stored(own) != 1 {
			t.Errorf("kept %v", kept)
		}
	})

	t.Run("a wheel that brings the same library is not rolled back", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		w.mustInstall(0)
		f.libraries["2.27.3"] = string(kit.Must(os.ReadFile(w.library()))(t))
		p, _ := w.wheel()
		w.pipUninstall(p)
		w.pipInstall("2.27.3")
		w.wantState(Replaced)
		w.mustRollBack(false)
		w.wantLibrary(first)
	})
}

func TestOnlyOurOwnIsTouched(t *testing.T) {
	f := newFixtures(t)

	t.Run("a package with a like name keeps its RECORD", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		w.plant("nvidia_nccl_tools-1.0.dist-info/RECORD")
		w.mustInstall(0)
		w.checkDecoys()
	})

	t.Run("a folder that has become a link is not written through", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		w.mustInstall(0)
		kit.Check(t, os.RemoveAll(w.path(wheelTop)))
		kit.Check(t, os.Symlink(w.dir+"/outside", w.path(wheelTop)))
		w.wantRefusal("through a symbolic link")
		w.mustRollBack(true)
		w.outside.Unchanged(t)
	})

	t.Run("a link that the user added to a mirror is not lost", func(t *testing.T) {
		w := f.newWorld(t, linkedOutside)
		w.mustInstall(0)
		kit.Check(t, os.Symlink("/opt/plugin.so", w.path(wheelTop+"/lib/libnccl-net.so")))
		w.wantRefusal("libnccl-net.so")
	})

	t.Run("what the first release left while staging is cleared", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		before := kit.Snap(t, w.env)
		w.write(w.path(stateDir+"/1/new/0"), "staged")
		kit.Check(t, os.Mkdir(w.path(stateDir+"/1/old"), 0o755))
		kit.Check(t, os.Link(w.library(), w.path(stateDir+"/1/old/0")))
		w.mustRollBack(false)
		before.Unchanged(t)
	})

	t.Run("an artifact that differs from its manifest is refused", func(t *testing.T) {
		w := f.newWorld(t, fromWheel)
		a, before := f.shell.Artifact("2.29.7", 70), kit.Snap(t, w.env)
		w.write(a.Dir+"/include/nccl.h", "cut")
		if _, err := w.installer().Install(t.Context(), a); err == nil || !strings.Contains(err.Error(), "manifest") {
			t.Errorf("got %v", err)
		}
		before.Unchanged(t)
	})
}

func TestStatusAtEveryStepOfARunningCommand(t *testing.T) {
	w, steps := newFixtures(t).newWorld(t, fromWheel), 0
	atEachStep(func() {
		if steps++; w.wantState(Running).Problem() == nil {
			t.Error("status would exit 0")
		}
	}, func() {
		w.mustInstall(0)
		w.mustRollBack(false)
	})
	if w.wantState(None); steps < 10 {
		t.Errorf("only %d steps were seen", steps)
	}
}
