package install

import (
	"io"
	"slices"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// The first release wrote no CMake package and no manifest into a prefix.
func TestInstallingAgainAddsTheBuildFiles(t *testing.T) {
	s := kit.NewShell(t)
	a := s.Artifact("2.29.7", 80)
	in := Installer{Target: kit.Must(ForPrefix(s.Path("p")))(t), Notes: io.Discard}
	earlier := slices.DeleteFunc(in.items(a, false, ""), func(it item) bool {
		return files.Within(it.path, "lib/cmake") || it.path == docDir+"/"+artifact.ManifestFile
	})
	r := &record{Format: Format, Phase: unfinished, Key: a.Key, Files: a.Files.Digest(), dir: files.TempName(in.path(stateDir))}
	kit.Check(t, in.locked(t.Context(), func([]*record) error { return in.stage(r, earlier, nil) }))
	kit.Must(in.perform(t.Context(), r, a))(t)
	if status := kit.Must(in.Status())(t); !status.Intact {
		t.Fatalf("status: %+v", status)
	}
	for _, wantChange := range []bool{true, false} {
		if got := kit.Must(in.Install(t.Context(), a))(t); got.Changed != wantChange || !files.IsDir(in.path("lib/cmake/NCCL")) {
			t.Fatalf("install: %+v, want a change: %v", got, wantChange)
		}
	}
}
