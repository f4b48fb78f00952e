package real

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/fstest"

	"ncclbuild/builder"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/install"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

func newBuilder(s *kit.Shell, catalog recipes.Catalog) *builder.Builder {
	b := builder.New(toolchain.Machine{Root: s.Path("root"), Env: s.Env, Home: cache.Dir(s.Home), Catalog: catalog}, io.Discard)
	s.T.Cleanup(b.Close)
	return b
}

func TestTheGoAPIPlansBuildsInstallsAndRollsBack(t *testing.T) {
	s := k80Shell(t)
	b, v := newBuilder(s, recipes.Catalog{}), s.Venv("venv", false)
	request := builder.Request{Source: mini(s, "new"), CXX: wrapCompiler(s, ""), Python: v.Dir}
	p := kit.Must(b.Plan(t.Context(), request))(t)
	planned := *p.Key
	p.Gencode[0].Arch.Capability, p.Fast = 70, true
	if result := kit.Must(b.BuildPlan(t.Context(), p))(t); result.Key != planned {
		t.Errorf("the plan had the key %s, and the result is %+v", planned, result)
	}

	before, place := kit.Snap(t, v.Dir), builder.Place{Python: v.Dir}
	installed := kit.Must(b.Install(t.Context(), builder.InstallRequest{Request: request}))(t)
	if status := kit.Must(install.Examine(t.Context(), toolchain.Machine{Root: s.Path("root"), Env: s.Env}, place, ""))(t); installed.Loaded != v.NCCL() || !status.Intact || status.Key != planned {
		t.Errorf("%+v has the status %+v", installed, status)
	}
	kit.Must(b.Rollback(t.Context(), builder.RollbackRequest{Place: place}))(t)
	before.Unchanged(t)

	wrapCompiler(s, ": another compiler")
	if _, err := b.BuildPlan(t.Context(), p); builder.StatusOf(err) != builder.Unable || !strings.Contains(err.Error(), "+ compiler") {
		t.Errorf("a plan whose compiler has changed gives %v", err)
	}
}

func TestCIPinningASourceLaterDoesNotChangeItsArtifact(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "old")
	s.Write(source+"/README", "This makes the tree one that no other test builds.")
	first := build(s, "-source="+source)
	tree := kit.Must(first.Artifact())(t).Spec.Settings().Source
	row := fmt.Sprintf("tag\tcommit\ttree_sha256\tgenerator\tcxx_std\tcxx_std_cuda13\nv2.14.9-1\t%040d\t%s\tgen_rules.sh\tc++11\tc++11\n", 0, tree)
	b := newBuilder(s, kit.Must(recipes.Load(fstest.MapFS{"releases.tsv": {Data: []byte(row)}}))(t))

	request := builder.Request{Source: source}
	if again := kit.Must(b.Build(t.Context(), request))(t); first.Pinned || !again.Cached || !again.Pinned || again.Tag != "v2.14.9-1" {
		t.Errorf("before the pin %+v, and after it %+v", first, again)
	}
	if verdict, err := b.Verify(t.Context(), request, false); err != nil {
		t.Errorf("%v: %+v", err, verdict)
	}
}
