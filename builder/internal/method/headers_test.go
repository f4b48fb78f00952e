package method

import (
	"slices"
	"testing"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestOnlyANewHeaderThatCouldBeIncludedChangesEveryStep(t *testing.T) {
	s := &kit.Shell{T: t, Dir: t.TempDir()}
	s.Write("nccl/src/include/comm.h", "#include <string.h>\n#include \"generated.h\"\n")
	s.Write("system/infiniband/verbs.h", "")
	w := Workspace{materials: Materials{
		Source:      source.Tree{Dir: s.Path("nccl"), Files: kit.Must(files.ReadTree(s.Path("nccl"), nil))(t)},
		Fingerprint: Fingerprint{Headers: []string{s.Write("cuda/runtime.h", "#if __has_include(<optional.h>)\n")}, HeaderFolders: []string{s.Path("system")}},
	}}
	counts := func(added ...string) bool {
		return !slices.Equal(w.withoutHarmless(append([]string{"src/include/comm.h"}, added...)), []string{"src/include/comm.h"})
	}
	for name, want := range map[string]bool{
		"src/include/mine.h": false, "src/include/ring.h": false, "src/mine/CMakeLists.txt": false,
		"src/comm.h": true, "src/generated.h": true, "src/include/runtime.h": true, "src/include/optional.h": true, "src/include/infiniband/verbs.h": true,
	} {
		if counts(name) != want {
			t.Errorf("%s counts: %t", name, !want)
		}
	}
	if !counts("src/mine.h", "src/include/mine.h") {
		t.Error("one new header may hide another")
	}
	w.materials.Patches = []source.Patch{kit.Must(source.ParsePatch("p", []byte("--- a/a.cc\n+++ b/a.cc\n@@ -0,0 +1 @@\n+#if __has_include(\"mine.h\")\n")))(t)}
	if !counts("src/include/mine.h") {
		t.Error("a patch may test for a header")
	}
}
