package release

import (
	"os"
	"strings"
	"testing"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/recipes"
)

func TestMain(m *testing.M) { kit.Main(m) }

func TestTheRowsOfANewReleaseOfTheMiniature(t *testing.T) {
	s := kit.NewShell(t)
	kit.Program(t, "make")
	for _, layer := range []string{"common", "new"} {
		kit.Check(t, os.CopyFS(s.Path("clone"), os.DirFS("../../../test/real/testdata/mini/"+layer)))
	}
	s.Write("clone/makefiles/version.mk", "NCCL_MAJOR := 2\nNCCL_MINOR := 99\nNCCL_PATCH := 1\n")
	s.Write("clone/src/device_api.cc", "NCCL_API(ncclResult_t, ncclTeamCft, int team);\n")
	commit := s.Exec("sh", "-ec", `cd clone; echo 'ncclResult_t  ncclBrandNew(int n);' >> src/nccl.h.in
sed -i 's/-std=c++11/-std=$(if $(filter 13,$(CUDA_MAJOR)),c++20,c++17)/' makefiles/settings.mk
echo 'NVCC_GENCODE ?= -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90' >> makefiles/settings.mk
git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm all; git tag v2.99.1-1; git tag v2.98.1-1; git rev-parse HEAD`).Want(0).Stdout
	tree := kit.Must(files.ReadTree(s.Path("clone"), func(rel string) bool { return rel == ".git" }))(t).Digest()
	s.Write("clone/uncommitted.cc", "")

	kit.Check(t, kit.Must(Read(t.Context(), recipes.Catalog{}, s.Path("clone"), "v2.99.1-1"))(t).Write(s.Path("rows")))
	catalog, cuda13 := kit.Must(recipes.Load(os.DirFS(s.Path("rows"))))(t), dotted.Find("13.0")
	r := kit.Must(catalog.Find("2.99"))(t)
	if r.Commit != strings.TrimSpace(commit) || r.Tree != tree || !catalog.Generated(r) {
		t.Errorf("%+v", r)
	}
	if on12, on13 := catalog.Standard(r, dotted.Find("12.6")), catalog.Standard(r, cuda13); on12 != "c++17" || on13 != "c++20" {
		t.Errorf("the standards are %s and %s", on12, on13)
	}
	if got := catalog.DefaultTargets(r.Version, cuda13); got.Names() != gencode.ForGPUs(90).Names() {
		t.Errorf("the default targets are %s", got.Names())
	}
	for function, want := range map[string]string{"ncclBrandNew": r.Tag, "ncclTeamCft": r.Tag, "ncclAllReduce": "v2.3.5-5"} {
		if first, _ := catalog.FirstWith(function); first.Tag != want {
			t.Errorf("%s came with %q", function, first.Tag)
		}
	}

	for tag, want := range map[string]string{"v2.98.1-1": "says that it is NCCL 2.99.1", "v2.97.1-1": "cannot read", "--help": "not a release's tag"} {
		if _, err := Read(t.Context(), recipes.Catalog{}, s.Path("clone"), tag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", tag, err)
		}
	}
}
