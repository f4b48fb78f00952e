package install

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// A file in a shared cache can change between the check of its artifact and the install.
func TestAFileThatDiffersFromTheManifestIsNotInstalled(t *testing.T) {
	for _, rel := range []string{artifact.Header, "lib/libnccl.so.2.29.7"} {
		s := kit.NewShell(t)
		a := s.Artifact("2.29.7", 80)
		changed := filepath.Join(a.Dir, rel)
		content := kit.Must(os.ReadFile(changed))(t)
		kit.Check(t, files.Write(changed, append(content, '\n')))

		in := Installer{Target: kit.Must(ForPrefix(s.Path("p")))(t), Notes: io.Discard}
		_, err := in.Install(t.Context(), a)
		if err == nil || !strings.Contains(err.Error(), changed+" does not match its artifact's manifest") {
			t.Errorf("%s: got %v, want a refusal that names it", rel, err)
		}
		if left, _ := os.ReadDir(in.Base); len(left) > 0 {
			t.Errorf("%s: the prefix holds %v", rel, left)
		}
	}
}
