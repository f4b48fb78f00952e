package quick

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/install"
)

// noPatches is the row that status may print only for a build that is known to have none.
const noPatches = "patches    none"

func TestStatusTellsAPatchedInstallFromAStockOne(t *testing.T) {
	s := kit.NewShell(t)
	patch, start := string(files.HashWords("a patch")), time.Now().Truncate(time.Second)
	s.Run("install", "-prefix=p", from(s, s.Artifact("2.27.3", 70))).Want(0)
	s.Run("status", "-prefix=p").Want(0, "v2.27.3-1 for sm_70: intact", noPatches, "make       no options")
	s.Run("install", "-prefix=p", "-json", from(s, s.Artifact("2.29.7", 70, "patch "+patch, "make trace=1"))).Want(0).
		Field("build.patches.0.sha256", patch).Field("build.make", []string{"TRACE=1"})
	s.Run("status", "-prefix=p").Want(0, "v2.29.7-1 for sm_70 (1 patch, TRACE=1): intact", "patches    "+patch, "make       TRACE=1", "v2.27.3-1")

	var status install.Status
	kit.Check(t, json.Unmarshal([]byte(s.Run("status", "-prefix=p", "-json").Want(0).Stdout), &status))
	if len(status.History) != 2 || len(status.History[0].Build.Patches) != 1 || len(status.History[1].Build.Patches) != 0 {
		t.Fatalf("%+v", status)
	}
	if first, second := status.History[1].Time, status.History[0].Time; first.Before(start) || second.Before(first) {
		t.Errorf("the test began at %s, and installed at %s and %s", start, first, second)
	}

	s.Run("install", "-prefix=p", "-from="+s.NCCL("other/libnccl.so.2", "2.21.5", kit.GPUCode(70))).Want(0)
	s.Run("status", "-prefix=p").Want(0, "ncclbuild did not build it").Without(noPatches)
	s.Run("status", "-prefix=p", "-json").Want(0).Field("build.imported", true)
	s.Run("rollback", "-prefix=p").Want(0, "is NCCL v2.29.7-1 for sm_70 (1 patch, TRACE=1), from the install of")
	s.Run("rollback", "-prefix=p", "-all", "-dryrun").Want(0, "would undo", "there would then be no NCCL")
	s.Run("rollback", "-prefix=p", "-all").Want(0, "undid the install of NCCL v2.29.7-1 (1 patch, TRACE=1) and 1 before it", "there is no NCCL")
}

func TestTheSameFilesFromAnotherBuildAreRecordedAsThatBuild(t *testing.T) {
	s := kit.NewShell(t)
	v, stock, patched := oldWheel(s), s.Artifact("2.29.7", 70), s.Artifact("2.29.7", 70, "patch "+string(files.HashWords("a patch")))
	if stock.Files.Digest() != patched.Files.Digest() {
		t.Fatal("the two artifacts must have the same files")
	}
	s.Run("install", v.Option(), from(s, stock)).Want(0)
	s.Run("install", v.Option(), "-json", from(s, patched)).Want(0).Field("changed", true)
	s.Run("status", v.Option()).Want(0, "(1 patch): intact", string(patched.Key))
	s.Run("install", v.Option(), from(s, patched)).Want(0, "nothing changed")
}

func TestStatusDoesNotCallAnEarlierReleasesInstallStock(t *testing.T) {
	s := kit.NewShell(t)
	s.Exec("cp", "-a", kit.Must(filepath.Abs("../../internal/install/testdata/format-1"))(t), "p").Want(0)
	written := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	kit.Check(t, os.Chtimes(s.Path("p/.ncclbuild/1/record.json"), written, written))
	// The sample's library is only a line of text, hence -force.
	s.Run("status", "-prefix=p", "-force").Want(0, "an earlier release of ncclbuild", "2026-03-04 05:06:07 UTC").Without(noPatches)
	s.Run("rollback", "-prefix=p").Want(0, "is an NCCL of unknown version, which matches no package")
}

func TestRollbackAllBringsBackThePackage(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	original := kit.Snap(t, v.Dir)
	for _, version := range []string{"2.21.5", "2.27.3", "2.29.7"} {
		s.Run("install", v.Option(), from(s, s.Artifact(version, 70))).Want(0)
	}
	installed := kit.Snap(t, v.Dir)
	s.Run("rollback", v.Option(), "-dryrun").Want(0, "would then be NCCL v2.27.3-1 for sm_70, from the install of")
	s.Run("rollback", v.Option(), "-dryrun", "-all").Want(0, "and 2 before it", "would then be NCCL 2.9.9, from the package nvidia-nccl-cu12 2.9.9")
	installed.Unchanged(t)
	s.Run("rollback", v.Option(), "-all", "-json").Want(0).
		Field("undone", 3).Field("remaining", 0).Field("in_place.from", "package").Field("in_place.version", "2.9.9")
	s.Run("rollback", v.Option(), "-all").Want(0, "nothing changed", "is NCCL 2.9.9, from the package")
	original.Unchanged(t)
}
