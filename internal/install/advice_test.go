package install

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
)

// These steps of the model do what the product advises, word for word. Each works on a copy of the world, since the model cannot
// know what the advice will be.

// users is a real virtual environment with pip, and with packages that load NCCL. A world borrows them.
type users struct {
	kit.Venv
	shell *kit.Shell
}

// The first needs NCCL 2.11 or newer, and the second works with any.
var importers = []string{"torch", "modest"}

func (f *fixtures) newUsers(t *testing.T) users {
	s := f.shell
	v := s.Venv("users", true)
	s.Extension(v.Site, importers[0], "ncclRedOpDestroy")
	s.Extension(v.Site, importers[1], "ncclAllReduce")
	for _, version := range []string{"2.20.5", "2.21.5"} {
		s.Wheel("nvidia", "nvidia-nccl-cu12", version, func(site string) {
			s.Write(site+"/"+wheelTop+"/lib/"+artifact.Soname, f.libraries[version])
		})
	}
	return users{v, s.With("PIP_NO_INDEX=1", "PIP_FIND_LINKS="+s.Path("wheels"), "PIP_DISABLE_PIP_VERSION_CHECK=1",
		"NCCLBUILD_FROM="+f.artifacts[1].Dir)} // which spares a build
}

// moveInto makes a world a virtual environment, and returns its interpreter.
func (u users) moveInto(w *world) string {
	kit.Check(w.t, exec.Command("cp", "-a", u.Dir+"/bin", u.Dir+"/pyvenv.cfg", w.env).Run())
	site := filepath.Join(w.env, strings.TrimPrefix(u.Site, u.Dir))
	kit.Check(w.t, os.MkdirAll(filepath.Dir(site), 0o755))
	kit.Check(w.t, os.Symlink("../site", site))
	for _, dir := range files.Glob(u.Site, "pip*") {
		kit.Check(w.t, os.Symlink(dir, w.path(filepath.Base(dir))))
	}
	for _, name := range importers {
		kit.Check(w.t, os.CopyFS(w.path(name), os.DirFS(u.Site+"/"+name)))
	}
	return w.env + "/bin/python"
}

// holds reports whether some file of the environment has that content.
func (w *world) holds(content string) (found bool) {
	_ = files.Walk(w.env, nil, func(rel string, d fs.DirEntry) error {
		if path := filepath.Join(w.env, rel); d.Type().IsRegular() && files.Size(path) == int64(len(content)) {
			found = found || string(kit.Must(os.ReadFile(path))(w.t)) == content
		}
		return nil
	})
	return found
}

// followDoctor lets a user put libraries of their own into the environment, and then run doctor's first fix.
func (m *model) followDoctor() {
	w := m.copied("advised")
	if !files.Within(files.Real(filepath.Dir(w.library())), w.env) {
		return // the user would be changing the folder outside
	}
	python, s := m.users.moveInto(w), *m.users.shell
	s.T = m.t
	subject := "-python=" + python
	if w.layout == plainPrefix {
		s, subject = *s.With("LD_LIBRARY_PATH=" + filepath.Dir(w.library())), pick(m, subject, "-prefix="+w.path(""))
	}
	if pick(m, false, true) { // as if all that is there had been put there by hand
		kit.Check(m.t, os.RemoveAll(w.path(stateDir)))
		w.decoys = maps.Clone(w.decoys)
		maps.DeleteFunc(w.decoys, func(rel, _ string) bool { return files.Within(rel, stateDir) })
	}
	own := m.meddle(w)
	// The script prints the packages that can be imported.
	const imports = `for p in "$@"; do if "$0" -c "import $p" 2>/dev/null; then echo "$p"; fi; done`
	importable := func(script string) []string {
		return strings.Fields(s.Exec("sh", append([]string{"-ec", script + "\n" + imports, python}, importers...)...).Want(0).Stdout)
	}
	before := importable("")
	findings := kit.JSON[struct{ Findings []struct{ Fix string } }](s.Run("doctor", "-json", subject)).Findings
	if len(findings) == 0 {
		if len(before) < len(importers) && w.layout != plainPrefix {
			m.t.Fatalf("doctor finds nothing, and only %v can be imported", before)
		}
		return
	}
	m.log("doctor advises:", findings[0].Fix)
	fix := strings.ReplaceAll(findings[0].Fix, "YOUR_GPU", "70")
	if strings.Contains(fix, "again, with the same options as before") {
		fix = text.Command("ncclbuild", "install", subject)
	}
	if s.Exec("sh", "-c", `command -v "$0"`, strings.Fields(fix)[0]).Code != 0 {
		return // it is a sentence
	}
	// A command may refuse, as an install does over damaged backups, but must then do no harm either.
	after := importable("{ " + fix + "\n} >&2 || true")
	for _, name := range before {
		if !slices.Contains(after, name) {
			m.t.Fatalf("%s could be imported before the fix, and now only %v", name, after)
		}
	}
	w.checkDecoys()
	for i, content := range own {
		if !w.holds(content) {
			m.t.Fatalf("the user's library %d is lost", i)
		}
	}
}

// meddle lays out libraries that no package has, as people do by hand, and returns their contents.
func (m *model) meddle(w *world) []string {
	old, good := m.libraries["2.9.9"]+"the user's", m.libraries["2.21.5"]+"the user's"
	soname, linkName := w.library(), filepath.Join(filepath.Dir(w.library()), artifact.LinkName)
	link := func(target, path string) {
		_ = os.Remove(path)
		kit.Check(m.t, os.Symlink(filepath.Base(target), path))
	}
	how := pick(m, "an old library", "a good library", "a good one under the wrong name", "an old one, and a good one beside it",
		"a good one, and an old one under the link's name", "a good one behind the link's name")
	m.log("on a copy, the user puts in", how)
	switch how {
	case "an old library":
		w.write(soname, old)
		return []string{old}
	case "a good library":
		w.write(soname, good)
	case "a good one under the wrong name":
		_ = os.Remove(soname)
		w.write(linkName, good)
	case "an old one, and a good one beside it":
		w.write(soname, old)
		w.write(soname+".21.5", good)
		link(soname+".21.5", linkName)
		return []string{old, good}
	case "a good one, and an old one under the link's name":
		w.write(soname, good)
		w.write(linkName, old)
		return []string{old, good}
	default:
		w.write(linkName, good)
		link(linkName, soname)
	}
	return []string{good}
}

var namedFile = regexp.MustCompile(`(/.*?)(?: and \d+ more)? changed since the install`)

// followRollback lets a user replace a file, maybe install again, and then roll everything back as the refusals advise.
func (m *model) followRollback() {
	w := m.copied("advised")
	if !files.Within(files.Real(filepath.Dir(w.library())), w.env) {
		return
	}
	in := w.installer()
	own := m.libraries["2.21.5"] + "the user's"
	path := pick(m, w.library(), w.path(filepath.Join(in.Top, "include/nccl.h")))
	again := pick(m, false, true)
	m.log("on a copy, the user replaces", filepath.Base(path), "and rolls all back; installs in between:", again)
	w.write(path, own)
	if again {
		kit.Must(in.Install(m.t.Context(), pick(m, m.artifacts...)))(m.t)
	}
	hadNone := w.loaded() == "" || slices.ContainsFunc(m.layers, func(l *layer) bool { return l.library == "" })
	_, err := w.foretold(in, Installer.RollbackAll)
	if refusal := (*fault.Error)(nil); errors.As(err, &refusal) {
		m.log("rollback refuses:", err, "and advises:", fault.FixOf(err))
		if named := namedFile.FindStringSubmatch(err.Error()); named != nil && !files.Exists(named[1]) {
			m.t.Fatalf("the refusal names %s, which is not there", named[1])
		}
		if in.Force = strings.Contains(fault.FixOf(err), "-force"); !in.Force {
			m.t.Fatal("the refusal leaves no way on")
		}
		_, err = w.foretold(in, Installer.RollbackAll)
	}
	kit.Check(m.t, err)
	w.checkDecoys()
	if !w.holds(own) {
		m.t.Fatal("the user's file is lost")
	}
	if got := w.loaded(); !m.loads[got] && got != files.HashBytes([]byte(own)) && (got != "" || !hadNone && m.library != "") {
		m.t.Fatalf("the library is now %q, which does not load", got.Short())
	}
}
