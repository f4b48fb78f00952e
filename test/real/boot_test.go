package real

import (
	"os"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// These tests run the line of a boot script, which nobody watches.

func TestABootScriptCompilesNothing(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	key, source, store := newKey(s, "site"), "-source="+mini(s, "new"), s.Path("mnt/shared/nccl")
	s.Run("lock", source).Want(0)
	node := s.With("NCCLBUILD_HOME=" + s.Path("node"))
	install := func(more ...string) kit.Result {
		return node.Run(append([]string{"install", "-lock=ncclbuild.lock", source, "-prefix=p"}, more...)...)
	}

	t.Log("the share is not mounted")
	install("-store="+store, key.trust).Want(1, store)
	install("-store="+store).Want(1, store)
	if files.Exists(s.Path("mnt")) {
		t.Fatal("it made a store under the mount point")
	}

	t.Log("the store lacks the artifact")
	kit.Check(t, os.MkdirAll(store, 0o755))
	empty := kit.Snap(t, store)
	install("-store="+store, key.trust).Want(1, "-rebuild")
	install("-nobuild").Want(1)
	refused := makeRuns(node)
	install("-store="+store, key.trust, "-rebuild").Want(0, "building NCCL")
	if refused != 0 || makeRuns(node) != 1 {
		t.Errorf("make ran %d times without -rebuild, and %d in all", refused, makeRuns(node))
	}
	empty.Unchanged(t) // every other node would refuse an unsigned entry
}

func TestABootScriptNeedsNoHomeAndThenNoStore(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		kit.Missing(t, "root, to run as another user")
	}
	s := k80Shell(t)
	s.Dir = kit.Must(os.MkdirTemp(kit.Shared, "boot"))(t) // which the other user can reach
	kit.Check(t, os.Chmod(s.Dir, 0o777))
	options := published(s, s.Path("store"))
	install := func(prefix string, variables ...string) kit.Result {
		line := append([]string{"--reuid=4242", "--regid=4242", "--clear-groups", "env", "-i"}, variables...)
		return s.Exec("setpriv", append(append(line, kit.Binary(t), "install", "-prefix="+prefix), options...)...)
	}
	install("first").Want(0, "from the store")
	install("second", "HOME=/usr").Want(0, "from the store")

	kit.Check(t, os.RemoveAll(s.Path("store")))
	install("first").Want(0, "already installed")
	s.Write("first/include/nccl.h", "changed")
	install("first").Want(1, s.Path("store"))
}

func TestBuildFailsUnlessANodeCouldInstall(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	options := published(s, s.Path("store"))
	kit.Check(t, os.Truncate(files.Glob(s.Dir, "store/artifact-*/*.zst")[0], 100))
	s.Run(append([]string{"build"}, options...)...).Want(1, "do not match their recorded hash")
}

func TestCleanSparesWhatNodesUse(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	options := published(s, s.Path("store"))
	clean := func(age string) kit.Result { return s.Run("clean", options[1], "-age="+age, "-dryrun", "-json") }
	s.Exec("find", "store", "-exec", "touch", "-d", "100 days ago", "{}", "+").Want(0)
	clean("90d").Want(0).Field("removed", 1)
	clean("6M").Want(2, "minutes", "months")
	clean("6months").Want(0).Field("removed", 0)
	bareNode(t).Run(append([]string{"install", "-prefix=p"}, options...)...).Want(0)
	clean("90d").Want(0).Field("removed", 0)
}
