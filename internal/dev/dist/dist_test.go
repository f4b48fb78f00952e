package dist

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/commands"
	"ncclbuild/internal/dev/kit"
)

func write(t *testing.T, dir string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		kit.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755))
		kit.Check(t, os.WriteFile(filepath.Join(dir, path), []byte("the text of "+path+"\n"), 0o644))
	}
}

// checkout makes a repository with one commit, and returns its folder and a way to run git there.
func checkout(t *testing.T) (string, func(...string) string) {
	root := t.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command(kit.Program(t, "git"), append([]string{"-c", "user.name=test", "-c", "user.email=test@localhost"}, args...)...)
		cmd.Dir, cmd.Env = root, []string{"GIT_COMMITTER_DATE=2026-03-01T02:04:05+01:00"}
		return strings.TrimSpace(kit.Finish(t, cmd).Want(0).Stdout)
	}
	write(t, root, "main.go", "out/kept.txt")
	git("init")
	git("add", ".")
	git("commit", "-m", "Start")
	return root, git
}

func TestOnlyAnUnchangedTreePassesAsItsCommit(t *testing.T) {
	for name, c := range map[string]struct {
		git, newFiles []string
		dirty         bool
	}{
		"unchanged":           {},
		"an earlier run":      {newFiles: []string{"out/SHA256SUMS", "out/ncclbuild-linux-arm64", "out/ncclbuild_0.1.0-1_amd64.deb"}},
		"a removed file":      {git: []string{"rm", "main.go"}, dirty: true},
		"a new file":          {newFiles: []string{"cmd/new.go"}, dirty: true},
		"code among outputs":  {newFiles: []string{"out/ncclbuild-new.go"}, dirty: true},
		"outputs elsewhere":   {newFiles: []string{"data/ncclbuild-rows.txt"}, dirty: true},
		"git hides new files": {git: []string{"config", "status.showUntrackedFiles", "no"}, newFiles: []string{"new.go"}, dirty: true},
		"a tag":               {git: []string{"tag", "v9.0.0"}},
	} {
		t.Run(name, func(t *testing.T) {
			root, git := checkout(t)
			if c.git != nil {
				git(c.git...)
			}
			write(t, root, c.newFiles...)
			r, commit := kit.Must(ReadRevision(t.Context(), root, root+"/out"))(t), git("rev-parse", "HEAD")
			want := commands.Version + "+20260301010405.g" + commit[:7]
			if c.dirty {
				want += ".dirty"
			}
			if r.version() != want || (r.stamp() == commit) == c.dirty || strings.Contains(r.sentence(), commit) == c.dirty {
				t.Errorf("got %s, %s and %q; want the version %s", r.version(), r.stamp(), r.sentence(), want)
			}
		})
	}
}

func TestATreeInsideAnotherProjectDoesNotTakeItsCommit(t *testing.T) {
	root, _ := checkout(t)
	if r := kit.Must(ReadRevision(t.Context(), root+"/out", "dist"))(t); r.stamp() != "" || r.version() != commands.Version {
		t.Errorf("got %+v", r)
	}
}

func TestOnlyUnchangedPackagesOfTheRunBeforeAreRemoved(t *testing.T) {
	dir := t.TempDir()
	stays := map[string]bool{"ncclbuild_1_amd64.deb": false, "ncclbuild_2_amd64.deb": true, "ncclbuild-signed.rpm": true, "notes.txt": true}
	var sums []byte
	for name := range stays {
		write(t, dir, name)
		sums = fmt.Appendf(sums, "%s  %s\n", kit.Must(files.Hash(filepath.Join(dir, name)))(t), name)
	}
	kit.Check(t, files.Write(filepath.Join(dir, sumsFile), sums))
	kit.Check(t, files.Write(filepath.Join(dir, "ncclbuild-signed.rpm"), []byte("changed since")))
	write(t, dir, "ncclbuild-unlisted.whl")
	stays["ncclbuild-unlisted.whl"] = true

	kit.Check(t, removeEarlier(dir, []string{"ncclbuild_2_amd64.deb"}))
	for name, want := range stays {
		if got := files.Exists(filepath.Join(dir, name)); got != want {
			t.Errorf("%s exists: %v, want %v", name, got, want)
		}
	}
}

func TestLicencesComeFromEachLinkedPackageAndTheFoldersAboveIt(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "LICENSE", "sys/LICENSE", "zip/COPYING", "zip/NOTICE.md", "zip/license.go", "zip/hash/LICENSE.txt", "zip/unused/LICENSE", "bare/bare.go")
	in := func(path, folder, below string) linkedPackage {
		return linkedPackage{Dir: dir + folder + below, Root: dir + folder, Module: &module{Path: path, Version: "v1.2.3", Dir: dir + folder}}
	}
	linked := []linkedPackage{{Root: dir + "/go"}, in("example.test/zip", "/zip", "/hash"), in("golang.org/x/sys", "/sys", "/unix")}
	_, got, _ := strings.Cut(string(kit.Must(thirdPartyLicences(linked))(t)), "\n\n")
	want := "==== Go's runtime and standard library: LICENSE ====\n\nthe text of sys/LICENSE\n\n" +
		"==== example.test/zip v1.2.3: COPYING ====\n\nthe text of zip/COPYING\n\n" +
		"==== example.test/zip v1.2.3: NOTICE.md ====\n\nthe text of zip/NOTICE.md\n\n" +
		"==== example.test/zip v1.2.3: hash/LICENSE.txt ====\n\nthe text of zip/hash/LICENSE.txt\n\n" +
		"==== golang.org/x/sys v1.2.3: LICENSE ====\n\nthe text of sys/LICENSE\n"
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if _, err := thirdPartyLicences(append(linked, in("example.test/bare", "/bare", ""))); err == nil || !strings.Contains(err.Error(), "example.test/bare") {
		t.Errorf("a module with no licence gives %v", err)
	}
}
