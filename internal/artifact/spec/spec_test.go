package spec_test

import (
	"testing"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/toolchain"
)

func TestTheTextOfMethod1(t *testing.T) {
	got := spec.New(spec.Settings{
		Method: 1, Platform: "linux/amd64", Source: "tree", Patches: []files.Digest{"second", "first"},
		Targets: gencode.ForGPUs(70), Only: "sendrecv", Fast: true,
		Toolchain: spec.Toolchain{
			CUDA: dotted.Find("12.6.85"), Compiler: "gcc 13.4.0", StaticRuntime: true, Parts: []toolchain.Part{{Name: "nvcc", SHA256: "hash"}},
		},
	}).Text()
	const want = `method 1
platform linux/amd64
source tree
patch second
patch first
gencode -gencode=arch=compute_70,code=sm_70
gencode -gencode=arch=compute_70,code=compute_70
only sendrecv
fast on
symbols off
cuda 12.6.85
cxx gcc 13.4.0
static-cudart on
static-stdlib off
nvcc hash
`
	if got != want {
		t.Errorf("the key's text is now:\n%s", got)
	}
}

func TestTheSettingsOfAReleasedLockGiveItsKey(t *testing.T) {
	locks := files.Glob("../../../test/real/testdata/method-1", "*.lock")
	if len(locks) == 0 {
		t.Fatal("there is no lock to read")
	}
	for _, path := range locks {
		locked := kit.Must(lockfile.Read(path))(t).Spec
		if again := spec.New(locked.Settings()); again.Key() != locked.Key() {
			t.Errorf("%s: %q", path, locked.Lines().Diff(again.Lines()))
		}
	}
}

func TestASpecCannotBeChanged(t *testing.T) {
	lines := spec.New(spec.Settings{Method: 1, Targets: gencode.ForGPUs(70)}).Lines()
	s := spec.Decode(lines)
	before := s.Key()
	lines[0], s.Lines()[1], s.Settings().Targets[0] = "x", "y", gencode.Code{}
	if s.Key() != before {
		t.Errorf("it is now:\n%s", s.Text())
	}
}
