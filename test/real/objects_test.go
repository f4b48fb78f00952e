package real

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/repository/store"
)

// addsAHeader changes one host file of the miniature project.
const addsAHeader = `--- /dev/null
+++ b/src/include/my_change.h
@@ -0,0 +1 @@
+int patched = 1;
--- a/src/enhcompat.cc
+++ b/src/enhcompat.cc
@@ -2 +2,2 @@
 extern "C" __attribute__((weak, visibility("hidden"))) int cudaGetLastError() { return 34; }
+#include "my_change.h"
`

// team has a signed stock build of the miniature project in a store, and the patched build that each machine must come to.
type team struct {
	*kit.Shell
	key           keyPair
	source, patch string
	stock, cold   builder.Result
}

func newTeam(t *testing.T) team {
	s := shell(t).GPUs(kit.K80)
	debianCUDA(t)
	m := team{Shell: s, key: newKey(s, "ours"), source: "-source=" + mini(s, "new"), patch: "-patch=" + s.Write("my.patch", addsAHeader)}
	m.stock, m.cold = build(s, m.source, "-store=store", m.key.sign), build(m.newMachine(), m.source, m.patch)
	return m
}

// newMachine returns a shell with an empty cache.
func (m team) newMachine() *kit.Shell {
	return m.With("NCCLBUILD_HOME=" + kit.Must(os.MkdirTemp(m.Dir, "cache"))(m.T))
}

// copyStore returns a copy of the store, and the file in it that has the stock build's objects.
func (m team) copyStore() (option, blob string) {
	dir := kit.Must(os.MkdirTemp(m.Dir, "store"))(m.T)
	kit.Check(m.T, os.CopyFS(dir, os.DirFS(m.Path("store"))))
	return "-store=" + dir, files.Glob(dir, "objects-*/*.zst")[0]
}

// repack changes the object of init.cc in a packed entry, and gives the entry the name of its new hash.
func (m team) repack(blob string, change func(object string)) {
	dir := kit.Must(os.MkdirTemp(m.Dir, "objects"))(m.T)
	kit.Check(m.T, archive.UnpackFile(blob, dir, store.Limits))
	objects := files.Glob(dir, "*/*/0")
	change(objects[slices.IndexFunc(objects, func(path string) bool { return bannerIn(m.T, path) >= 0 })])
	scratch := kit.Must(store.Open(dir + "-packed"))(m.T)
	kit.Must(scratch.Put(m.T.Context(), "entry", dir, m.Dir))(m.T)
	packed := files.Glob(dir+"-packed", "entry/*")[0]
	kit.Check(m.T, os.Remove(blob))
	kit.Check(m.T, os.Rename(packed, filepath.Join(filepath.Dir(blob), filepath.Base(packed))))
}

func bannerIn(t testing.TB, path string) int {
	return bytes.Index(kit.Must(os.ReadFile(path))(t), []byte("NCCL version"))
}

// forge changes an object, and makes every hash that is recorded of it agree.
func forge(t *testing.T, object string) {
	dir, before := filepath.Dir(object), kit.Must(files.Hash(object))(t)
	flipByte(t, object, bannerIn(t, object)+len("NCCL version 2.21.5+cuda11."))
	type entry struct {
		Inputs  []struct{ Path, SHA256 string }
		Outputs []files.Digest
		Flaw    string
	}
	e := kit.Must(files.ReadJSON[entry](dir + "/entry.json"))(t)
	e.Outputs[slices.Index(e.Outputs, before)] = kit.Must(files.Hash(object))(t)
	kit.Check(t, files.WriteJSON(dir+"/entry.json", e))
	kit.Check(t, os.Rename(dir, filepath.Join(filepath.Dir(dir), string(files.HashWords(fmt.Sprint(e))))))
}

func TestAStoreSuppliesTheObjectsOfARelatedBuild(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	colleague := m.newMachine()
	patched := build(colleague, m.source, m.patch, "-store=store", m.key.trust, "-rebuild")
	if sameFiles(t, m.cold, patched); patched.Stats.Compiled != 2 || patched.Stats.FromStore != m.cold.Stats.Compiled-2 {
		t.Errorf("want only the patched file and the device link compiled: %+v", patched.Stats)
	}
	if !build(colleague, m.source, m.patch, m.key.trust).Cached {
		t.Error("a library of signed objects is not believed afterwards")
	}

	t.Log("in a registry that has only a patched build, that serves an edited clone")
	address := startRegistry(m.Shell)
	login, registry := dockerLogin(m.Shell, address, "hunter2"), "-store=oci://"+address+"/nccl"
	build(m.With(login), m.source, m.patch, registry, m.key.sign)
	clone := mini(m.Shell, "new")
	m.Exec("sh", "-c", `echo 'int edited;' >> "$0"/src/enhcompat.cc`, clone).Want(0)
	if edited := build(m.newMachine().With(login), "-source="+clone, registry, m.key.sign); edited.Stats.Compiled != 2 {
		t.Errorf("want only the edited file and the device link compiled: %+v", edited.Stats)
	}

	t.Log("list and clean know them")
	others := kit.JSON[repository.Listing](m.Run("list", "-store=store", "-json").Want(0)).Others
	if len(others) != 1 || others[0].Name.Kind() != store.Objects || others[0].Name.Key() != m.stock.Key || others[0].Size == 0 {
		t.Errorf("beside the artifact, the store has %+v", others)
	}
	m.Run("clean", "-store=store", "-size=0").Want(0)
	if left := files.Glob(m.Path("store"), "*"); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

func TestCIABadObjectFromAStoreNeverReachesALibrary(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	all, trusting := m.cold.Stats.Compiled-2, []string{m.key.trust, "-rebuild"}
	forged := func(blob string) { m.repack(blob, func(object string) { forge(t, object) }) }
	m.With("NCCLBUILD_HOME="+filepath.Dir(filepath.Dir(m.cold.Dir))).Run("lock", m.source, m.patch).Want(0)
	for name, c := range map[string]struct {
		spoil   func(blob string)
		options []string
		used    int
	}{
		"a changed entry":    {spoil: func(blob string) { flipByte(t, blob, 1000) }},
		"a truncated entry":  {spoil: func(blob string) { kit.Check(t, os.Truncate(blob, 1000)) }},
		"a changed object":   {func(blob string) { m.repack(blob, func(object string) { flipByte(t, object, bannerIn(t, object)) }) }, nil, all - 1},
		"a truncated object": {func(blob string) { m.repack(blob, func(object string) { kit.Check(t, os.Truncate(object, 1000)) }) }, nil, all - 1},
		"an unsigned entry":  {func(blob string) { kit.Check(t, os.Remove(blob+".minisig")) }, trusting, 0},
		"a forged object":    {forged, trusting, 0},
		"one under a lock":   {forged, []string{"-lock=ncclbuild.lock"}, 0},
	} {
		option, blob := m.copyStore()
		c.spoil(blob)
		built := build(m.newMachine(), append([]string{m.source, m.patch, option}, c.options...)...)
		if sameFiles(t, m.cold, built); built.Stats.FromStore != c.used {
			t.Errorf("%s: %d objects came from the store, want %d", name, built.Stats.FromStore, c.used)
		}
	}

	t.Log("with no key and no lock a store is believed, but verify, and a later command with a key, do not build on that")
	option, blob := m.copyStore()
	forged(blob)
	careless := m.newMachine()
	if build(careless, m.source, m.patch, option).SHA256 == m.cold.SHA256 {
		t.Fatal("the forged object changes nothing, so this test shows nothing")
	}
	careless.Run("verify", m.source, m.patch, option).Want(1, "section .rodata")
	sameFiles(t, m.cold, build(careless, m.source, m.patch, "-store=signed", m.key.sign))
}

// A lock records the bytes of a cold build. So here the store has a patched NCCL, and the empty cache builds the stock one.
func TestCIRealNCCLFromAStoresObjectsHasTheBytesOfAColdBuild(t *testing.T) {
	s, source := sharing(shell(t)), cuda(t, "12.6").source
	stock := buildReleasedLock(t, s, m40Lock, "-source="+source)
	head := strings.SplitAfter(string(kit.Must(os.ReadFile(source+"/src/misc/utils.cc"))(t)), "\n")[0]
	patch := s.Write("my.patch", "--- a/src/misc/utils.cc\n+++ b/src/misc/utils.cc\n@@ -1 +1,2 @@\n+int patched = 1;\n "+head)
	only := kit.Must(stock.Artifact())(t).Spec.Settings().Only
	shared := []string{"-source=" + source, "-store=store", "-partial"}
	build(s, append(shared, "-arch=5.2+PTX", "-tag=2.29.7", "-cuda="+lockedToolkit(t), "-only="+only, "-patch="+patch)...)
	if rebuilt := buildReleasedLock(t, s.With("NCCLBUILD_HOME="+s.Path("empty")), m40Lock, shared...); rebuilt.Stats.Compiled != 2 {
		t.Errorf("want only the file that differs and the device link compiled: %+v", rebuilt.Stats)
	}
}
