package install

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestAnInstallRecordsItsOrigin(t *testing.T) {
	s := kit.NewShell(t)
	first, second := files.HashWords("first"), files.HashWords("second")
	a := s.Artifact("2.29.7", 70, "patch "+string(first), "patch "+string(second), "make trace=1")
	a.Origin = artifact.Origin{URL: "https://example.org/nccl", Commit: strings.Repeat("c", 40), PatchNames: []string{"z.patch", "a.patch"}}
	in := Installer{Target: kit.Must(ForPrefix(s.Path("p")))(t), Notes: io.Discard}
	kit.Must(in.Install(t.Context(), a))(t)

	want := &Build{
		URL: a.Origin.URL, Commit: a.Origin.Commit, Source: a.Spec.Settings().Source, Pinned: true,
		Patches: []Patch{{"z.patch", first}, {"a.patch", second}}, Make: []string{"TRACE=1"},
	}
	if diff := cmp.Diff(want, kit.Must(in.Status())(t).Build); diff != "" {
		t.Error(diff)
	}
	s.Run("status", "-prefix=p").Want(0, "(2 patches, TRACE=1)", a.Origin.URL, a.Origin.Commit, string(first)+"  z.patch")
}
