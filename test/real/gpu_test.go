package real

import (
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/tasks"
)

// With no GPU, the script must still build, install and roll back, and must say that the rest was skipped.
func TestSlowTheFolderForAGPUMachine(t *testing.T) {
	s := sharing(shell(t))
	folder, v := s.Path("gpu"), s.Venv("venv", false)
	kit.Check(t, tasks.GPU(t.Context(), folder))
	s.NCCL(v.NCCL(), "2.27.5")
	s.Extension(v.Site, "torch", "ncclAllReduce")
	before := kit.Snap(t, v.Dir)

	s.Exec(v.Python, "-B", folder+"/prove.py", "-cuda="+lockedToolkit(t), "-only=SendRecv", "-partial").Want(0)
	report := string(kit.Must(os.ReadFile(folder + "/report.txt"))(t))
	for _, want := range []string{
		"NCCL 2.27.5 loads, but there is no GPU", "passed: build", "passed: install", "NCCL 2.29.7 loads, but there is no GPU",
		"skipped: torch.distributed", "skipped: bandwidth", "passed: rollback", "byte for byte",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
	before.Unchanged(t)
}
