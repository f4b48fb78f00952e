// Package quick tests the commands with no CUDA: on small compiled libraries, in real virtual environments.
package quick

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/export"
)

func TestMain(m *testing.M) { kit.Main(m) }

func TestScripts(t *testing.T) {
	binary := kit.Binary(t)
	commands := map[string]func(*testscript.TestScript, bool, []string){"field": field}
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: commands, Setup: func(env *testscript.Env) error {
		env.Setenv("PATH", env.WorkDir+"/bin:"+filepath.Dir(binary))
		env.Setenv("NCCLBUILD_HOME", env.WorkDir+"/cache")
		env.Setenv("NCCLBUILD_ROOT", env.WorkDir+"/root")
		env.Vars = append(env.Vars, parts.NoNVIDIA)
		for _, program := range files.Glob(env.WorkDir, "bin/*") {
			if err := os.Chmod(program, 0o755); err != nil {
				return err
			}
		}
		return nil
	}})
}

// field is the scripts' command `field PATH JSON`, which demands that value in the last program's output.
func field(script *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 2 {
		script.Fatalf("usage: field PATH JSON")
	}
	script.Check(kit.HasField(script.ReadFile("stdout"), args[0], json.RawMessage(args[1])))
}

// saysUndone is how rollback reports that it has put everything back.
const saysUndone = "undid"

// from exports an artifact, and returns the option that installs it.
func from(s *kit.Shell, a artifact.Artifact) string {
	file := kit.Must(export.Tarball(export.Build{Artifact: a}))(s.T)
	kit.Check(s.T, files.Replace(s.Path(file.Name), 0o644, file.Write))
	return "-from=" + s.Path(file.Name)
}

// oldWheel returns an environment with NCCL 2.9.9 from a wheel, and a torch that needs more.
func oldWheel(s *kit.Shell) kit.Venv {
	v := s.Venv("venv", false)
	s.NCCL(v.NCCL(), "2.9.9", kit.GPUCode(70))
	s.Record(v.Site, "nvidia", "nvidia-nccl-cu12", "2.9.9")
	s.Extension(v.Site, "torch", "ncclRedOpDestroy")
	return v
}
