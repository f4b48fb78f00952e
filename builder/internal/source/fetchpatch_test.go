package source

import (
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/recipes"
)

// forge is a git server on loopback that stands for upstream.
type forge struct {
	*kit.Shell
	Fetcher
	server  *httptest.Server
	commits map[string]string
}

// history has a branch with a fix, and pull requests that are open (1), closed (2), merged (3) and fast-forwarded (4).
const history = `cd nccl; git init -q -b master; git config user.name t; git config user.email t@example.com
add() { echo $1 > $1.txt; git add -A; git commit -qm $1; git tag made-$1; }
add first
git checkout -qb v2.30u1; sed -i s/two/fixed/ src/init.cc; git commit -qam fix; git tag made-fix
for n in 1 2 3; do git checkout -q --detach made-first; add early$n; add late$n; git update-ref refs/pull/$n/head HEAD; done
git checkout -q master; add other; git update-ref refs/pull/4/head HEAD
git merge -q --no-edit refs/pull/3/head
git checkout -q --detach; git merge -q --no-edit refs/pull/1/head; git update-ref refs/pull/1/merge HEAD; git checkout -q master`

func newForge(t *testing.T) forge {
	s, f := project(t)
	git := kit.Program(t, "git")
	s.Exec("sh", "-ec", history).Want(0)
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + s.Dir, "GIT_HTTP_EXPORT_ALL=1"}})
	t.Cleanup(server.Close)
	f.Env = f.Env.With("NCCLBUILD_UPSTREAM="+server.URL+"/nccl", "HOME="+s.Dir)
	commits := map[string]string{}
	for _, name := range []string{"first", "fix", "late2"} {
		commits[name] = strings.TrimSpace(s.Exec("git", "-C", "nccl", "rev-parse", "made-"+name).Want(0).Stdout)
	}
	return forge{s, f, server, commits}
}

func changedBy(p Patch) (names []string) {
	for _, c := range p.changes {
		names = append(names, c.name())
	}
	return names
}

func wantFault(t *testing.T, what string, err error, status fault.Status, says string) {
	t.Helper()
	if err == nil || fault.StatusOf(err) != status || !strings.Contains(err.Error(), says) || fault.FixOf(err) == "" {
		t.Errorf("%s: want status %d and %q, got status %d and %v", what, status, says, fault.StatusOf(err), err)
	}
}

func TestACommitIsOnePatchHoweverItIsNamed(t *testing.T) {
	f := newForge(t)
	fix := f.commits["fix"]
	var first files.Digest
	for _, value := range []string{
		fix, strings.ToUpper(fix[:8]), ` "` + fix + `" `, f.server.URL + "/nccl/commit/" + fix, f.server.URL + "/nccl/-/commit/" + fix, "https://github.com/nvidia/nccl/pull/9/commits/" + fix + "#diff",
	} {
		kit.Check(t, files.Discard(f.Path("cache/memos")))
		p := kit.Must(f.Patch(t.Context(), value))(t)
		if first == "" {
			first = p.Digest()
			f.Write(".gitconfig", "[diff]\n\tnoprefix = true\n\tcontext = 0\n\talgorithm = patience\n[core]\n\tabbrev = 20\n[color]\n\tui = always\n")
		}
		if p.Digest() != first || p.Path != fix || !slices.Equal(Commits([]Patch{p}), []string{fix}) || !strings.Contains(string(p.Text()), "-two\n+fixed\n") {
			t.Errorf("%s gives %s:\n%s", value, p.Path, p.Text())
		}
	}
	if p, err := f.Patch(t.Context(), f.commits["late2"]); err != nil || !slices.Equal(changedBy(p), []string{"late2.txt"}) {
		t.Errorf("a commit of a pull request changes %v: %v", changedBy(p), err)
	}
	for value, says := range map[string]string{strings.Repeat("a", 40): "no commit of", "abcdef12": "no commit of", f.commits["first"]: "is no patch", "--output=x": "cannot read"} {
		_, err := f.Patch(t.Context(), value)
		wantFault(t, value, err, fault.StatusUsage, says)
	}

	f.server.Close()
	if p, err := f.Patch(t.Context(), fix); err != nil || p.Digest() != first {
		t.Errorf("a commit is fetched again: %v", err)
	}
	_, err := f.Patch(t.Context(), strings.Repeat("b", 40))
	wantFault(t, "with no server", err, fault.StatusUnable, "cannot reach")
}

func TestAPullRequestOfUpstreamComesFromItsMirror(t *testing.T) {
	f := newForge(t)
	const page = "https://github.com/NVIDIA/nccl/pull/"
	for _, number := range []string{"1", "2", "3"} {
		p, err := f.Patch(t.Context(), page+number+"/files")
		if want := []string{"early" + number + ".txt", "late" + number + ".txt"}; err != nil || !slices.Equal(changedBy(p), want) {
			t.Errorf("pull request %s changes %v: %v", number, changedBy(p), err)
		}
	}
	_, err := f.Patch(t.Context(), page+"4")
	wantFault(t, "fast-forwarded", err, fault.StatusUnable, "where the pull request 4 starts")
	_, err = f.Patch(t.Context(), page+"5")
	wantFault(t, "absent", err, fault.StatusUsage, "no pull request 5")
}

func TestABranchIsTakenForItsCommit(t *testing.T) {
	f := newForge(t)
	for _, name := range []string{"v2.30u1", "V2.30U1", "heads/v2.30u1"} {
		if commit, err := f.Branch(t.Context(), name); err != nil || commit != f.commits["fix"] {
			t.Errorf("%s is at %q: %v", name, commit, err)
		}
	}
	tree := kit.Must(f.Get(t.Context(), Location{Kind: Upstream}, recipes.Release{Commit: f.commits["fix"]}))(t)
	f.Exec("grep", "fixed", tree.Dir+"/src/init.cc").Want(0)
	for _, name := range []string{"u1", "made-fix", "*", "--upload-pack=x"} {
		_, err := f.Branch(t.Context(), name)
		wantFault(t, name, err, fault.StatusUsage, "is not a release of NCCL")
	}
	f.server.Close()
	_, err := f.Branch(t.Context(), "v2.30u1")
	wantFault(t, "a branch that may have moved", err, fault.StatusUnable, "cannot ask")
	f.Offline = true
	if commit, err := f.Branch(t.Context(), "v2.30u1"); err != nil || commit != f.commits["fix"] {
		t.Errorf("with -offline it is at %q: %v", commit, err)
	}
}

func TestAPatchFromAWebServer(t *testing.T) {
	s, f := project(t)
	var notes strings.Builder
	f.Notes = &notes
	const diff = "--- a/src/init.cc\n+++ b/src/init.cc\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
	served := s.Write("web/fix.patch", strings.ReplaceAll(diff, "\n", "\r\n"))
	s.Write("web/fork/nccl/pull/7.diff", diff)
	s.Write("web/page.html", "<html><pre>\n"+diff)
	s.Write("web/huge", diff+strings.Repeat("\n", maxPatch))
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(s.Path("web"))))
	mux.Handle("/moved", http.RedirectHandler("/fix.patch", http.StatusFound))
	mux.Handle("/downgraded", http.RedirectHandler("http://patches.invalid/fix.patch", http.StatusFound))
	mux.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		_, _ = io.WriteString(w, diff)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	at := strings.Replace(server.URL, "//", "//me:hunter2@", 1)
	pinned := at + "/fix.patch#sha256=" + string(kit.Must(files.Hash(served))(t))
	for value, name := range map[string]string{
		at + "/fix.patch?token=hunter2": "fix.patch", pinned: "fix.patch", at + "/moved": "moved", at + "/fork/nccl/pull/7/files#top": "pull-7.diff", "file://" + served: served,
	} {
		if p, err := f.Patch(t.Context(), value); err != nil || p.Path != name || string(p.Text()) != diff {
			t.Errorf("%s gives %s, %v:\n%s", value, p.Path, err, p.Text())
		}
	}
	for _, c := range []struct {
		value  string
		status fault.Status
		says   string
	}{
		{at + "/missing", fault.StatusUsage, "404"}, {at + "/page.html", fault.StatusUsage, "web page"}, {at + "/huge", fault.StatusUsage, "limit"},
		{at + "/cut", fault.StatusUnable, "cannot fetch"}, {at + "/downgraded", fault.StatusUsage, "plain HTTP"},
		{"http://patches.invalid/fix.patch", fault.StatusUsage, "plain HTTP"}, {"ftp://patches.invalid/fix.patch", fault.StatusUsage, "https://"},
		{at + "/fix.patch#sha256=12", fault.StatusUsage, "not a SHA-256"}, {at + "/fix.patch#sha256=" + strings.Repeat("0", 64), fault.StatusFailed, "has SHA-256"},
	} {
		_, err := f.Patch(t.Context(), c.value)
		if wantFault(t, c.value, err, c.status, c.says); err != nil {
			notes.WriteString(err.Error())
		}
	}

	changed := strings.Replace(diff, "+2", "+II", 1)
	s.Write(served, changed)
	if p, err := f.Patch(t.Context(), at+"/moved"); err != nil || string(p.Text()) != changed || !strings.Contains(notes.String(), "has changed") {
		t.Errorf("a patch that has changed gives %v:\n%s%s", err, p.Text(), &notes)
	}
	server.Close()
	if p, err := f.Patch(t.Context(), pinned); err != nil || string(p.Text()) != diff {
		t.Errorf("a pinned patch is fetched again: %v", err)
	}
	_, err := f.Patch(t.Context(), at+"/moved")
	wantFault(t, "with no server", err, fault.StatusUnable, "cannot fetch")
	f.Offline = true
	if p, err := f.Patch(t.Context(), at+"/moved"); err != nil || string(p.Text()) != changed {
		t.Errorf("with -offline: %v", err)
	}
	if strings.Contains(notes.String()+err.Error(), "hunter2") {
		t.Errorf("a password is shown:\n%s%v", &notes, err)
	}
}
