package spec_test

import (
	"testing"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestTheTextOfMethod1(t *testing.T) {
	got := spec.New(spec.Settings{
		Method: 1, Platform: "linux/amd64", Source: "tree", Patches: []files.Digest{"second", "first"},
		Targets: append(gencode.ForGPUs(70), gencode.PTX(gencode.Arch{Capability: 70})), Only: "sendrecv", Fast: true,
		Toolchain: spec.Toolchain{
			CUDA: dotted.Find("12.6.85"), Compiler: "gcc 13.4.0", Parts: []spec.Part{{Name: "nvcc", SHA256: "hash"}},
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
			t.Errorf("%s: %q", path, locked.Diff(again))
		}
	}
}

func TestASpecCannotBeChanged(t *testing.T) {
	lines := spec.New(spec.Settings{Method: 1, Source: files.HashWords("tree"), Targets: gencode.ForGPUs(70)}).Lines()
	s := kit.Must(spec.Read(lines))(t)
	before := s.Key()
	lines[0], s.Lines()[1], s.Settings().Targets[0] = "x", "y", gencode.Code{}
	if s.Key() != before || s.Settings().Targets[0] != gencode.ForGPUs(70)[0] {
		t.Errorf("it is now:\n%s", s.Text())
	}
}

func TestAMalformedValueIsRefused(t *testing.T) {
	for _, line := range []string{"method one", "source tree", "patch 1", "fast maybe", "static-cudart", "cuda twelve", "gencode -gencode=nonsense"} {
		if _, err := spec.Read([]string{line}); err == nil {
			t.Errorf("%q was read", line)
		}
	}
}

// A library from elsewhere may be for a GPU that this version has never heard of, and a lock may be of a later method.
func TestWhatALaterVersionKnowsIsKept(t *testing.T) {
	imported := spec.New(spec.Settings{Imported: files.HashWords("library"), Targets: gencode.List{gencode.Machine(gencode.Arch{Capability: 130})}})
	lines := append(imported.Lines(), "colour blue")
	if s, err := spec.Read(lines); err != nil || s.Text() != spec.TextOf(lines) || s.Settings().Targets.Names() != "sm_130" {
		t.Errorf("%+v, %v", s, err)
	}
}
