package install

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

var (
	sequences = flag.Int("sequences", 30, "how many random sequences of commands to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
)

// layer is what the model knows of one install that has not been undone.
type layer struct {
	artifact      files.Digest
	dir           string            // of its backups, below the base
	before, after map[string]string // the environment around the install
	library       files.Digest      // that a rollback must bring back
	packaged      bool              // a wheel was installed at the time
	destroyed     map[string]bool   // the paths whose backups the test has destroyed
	inexact       bool              // a later loss means that only the library is sure to come back
}

// model says what must be true of a world, knowing only what was done to it.
type model struct {
	*world
	users     users
	random    *rand.Rand
	layers    []*layer
	library   files.Digest   // that the loader must find, or "" if pip has removed it
	overruled bool           // pip has changed NCCL since the latest install
	kept      []files.Digest // libraries that were not restored, and that must not be discarded
	history   []string
}

// A failing sequence is repeated with -seed=N -sequences=1.
func TestRandomSequences(t *testing.T) {
	f := newFixtures(t)
	users := f.newUsers(t)
	for n := range uint64(*sequences) {
		seed := *firstSeed + n
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{world: f.newWorld(t, layouts[seed%uint64(len(layouts))]), users: users, random: rand.New(rand.NewPCG(seed, 0))}
			m.library = m.loaded()
			defer func() {
				if t.Failed() {
					t.Logf("from %s:\n%s", m.layout, strings.Join(m.history, "\n"))
				}
			}()
			steps := []func(){
				m.install, m.install, m.install, m.install, m.install, m.install, m.rollback, m.rollback, m.rollback,
				m.pip, m.changeRecord, m.damageBackup, m.damageBackup, m.damageState, m.litter, m.move, m.clean, m.rollbackAll,
				m.followDoctor, m.followRollback,
			}
			for range 16 {
				pick(m, steps...)()
				m.check()
			}
			m.rollbackAll()
			m.followDoctor()
			m.followRollback()
			for len(m.layers) > 0 {
				m.rollback()
				m.check()
			}
		})
	}
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) log(words ...any) {
	m.history = append(m.history, strings.TrimSpace(fmt.Sprintln(words...)))
}

func (m *model) top() *layer { return m.layers[len(m.layers)-1] }

// check holds after every step.
func (m *model) check() {
	m.checkDecoys()
	if got := m.loaded(); got != m.library || got != "" && !m.loads[got] {
		m.t.Fatalf("the library is %q, want %q", got.Short(), m.library.Short())
	}
	for _, sum := range m.kept {
		if m.stored(sum) == 0 {
			m.t.Fatalf("the backup of the library %s was discarded", sum.Short())
		}
	}
	status := kit.Must(m.installer().Status())(m.t)
	if status.Rollbacks != len(m.layers) || (status.State == Replaced) != m.overruled {
		m.t.Fatalf("with %d installs, overruled %v: %+v", len(m.layers), m.overruled, status)
	}
	if len(m.layers) == 0 || m.overruled {
		return
	}
	now := m.tree()
	for _, path := range m.unrestorable(now) {
		if !slices.Contains(status.DamagedBackups, path) || status.Problem() == nil {
			m.t.Fatalf("status does not report the backup of %s: %+v", path, status)
		}
	}
	harmed := slices.ContainsFunc(m.layers, func(l *layer) bool { return len(l.destroyed) > 0 })
	if !harmed && (len(status.DamagedBackups) > 0 || maps.Equal(now, m.top().after) && !status.Intact) {
		m.t.Fatalf("status finds a fault where there is none: %+v", status)
	}
}

// unrestorable lists the paths that the next rollback needs a destroyed backup for.
func (m *model) unrestorable(now map[string]string) (paths []string) {
	for path := range m.top().destroyed {
		if now[path] != m.top().before[path] {
			paths = append(paths, path)
		}
	}
	return paths
}

func (m *model) records() []string {
	var dirs []string
	for _, path := range files.Glob(m.path(stateDir), "*/"+recordFile) {
		dirs = append(dirs, strings.TrimPrefix(filepath.Dir(path), m.path("")+"/"))
	}
	return dirs
}

// cached returns an artifact from the world's own cache, where clean can reach it.
func (m *model) cached(a artifact.Artifact) artifact.Artifact {
	dir := m.dir + "/cache/artifacts/" + string(a.Key)
	if !files.IsDir(dir) {
		kit.Check(m.t, a.Files.CopyTo(a.Dir, dir))
		kit.Check(m.t, files.Copy(a.Dir+"/"+artifact.ManifestFile, dir+"/"+artifact.ManifestFile, 0o644))
	}
	a.Dir = dir
	return a
}

func (m *model) install() {
	a := m.cached(pick(m, m.artifacts...))
	m.log("install", a.Tag, a.Key.Short())
	before, known, wasOverruled := m.tree(), m.records(), m.overruled
	outcome := kit.Must(m.installer().Install(m.t.Context(), a))(m.t)
	if wasOverruled {
		m.abandon(false)
		known = nil
	}
	if len(m.layers) > 0 && m.top().artifact == a.Key && maps.Equal(before, m.top().after) && outcome.Changed {
		m.t.Fatal("the same library was installed again")
	}
	if outcome.Changed {
		_, packaged := m.wheel()
		dirs := slices.DeleteFunc(m.records(), func(dir string) bool { return slices.Contains(known, dir) })
		m.layers = append(m.layers, &layer{
			artifact: a.Key, dir: dirs[0], before: before, after: m.tree(), library: m.library, packaged: packaged,
			destroyed: map[string]bool{}, inexact: wasOverruled, // what the overruled installs had added is gone
		})
	}
	m.library = a.SHA256()
}

// abandon ends the installs that pip has overruled. Their libraries stay stored, but for those that can be had again, if the user says so.
func (m *model) abandon(forced bool) {
	_, packaged := m.wheel()
	for _, l := range m.layers {
		uninstalled := l.packaged && !packaged
		behindLink := strings.HasPrefix(l.before["nvidia"], "L")                                       // such a library is never moved, so it has no backup
		mayGo := (forced || uninstalled) && l.library != files.HashBytes([]byte(m.libraries["2.9.9"])) // which no package and no build can restore
		if !mayGo && !behindLink && l.library != "" && l.library != m.library && !l.lostLibrary() {
			m.kept = append(m.kept, l.library)
		}
	}
	m.layers, m.overruled = nil, false
}

func (l *layer) lostLibrary() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(l.destroyed)), isLibrary)
}

func isLibrary(path string) bool { return strings.Contains(path, artifact.Soname) }

// refuses runs a command that must fail, and change nothing.
func (m *model) refuses(command func() error) {
	m.t.Helper()
	before := kit.Snap(m.t, m.env)
	if err := command(); err == nil {
		m.t.Fatal("the command was not refused")
	}
	before.Unchanged(m.t)
}

func (m *model) runRollback(force bool) error {
	m.log("rollback, force", force)
	in := m.installer()
	in.Force = force
	_, err := m.foretold(in, Installer.Rollback)
	return err
}

// foretold runs a rollback after its dry run, which must change nothing and give the same answer.
func (w *world) foretold(in Installer, rollback func(Installer, context.Context) (RolledBack, error)) (RolledBack, error) {
	w.t.Helper()
	dry, before := in, kit.Snap(w.t, w.env)
	dry.DryRun = true
	planned, refusal := rollback(dry, w.t.Context())
	before.Unchanged(w.t)
	done, err := rollback(in, w.t.Context())
	if fmt.Sprint(refusal) != fmt.Sprint(err) || !reflect.DeepEqual(planned, done) {
		w.t.Fatalf("the dry run gave\n%+v, %v\nand the rollback gave\n%+v, %v", planned, refusal, done, err)
	}
	return done, err
}

// copied returns a copy of the world, beside it.
func (m *model) copied(name string) *world {
	w := *m.world
	w.env = filepath.Join(filepath.Dir(m.env), name)
	kit.Check(m.t, os.RemoveAll(w.env))
	kit.Check(m.t, exec.Command("cp", "-a", m.env, w.env).Run())
	return &w
}

// rollbackAll works on copies. It must end where single rollbacks end, or change nothing if one of them is refused.
func (m *model) rollbackAll() {
	force := pick(m, false, true)
	m.log("rollback -all on a copy, force", force)
	atOnce, inSteps := m.copied("at once"), m.copied("in steps")
	all, single := atOnce.installer(), inSteps.installer()
	all.Force, single.Force = force, force
	var refusal error
	for last := (RolledBack{Remaining: len(m.layers)}); last.Remaining > 0 && refusal == nil; {
		last, refusal = single.Rollback(m.t.Context())
	}
	before := kit.Snap(m.t, atOnce.env)
	done, err := atOnce.foretold(all, Installer.RollbackAll)
	if (err == nil) != (refusal == nil) {
		m.t.Fatalf("all at once: %v; in steps: %v", err, refusal)
	}
	if err != nil {
		before.Unchanged(m.t)
		return
	}
	if diff := cmp.Diff(inSteps.tree(), atOnce.tree()); diff != "" || done.Undone != len(m.layers) {
		m.t.Fatalf("undid %d of %d installs, and differs from single rollbacks in:\n%s", done.Undone, len(m.layers), diff)
	}
	if (done.InPlace.From == ByNothing) != (atOnce.loaded() == "") {
		m.t.Fatalf("the library is %q, and the rollback says %+v", atOnce.loaded(), done.InPlace)
	}
	after := kit.Snap(m.t, atOnce.env)
	if again := kit.Must(all.RollbackAll(m.t.Context()))(m.t); again.Undone+again.Discarded > 0 {
		m.t.Fatalf("a second run did %+v", again)
	}
	after.Unchanged(m.t)
}

func (m *model) rollback() {
	now := m.tree()
	switch {
	case len(m.layers) == 0:
		kit.Check(m.t, m.runRollback(pick(m, false, false, true)))
		m.wantTree(now)
	case m.overruled:
		force := pick(m, false, false, true)
		kit.Check(m.t, m.runRollback(force))
		m.abandon(force)
	case len(m.unrestorable(now)) > 0:
		m.rollbackDamaged(now)
	default:
		l := m.top()
		if maps.Equal(now, l.after) {
			kit.Check(m.t, m.runRollback(false))
		} else if before := kit.Snap(m.t, m.env); m.runRollback(false) != nil {
			before.Unchanged(m.t)
			kit.Check(m.t, m.runRollback(true))
		}
		if !l.inexact {
			m.wantTree(l.before)
		}
		m.pop(l.inexact)
		m.library = l.library
	}
}

func (m *model) rollbackDamaged(now map[string]string) {
	m.refuses(func() error { return m.runRollback(false) })
	if pick(m, false, true) {
		return
	}
	kit.Check(m.t, m.runRollback(true))
	l := m.top()
	if !slices.ContainsFunc(m.unrestorable(now), isLibrary) {
		m.library = l.library
		m.pop(true)
		return
	}
	// The library before this one is lost. All stays, and the install below still leads back to where it began.
	m.wantTree(now)
	if m.pop(l.inexact); len(m.layers) > 0 {
		below := m.top()
		if !maps.Equal(below.after, l.before) {
			l.after = nil
		}
		below.artifact, below.after = l.artifact, l.after
	}
}

func (m *model) pop(inexact bool) {
	m.layers = m.layers[:len(m.layers)-1]
	for _, l := range m.layers {
		l.inexact = l.inexact || inexact
	}
}

func (m *model) wantTree(want map[string]string) {
	m.t.Helper()
	if got := m.tree(); !maps.Equal(want, got) {
		m.t.Fatalf("the environment is not as it was:\n%s", cmp.Diff(want, got))
	}
}

// pip upgrades, reinstalls or uninstalls NCCL. Like the real one, it does nothing to a package with no RECORD.
func (m *model) pip() {
	p, packaged := m.wheel()
	if m.layout == plainPrefix || m.layout == linkedOutside || packaged && !files.Exists(p.Record) {
		return
	}
	version := pick(m, "2.20.5", "2.21.5", "")
	if !packaged && version == "" {
		return
	}
	m.log("pip, to leave version", version)
	if packaged {
		m.pipUninstall(p)
	}
	if version != "" {
		m.pipInstall(version)
	}
	m.library = m.loaded()
	// A package that came and went leaves no trace but the missing files.
	m.overruled = len(m.layers) > 0 && (version != "" || m.top().packaged)
	for _, l := range m.layers {
		l.inexact = true
	}
}

func (m *model) changeRecord() {
	p, packaged := m.wheel()
	data, err := os.ReadFile(p.Record)
	switch {
	case !packaged || err != nil:
	case pick(m, false, false, true):
		m.log("remove RECORD")
		kit.Check(m.t, os.Remove(p.Record))
	default:
		m.log("add a row to RECORD")
		m.write(p.Record, string(data)+wheelTop+"/__pycache__/__init__.pyc,,\r\n")
	}
}

// backups returns the regular files among an install's backups, by the paths that they came from.
func (m *model) backups(l *layer) map[string]string {
	found := map[string]string{}
	for i, c := range kit.Must(files.ReadJSON[record](m.path(l.dir + "/" + recordFile)))(m.t).Changes {
		path := m.path(fmt.Sprint(l.dir, "/old/", i))
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			found[c.Path] = path
		}
	}
	return found
}

func (m *model) damageBackup() {
	if len(m.layers) == 0 {
		return
	}
	l := pick(m, m.layers...)
	backups := m.backups(l)
	if len(backups) == 0 {
		return
	}
	rel := pick(m, slices.Sorted(maps.Keys(backups))...)
	l.destroyed[rel] = true
	if pick(m, false, true) {
		m.log("remove the backup of", rel, "in", l.dir)
		kit.Check(m.t, os.Remove(backups[rel]))
		return
	}
	m.log("cut the backup of", rel, "in", l.dir)
	info, sum := kit.Must(os.Stat(backups[rel]))(m.t), kit.Must(files.Hash(backups[rel]))(m.t)
	kit.Check(m.t, os.Truncate(backups[rel], info.Size()/2))
	// Equal backups are one file, so all of them are cut.
	for _, other := range m.layers {
		for rel, path := range m.backups(other) {
			if os.SameFile(info, kit.Must(os.Stat(path))(m.t)) {
				other.destroyed[rel] = true
			}
		}
	}
	m.kept = slices.DeleteFunc(m.kept, func(kept files.Digest) bool { return kept == sum && m.stored(sum) == 0 })
}

// damageState deletes the state folder, or else harms it, has every command refuse, and repairs it.
func (m *model) damageState() {
	if len(m.layers) == 0 {
		return
	}
	l, aside := pick(m, m.layers...), m.dir+"/aside"
	victim := m.path(l.dir + "/" + recordFile)
	harm := pick(m, "delete the folder", "link the folder", "cut a record", "remove a record")
	m.log(harm, l.dir)
	switch {
	case harm == "delete the folder":
		kit.Check(m.t, os.RemoveAll(m.path(stateDir)))
		maps.DeleteFunc(m.decoys, func(rel, _ string) bool { return files.Within(rel, stateDir) })
		m.layers, m.kept, m.overruled = nil, nil, false
		return
	case harm == "link the folder":
		victim = m.path(stateDir)
		kit.Check(m.t, os.Rename(victim, aside))
		kit.Check(m.t, os.Symlink(aside, victim))
	case harm == "remove a record" && len(m.backups(l)) > 0:
		kit.Check(m.t, os.Rename(victim, aside))
	default:
		kit.Check(m.t, os.Rename(victim, aside))
		m.write(victim, `{"format": 1, "pha`)
	}
	other := m.artifacts[slices.IndexFunc(m.artifacts, func(a artifact.Artifact) bool { return a.Key != m.top().artifact })]
	m.refuses(func() error { return m.runRollback(pick(m, false, true)) })
	m.refuses(func() error {
		_, err := m.installer().Install(m.t.Context(), other)
		return err
	})
	_ = os.Remove(victim)
	kit.Check(m.t, os.Rename(aside, victim))
}

// litter puts a file of the user's into the state folder.
func (m *model) litter() {
	rel := pick(m, "notes.txt", "2024-results/a", ".tmp-mine/a", "kept-notes", "1/notes.txt", "1/old/mine", "2/data/0", "30", "lock")
	m.log("litter", rel)
	m.plant(stateDir + "/" + rel)
}

// move renames the environment, to another depth too.
func (m *model) move() {
	to := filepath.Join(m.dir, pick(m, "", "deeper/down"), fmt.Sprint("env ", len(m.history)))
	m.log("move")
	kit.Check(m.t, os.MkdirAll(filepath.Dir(to), 0o755))
	kit.Check(m.t, os.Rename(m.env, to))
	m.env = to
}

func (m *model) clean() {
	m.log("clean")
	before := kit.Snap(m.t, m.env)
	kit.Finish(m.t, m.shell.With("NCCLBUILD_HOME="+m.dir+"/cache").Command("ncclbuild", "clean", "-size=0")).Want(0)
	before.Unchanged(m.t)
}
