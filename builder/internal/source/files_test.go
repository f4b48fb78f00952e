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

func TestALinkOutOfTheSourceIsRefused(t *testing.T) {
	s, f := project(t)
	s.Write("outside/x", "")
	kit.Check(t, os.Symlink(".", s.Path("nccl/here")))
	for target, refused := range map[string]bool{
		"init.cc": false, "../makefiles": false, "missing": false, "link": false, "../build/x": false,
		"../../outside/x": true, "../../outside": true, "../../missing": true, "../here/../outside": true, s.Path("nccl/Makefile"): true,
	} {
		kit.Check(t, os.Symlink(target, s.Path("nccl/src/link")))
		_, err := f.Get(t.Context(), Location{Kind: Folder, Address: s.Path("nccl")}, recipes.Release{})
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "src/link in the source is a link") {
			t.Errorf("a link to %s gives %v", target, err)
		}
		kit.Check(t, os.Remove(s.Path("nccl/src/link")))
	}
}

func TestAnUnusedLinkOutOfTheSourceIsLeftOut(t *testing.T) {
	s, f := project(t)
	kit.Check(t, os.Symlink(s.Write("outside/x", ""), s.Path("nccl/compile_commands.json")))
	tree := kit.Must(f.Get(t.Context(), Location{Kind: Folder, Address: s.Path("nccl")}, recipes.Release{}))(t)
	kit.Check(t, tree.CopyPatched(t.Context(), s.Env, s.Path("copy"), nil))
	if files.Exists(s.Path("copy/compile_commands.json")) || !files.Exists(s.Path("nccl/compile_commands.json")) {
		t.Error("the link should be in the user's source, and not in the build's copy")
	}
}

func TestArchivesAsPeopleMakeThem(t *testing.T) {
	kit.Program(t, "git")
	kit.Program(t, "xz")
	s, f := project(t)
	s.Write("nccl/src/generate.py", "#!/usr/bin/env python3\n")
	kit.Check(t, os.Symlink("src/init.cc", s.Path("nccl/link")))
	release := recipes.Release{Tree: kit.Must(f.Get(t.Context(), Location{Kind: Folder, Address: s.Path("nccl")}, recipes.Release{}))(t).Digest}
	// GitHub makes its zip files with git archive.
	s.Exec("sh", "-ec", `tar -cJf nccl.tar.xz nccl; cd nccl; git init -q; git add -A
		git archive --prefix=nccl-2.21.5-1/ -o ../github.zip $(git write-tree); rm -rf .git; cd ..
		touch ._nccl nccl/._src nccl/src/._init.cc nccl/.DS_Store; tar -czf mac.tgz ._nccl nccl`).Want(0)
	for _, name := range []string{"nccl.tar.xz", "github.zip", "mac.tgz"} {
		for _, want := range []recipes.Release{{}, release} {
			if tree, err := f.Get(t.Context(), Location{Kind: Tarball, Address: s.Path(name)}, want); err != nil || tree.Digest != release.Tree {
				t.Errorf("%s gives %v, %v", name, tree.Files, err)
			}
		}
	}

	t.Log("a lock whose hash counts the files of macOS still finds its source")
	locked := recipes.Release{Tree: kit.Must(files.ReadTree(s.Path("nccl"), nil))(t).Digest()}
	kit.Must(f.Get(t.Context(), Location{Kind: Tarball, Address: s.Path("mac.tgz")}, locked))(t)
}

func TestSSHHasNoTerminalToAskOn(t *testing.T) {
	kit.Program(t, "git")
	s, f := project(t)
	// This ssh reaches no host. It notes its session, which has no terminal if it is a new one.
	ssh := s.Write("ssh", "#!/bin/sh\ncut -d' ' -f6 /proc/$$/stat >"+s.Path("session")+"\necho 'Host key verification failed.' >&2\nexit 255\n")
	f.Env = f.Env.With("GIT_SSH_COMMAND=" + ssh)
	_, err := f.Get(t.Context(), Location{Kind: Git, Address: "git@127.0.0.1:nccl"}, recipes.Release{})
	if err == nil || !strings.Contains(err.Error(), "Host key") || !strings.Contains(fault.FixOf(err), "ssh-add") {
		t.Errorf("got %v", err)
	}
	ours := s.Exec("sh", "-c", "cut -d' ' -f6 /proc/$$/stat").Want(0).Stdout
	if theirs := string(kit.Must(os.ReadFile(s.Path("session")))(t)); theirs == ours {
		t.Errorf("ssh ran in our own session, %s", ours)
	}
}
