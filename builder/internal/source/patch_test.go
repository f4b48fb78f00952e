package source

import (
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/recipes"
)

func TestAPatchAppliesWhereItSaysOrIsRefused(t *testing.T) {
	kit.Program(t, "git")
	const header, newFile = "--- a/src/f\n+++ b/src/f\n", "@@ -0,0 +1 @@\n+new\n"
	const hunk = "@@ -2,3 +2,3 @@\n a\n-b\n+B\n c\n"
	for name, c := range map[string]struct{ file, patch, want, refusal string }{
		"in place":           {file: "0\na\nb\nc\na\nb\nc\n", patch: header + hunk, want: "0\na\nB\nc\na\nb\nc\n"},
		"moved":              {file: "0\n0\n0\na\nb\nc\n", patch: header + hunk, want: "0\n0\n0\na\nB\nc\n"},
		"moved and repeated": {file: "0\n0\na\nb\nc\na\nb\nc\n", patch: header + hunk, refusal: "more than one place"},
		"moved together": {
			file: "0\n0\na\nb\nc\nx\ny\nz\n0\n0\nx\ny\nz\n", patch: header + hunk + "@@ -5,3 +5,2 @@\n x\n-y\n z\n",
			want: "0\n0\na\nB\nc\nx\nz\n0\n0\nx\ny\nz\n",
		},
		"twice in a series": {
			file: "0\na\nb\nc\n", patch: "diff --git a/src/f b/src/f\n" + header + hunk + "-- \n2.39\n\nSubject: more\n\n" +
				"diff --git a/src/f b/src/f\n" + header + "@@ -2,3 +2,2 @@\n a\n-B\n c\n", want: "0\na\nc\n",
		},
		"other lines":           {file: "0\nx\ny\nz\n", patch: header + hunk, refusal: "does not apply"},
		"no context":            {file: "a\nb\nc\n", patch: header + "@@ -2,0 +3 @@\n+x\n", refusal: "no lines of context"},
		"no context, repeated":  {file: "a\nb\nb\n", patch: header + "@@ -2 +2 @@\n-b\n+x\n", refusal: "no lines of context"},
		"no context, past it":   {file: "a\nb\n", patch: header + "@@ -9,0 +10 @@\n+x\n", refusal: "no lines of context"},
		"no context at the end": {file: "a\nb\n", patch: header + "@@ -2,0 +3 @@\n+x\n", want: "a\nb\nx\n"},
		"other prefixes":        {file: "0\na\nb\nc\n", patch: "--- old/src/f\n+++ new/src/f\n" + hunk, want: "0\na\nB\nc\n"},
		"no prefix":             {file: "0\na\nb\nc\n", patch: "--- src/f\n+++ src/f\n" + hunk, refusal: "src/f does not start with a/"},
		"no prefix, new file":   {patch: "--- /dev/null\n+++ src/g\n" + newFile, refusal: "src/g does not start with a/"},
		"git with no prefix": {
			patch: "diff --git src/g src/g\nnew file mode 100644\n--- /dev/null\n+++ src/g\n" + newFile, refusal: "src/g does not start with a/",
		},
		"a CRLF file": {
			file: "0\r\na\r\nb\r\nc\r\n", patch: header + "@@ -2,3 +2,3 @@\n a\r\n-b\r\n+B\r\n c\r\n", want: "0\r\na\r\nB\r\nc\r\n",
		},
		"a link out": {
			patch:   "diff --git a/src/l b/src/l\nnew file mode 120000\n--- /dev/null\n+++ b/src/l\n@@ -0,0 +1 @@\n+../../x\n\\ No newline at end of file\n",
			refusal: "outside the source",
		},
		"changed, then renamed": {
			file: "0\na\nb\nc\n", refusal: "would lose the change",
			patch: header + hunk + "diff --git a/src/f b/src/g\nsimilarity index 100%\nrename from src/f\nrename to src/g\n",
		},
		"too long": {patch: "--- /dev/null\n+++ b/src/g\n" + newFile + "+more\n", refusal: "more lines than it says"},
		"empty":    {refusal: "is not a valid patch"},
		"no patch": {patch: "int main() {}\n", refusal: "is not a valid patch"},
		"cut":      {patch: header + "@@ -2,3 +2,3 @@\n a\n", refusal: "is not a valid patch"},
	} {
		t.Run(name, func(t *testing.T) {
			s, f := project(t)
			s.Write("nccl/src/f", c.file)
			tree := kit.Must(f.Get(t.Context(), Location{Kind: Folder, Address: s.Path("nccl")}, recipes.Release{}))(t)
			before := kit.Snap(t, tree.Dir)
			patch, err := ReadPatch(s.Write("a.patch", c.patch))
			if err == nil {
				err = tree.CheckPatches(t.Context(), s.Env, s.Dir, []Patch{patch})
			}
			before.Unchanged(t)
			if c.refusal != "" {
				if fault.StatusOf(err) != fault.StatusUsage || !strings.Contains(err.Error(), c.refusal) {
					t.Errorf("want %q, got %v", c.refusal, err)
				}
				return
			}
			kit.Check(t, err)
			kit.Check(t, tree.CopyPatched(t.Context(), s.Env, s.Path("copy"), []Patch{patch}))
			if got := string(kit.Must(os.ReadFile(s.Path("copy/src/f")))(t)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAllThatGitDiffWritesApplies(t *testing.T) {
	kit.Program(t, "git")
	s, f := project(t)
	s.Write("nccl/src/with space é.h", "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n")
	s.Write("nccl/src/gone.h", "gone\r\n")
	s.Exec("sh", "-ec", `cp -r nccl changed; cd changed; git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm all
		mv src/with*.h src/moved.h; printf '7\r\n' >>src/moved.h; rm src/gone.h; chmod +x Makefile; printf '\0\1' >blob; : >empty
		printf four >>src/init.cc; ln -s src/init.cc link; git add -A; git diff --cached --binary -M >../all.patch`).Want(0)
	tree := kit.Must(f.Get(t.Context(), Location{Kind: Folder, Address: s.Path("nccl")}, recipes.Release{}))(t)
	patch := kit.Must(ReadPatch(s.Path("all.patch")))(t)
	kit.Check(t, tree.CopyPatched(t.Context(), s.Env, s.Path("copy"), []Patch{patch}))
	want := kit.Must(files.ReadTree(s.Path("changed"), notSource))(t)
	if differing := want.Differing(kit.Must(files.ReadTree(s.Path("copy"), nil))(t)); len(differing) > 0 {
		t.Errorf("%q differ", differing)
	}
}
