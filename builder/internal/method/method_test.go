package method

import (
	"strings"
	"testing"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

func TestMakesArgumentsInMethod1(t *testing.T) {
	w := &Workspace{root: "/w", tools: shim.Tools{Home: "/w/tools/home", Include: "/w/tools/include", Lib: "/w/tools/lib"}}
	w.settings = spec.Settings{Targets: gencode.ForGPUs(37)[:1], Only: "sendrecv", Toolchain: spec.Toolchain{CUDA: dotted.Find("11.8.89"), SharedRuntime: true}}
	const want = "BUILDDIR=/w/build CUDA_HOME=/w/tools/home CUDA_INC=/w/tools/include CUDA_LIB=/w/tools/lib NVCC=/w/bin/nvcc CXX=/w/bin/c++ " +
		"NVCC_GENCODE=-gencode=arch=compute_37,code=sm_37 ONLY_FUNCS=sendrecv CUDA_VERSION=11.8 CUDA_MAJOR=11 CUDA_MINOR=8 CUDARTLIB=cudart"
	if got := strings.Join(w.makeVariables(), " "); got != want {
		t.Errorf("make gets %s", got)
	}
}

func TestTheStandardOfMethod1(t *testing.T) {
	for _, c := range []struct{ nccl, cuda, gcc, want string }{
		{"2.21.5", "12.8", "14.2", "c++14"}, {"2.27.5", "12.8", "14.2", "c++14"}, {"2.26.2", "13.0", "15.1", "c++14"},
		{"2.21.5", "12.8", "13.4", ""}, {"2.27.6", "12.8", "14.2", ""}, {"2.27.3", "13.0", "14.2", ""}, {"", "12.8", "14.2", ""},
	} {
		compiler := toolchain.Compiler{Family: toolchain.GCC, Version: dotted.Find(c.gcc)}
		if got := Standard(dotted.Find(c.nccl), dotted.Find(c.cuda), compiler); got != c.want {
			t.Errorf("%+v: %q", c, got)
		}
	}
}

func TestAManifestOwesNothingToTheCatalog(t *testing.T) {
	released := (recipes.Catalog{}).Default(recipes.Version{})
	pinnedLater := recipes.Release{Tag: "v2.40.1-1", Version: dotted.Find("2.40.1"), Tree: files.HashWords("later")}
	for release, want := range map[recipes.Release]string{released: "v2.29.7-1", pinnedLater: "2.40.1"} {
		w := &Workspace{root: t.TempDir(), settings: spec.Settings{Source: release.Tree}}
		w.materials.Source = source.Tree{Digest: release.Tree, Version: release.Version, Release: release}
		if m := w.manifest("libnccl.so.2"); m.Tag != want || m.Pinned != (release == released) {
			t.Errorf("%s has the manifest %+v", release.Tag, m)
		}
	}
	const list = "3accc1f13e7917f3a9df913eb69e1e6a22eab5d1ec97ad07e70727d46cf2fd6c"
	if got := files.HashBytes([]byte(namedInManifests)); got != list {
		t.Errorf("releases.tsv was changed, and now has the hash %s", got)
	}
}

func TestANewBuildGetsTheOldestMethodThatWillDo(t *testing.T) {
	options := []spec.MakeOption{{Name: "TRACE", Value: "1"}}
	for want, s := range map[int]spec.Settings{1: {}, 3: {Make: options}, 4: {Fast: true}, 5: {PoolFallback: true}, 6: {}} {
		if got := For(s, want == 6); got != want || all[got-1].number != got {
			t.Errorf("%+v gets method %d", s, got)
		}
	}
}

func TestOtherFilesThanTheSpecsAreRefused(t *testing.T) {
	s := spec.New(spec.Settings{Method: 1, Source: files.HashWords("planned")})
	_, err := Prepare(t.Context(), s, Materials{Source: source.Tree{Digest: files.HashWords("other")}}, Site{Root: t.TempDir()})
	if err == nil || !strings.Contains(err.Error(), "+ source") {
		t.Errorf("got %v", err)
	}
}
