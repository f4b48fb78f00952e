package real

import (
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// miniClone makes the miniature project as a repository that ignores some files.
func miniClone(s *kit.Shell, ignored string) string {
	dir := mini(s, "new")
	s.Write(dir+"/.gitignore", ignored+"\n")
	s.Exec("sh", "-ec", `cd "$0"; git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm first`, dir).Want(0)
	return dir
}

const notePatch = "--- /dev/null\n+++ b/NOTE.md\n@@ -0,0 +1 @@\n+x\n"

func TestCIAnExportNamesNothingOfAnEarlierCommand(t *testing.T) {
	t.Parallel()
	s, _ := ownCacheK80(t)
	// git reads the folder for both addresses, and contacts nothing.
	s.Write(".gitconfig", `[url "file://`+miniClone(s, ".env")+`"]
		insteadOf = https://127.0.0.1/secret-project.git
		insteadOf = https://127.0.0.1/public.git
	`)
	build(s, "-source=https://127.0.0.1/secret-project.git", "-patch="+s.Write("secret-outage.patch", notePatch))
	s.Run("export", "-source=https://127.0.0.1/public.git", "-patch="+s.Write("fix.patch", notePatch), "-out=dist").Want(0)
	if makeRuns(s) != 1 {
		t.Errorf("make ran %d times, and the export should have taken the first build's artifact", makeRuns(s))
	}
	s.Exec("tar", "-xzOf", files.Glob(s.Dir, "dist/*.tar.gz")[0]).Want(0, "public.git", "fix.patch").Without("secret-")
}

func TestCIProvenanceIsTrue(t *testing.T) {
	t.Parallel()
	s, _ := ownCacheK80(t)
	clone := miniClone(s, "src/local_*")
	head := strings.TrimSpace(s.Exec("git", "-C", clone, "rev-parse", "HEAD").Want(0).Stdout)
	overSSH := s.With("GIT_SSH_VARIANT=simple", "GIT_SSH_COMMAND="+s.Write("ssh", "#!/bin/sh\nfor last; do :; done; exec sh -c \"$last\"\n"))
	if origin := build(overSSH, "-source=login@devbox:"+clone).Origin; origin.Commit != head || strings.Contains(origin.URL, "login") {
		t.Errorf("over ssh: %+v", origin)
	}

	s.Write(clone+"/src/local_debug.cc", "int inNoCommit = 1;\n")
	ignoredFileIn := build(s, "-source="+clone)
	if ignoredFileIn.Origin.Commit != "" {
		t.Errorf("with an ignored file compiled in: %+v", ignoredFileIn.Origin)
	}

	fork := mini(s, "old")
	s.Run("lock", "-source="+fork).Want(0)
	tree := s.Exec("awk", `$1 == "source" { printf "%s", $2 }`, "ncclbuild.lock").Want(0).Stdout
	s.Write("catalog/releases.tsv", "tag\tcommit\ttree_sha256\tcommit_date\nv2.14.3-2\t"+head+"\t"+tree+"\t2026-01-01\n")
	if result := build(s.With("NCCLBUILD_CATALOG="+s.Path("catalog")), "-source="+fork); result.Tag != "v2.14.3-2" || strings.Contains(result.Origin.URL, "NVIDIA") {
		t.Errorf("a site's fork: %s, %+v", result.Tag, result.Origin)
	}
}

func TestCIAnExportLeavesAnotherBuildsPackages(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	key := newKey(s, "site")
	options := []string{"-source=" + mini(s, "new"), "-format=deb"}
	stock := exportPackages(s, append(options, key.sign)...)
	patched := exportPackages(s, append(options, "-patch="+s.Write("fix.patch", notePatch))...)
	s.Exec("minisign", "-V", "-p", key.public, "-m", stock[0]).Want(0)

	t.Log("rsync can tell the two libraries apart")
	listing := func(deb string) string {
		return s.Exec("sh", "-c", `dpkg-deb --contents "$0" | grep 'libnccl.so.2.21.5$' | grep -v '^l'`, deb).Want(0).Stdout
	}
	if listing(stock[0]) == listing(patched[0]) {
		t.Errorf("both hold %s", listing(stock[0]))
	}
}
