package source

import (
	"io"
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
)

// project writes a small source in the folder nccl, and returns a fetcher with an empty cache.
func project(t *testing.T) (*kit.Shell, Fetcher) {
	s := &kit.Shell{T: t, Dir: files.Real(t.TempDir()), Env: run.Env{"PATH=" + kit.SystemPath}}
	s.Write("nccl/Makefile", "all:\n")
	s.Write("nccl/makefiles/version.mk", "NCCL_MAJOR := 2\nNCCL_MINOR := 21\nNCCL_PATCH := 5\n")
	s.Write("nccl/src/init.cc", "one\ntwo\nthree\n")
	lease := &cache.Lease{Dir: cache.Dir(s.Path("cache"))}
	t.Cleanup(lease.Close)
	return s, Fetcher{Lease: lease, Env: s.Env, Notes: io.Discard}
}

func TestParseOrigin(t *testing.T) {
	s, _ := project(t)
	s.Write("bare/HEAD", "")
	s.Write("bare/objects/x", "")
	for value, want := range map[string]Kind{
		"": Upstream, "Debian": Debian, "https://host/nccl.git": Git, "git@host:nccl": Git, s.Path("bare"): Git,
		s.Path("nccl"): Folder, s.Path("nccl/Makefile"): Tarball,
	} {
		if got, err := ParseLocation(value); err != nil || got.Kind != want {
			t.Errorf("%q: %+v, %v", value, got, err)
		}
	}
	for _, value := range []string{"--upload-pack=x", "ext::sh -c x", "ssh://-oProxyCommand=x", "/dev/null", s.Path("missing")} {
		if got, err := ParseLocation(value); err == nil {
			t.Errorf("%q is taken as %+v", value, got)
		}
	}
}

func TestEveryOriginGivesTheSameTree(t *testing.T) {
	s, f := project(t)
	folder := kit.Must(f.Get(t.Context(), Location{Kind: Folder, Address: s.Path("nccl")}, recipes.Release{}))(t)
	kit.Program(t, "git")
	s.Exec("sh", "-ec", `tar -czf nccl.tgz nccl; cd nccl; git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm all`).Want(0)
	s.Write("nccl/build/init.o", "what a plain make left")
	for _, from := range []Location{{Kind: Folder, Address: s.Path("nccl")}, {Kind: Tarball, Address: s.Path("nccl.tgz")}, {Kind: Git, Address: "file://" + s.Path("nccl")}} {
		tree, err := f.Get(t.Context(), from, recipes.Release{})
		if err != nil || tree.Digest != folder.Digest || tree.Version.String() != "2.21.5" || tree.Release.Pinned() {
			t.Errorf("%s: %+v, %v", from, tree, err)
		}
	}
}

func TestASourceThatIsNotTheOneAskedFor(t *testing.T) {
	s, f := project(t)
	f.Offline = true
	folder := Location{Kind: Folder, Address: s.Path("nccl")}
	for _, c := range []struct {
		from Location
		want recipes.Release
		says string
	}{
		{folder, (recipes.Catalog{}).Default(dotted.Find("11.8")), "not v2.21.5-1"},
		{folder, recipes.Release{Tag: "v2.99.1-1", Version: dotted.Find("2.99.1")}, "holds NCCL 2.21.5"},
		{folder, recipes.Release{Commit: strings.Repeat("a", 40)}, "cannot be checked against the commit"},
		{Location{Kind: Folder, Address: s.Path("nccl/src")}, recipes.Release{}, "no Makefile"},
		{Location{Kind: Tarball, Address: s.Path("nccl/Makefile")}, recipes.Release{}, "cannot unpack"},
		{Location{Kind: Upstream}, (recipes.Catalog{}).Default(recipes.Version{}), "cannot be downloaded with -offline"},
		{Location{Kind: Upstream}, recipes.Release{Tree: files.HashWords("a fork")}, "is not an NCCL release"},
	} {
		if _, err := f.Get(t.Context(), c.from, c.want); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("want %q, got %v", c.says, err)
		}
	}
}

func TestADamagedCachedSourceIsDropped(t *testing.T) {
	s, f := project(t)
	s.Exec("tar", "-cf", "nccl.tar", "nccl").Want(0)
	tree := kit.Must(f.Get(t.Context(), Location{Kind: Tarball, Address: s.Path("nccl.tar")}, recipes.Release{}))(t)
	for _, want := range []bool{true, false} {
		if _, found, err := f.Known(t.Context(), Location{Kind: Upstream}, recipes.Release{Tree: tree.Digest}); found != want || err != nil {
			t.Fatalf("found is %v, want %v: %v", found, want, err)
		}
		_ = os.WriteFile(tree.Dir+"/Makefile", []byte("damaged"), 0o644)
	}
}

func TestAPatchHoweverItWasSaved(t *testing.T) {
	const clean = "--- a/src/init.cc\n+++ b/src/init.cc\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
	kit.Program(t, "git")
	for _, saved := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSuffix(clean, "\n")} {
		s, _ := project(t)
		patch := kit.Must(ReadPatch(s.Write("a.patch", saved)))(t)
		kit.Check(t, patch.Apply(t.Context(), s.Env, s.Path("nccl")))
		got := string(kit.Must(os.ReadFile(s.Path("nccl/src/init.cc")))(t))
		if got != "one\n2\nthree\n" || patch.Digest() != files.HashBytes([]byte(clean)) {
			t.Errorf("%q gives %q", saved, got)
		}
	}
}

func TestACloneServesItsTagsBranchesAndCommits(t *testing.T) {
	s, f := project(t)
	kit.Program(t, "git")
	folder := Location{Kind: Folder, Address: s.Path("nccl")}
	state := func() files.Digest { return kit.Must(f.Get(t.Context(), folder, recipes.Release{}))(t).Digest }
	commit := func(script string) files.Digest {
		s.Exec("sh", "-ec", "cd nccl; "+script+"; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm change").Want(0)
		return state()
	}
	tagged := commit("git init -q")
	onBranch := commit("git tag v2.21.5-1; git checkout -qb Fix/hang; echo fix > src/fix.cc")
	short := strings.TrimSpace(s.Exec("git", "-C", "nccl", "rev-parse", "--short", "HEAD").Want(0).Stdout)
	commit("git checkout -qb later; echo later > src/fix.cc")
	s.Exec("git", "clone", "-q", "nccl", "second").Want(0)
	s.Write("nccl/src/fix.cc", "not committed")
	before := kit.Snap(t, s.Path("nccl"))

	release := recipes.Release{Tag: "v2.21.5-1", Tree: tagged}
	if got := kit.Must(f.Get(t.Context(), folder, release))(t); got.Digest != tagged {
		t.Errorf("the pinned tag gives %+v", got)
	}
	// The second clone knows the branch only as its origin's.
	for _, from := range []Location{folder, {Kind: Git, Address: "file://" + s.Path("nccl")}, {Kind: Folder, Address: s.Path("second")}} {
		for ref, want := range map[string]files.Digest{"v2.21.5-1": tagged, "Fix/hang": onBranch, "tags/v2.21.5-1": tagged, short: onBranch, strings.ToUpper(short): onBranch} {
			if got, err := f.Get(t.Context(), kit.Must(from.At(ref))(t), recipes.Release{}); err != nil || got.Digest != want {
				t.Errorf("%s of %s: %v", ref, from, err)
			}
		}
		if _, err := f.Get(t.Context(), kit.Must(from.At("absent"))(t), recipes.Release{}); err == nil || !strings.Contains(err.Error(), "has no absent") {
			t.Errorf("%s: %v", from, err)
		}
	}
	before.Unchanged(t)
	for _, ref := range []string{"--upload-pack=x", "+a:b", "a:b", "HEAD~1", "a..b", "@{-1}", "a b", "*"} {
		if _, err := folder.At(ref); err == nil {
			t.Errorf("%q is taken for a ref", ref)
		}
	}
}
