package install

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/pyenv"
)

// Each harm is done between two installs, so only the first install's rollback meets it.
func TestRollbackAllForeseesARefusal(t *testing.T) {
	f := newFixtures(t)
	for _, c := range []struct {
		layout layout
		harm   func(w *world)
		want   string
	}{
		{fromWheel, func(w *world) { w.write(w.path(wheelTop+"/include/nccl.h"), "mine") }, "would replace"},
		{linkedOutside, func(w *world) { w.write(w.path(wheelTop+"/include/nccl_net.h"), "mine") }, "would replace"},
		{plainPrefix, func(w *world) { kit.Check(t, os.RemoveAll(w.path(stateDir+"/1/old"))) }, "missing or damaged"},
	} {
		w := f.newWorld(t, c.layout)
		in, original := w.installer(), w.loaded()
		kit.Must(in.Install(t.Context(), f.artifacts[0]))(t)
		c.harm(w)
		kit.Must(in.Install(t.Context(), f.artifacts[1]))(t)
		before := kit.Snap(t, w.env)
		_, err := w.foretold(in, Installer.RollbackAll)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "earlier install of NCCL v2.27.3-1") {
			t.Fatalf("%s: %v", c.layout, err)
		}
		before.Unchanged(t)
		if named := regexp.MustCompile(`: (/.*) changed since`).FindStringSubmatch(err.Error()); named != nil {
			if got := string(kit.Must(os.ReadFile(named[1]))(t)); got != "mine" {
				t.Errorf("%s: the refusal names a file that holds %q", c.layout, got)
			}
		}

		in.Force = true
		done := kit.Must(w.foretold(in, Installer.RollbackAll))(t)
		if restored := w.loaded() == original; done.Undone != 2 || restored != (done.NotRestored == 0) {
			t.Errorf("%s: restored: %t, %+v", c.layout, restored, done)
		}
		if c.want == "would replace" && w.stored(files.HashBytes([]byte("mine"))) != 1 {
			t.Errorf("%s: the user's file is lost", c.layout)
		}
	}
}

func TestRollbackAllReachesBothPlacesOfAnEnvironment(t *testing.T) {
	f := newFixtures(t)
	w := f.newWorld(t, fromWheel)
	env := &pyenv.Env{Prefix: w.env, Purelib: w.path(""), Sites: []string{w.path("")}}
	site, conda, before := w.installer(), w.installer(), kit.Snap(t, w.env)
	conda.Target = Target{Kind: Conda, Base: w.env}
	kit.Must(conda.Install(t.Context(), f.artifacts[0]))(t)
	kit.Must(site.Install(t.Context(), f.artifacts[1]))(t)
	site.Env = env

	w.write(w.env+"/include/nccl.h", "mine")
	edited := kit.Snap(t, w.env)
	if _, err := w.foretold(site, Installer.RollbackAll); err == nil {
		t.Fatal("an edit was lost")
	}
	edited.Unchanged(t)
	site.Force = true
	if done := kit.Must(w.foretold(site, Installer.RollbackAll))(t); done.Undone != 2 || done.InPlace.From != ByPackage {
		t.Errorf("%+v", done)
	}
	if kept := conda.kept(); len(kept) != 1 || string(kit.Must(os.ReadFile(kept[0]))(t)) != "mine" {
		t.Errorf("it kept %v", kept)
	}
	kit.Check(t, os.RemoveAll(conda.path(stateDir)))
	before.Unchanged(t)
}
