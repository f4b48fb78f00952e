package real

import (
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

func TestCIClusterUndoesOneUpgradeAndPublishesNoPrivateFile(t *testing.T) {
	t.Parallel()
	s := slurm(t, sharing(shell(t)), kit.K80, kit.K80, "PartitionName=other Nodes=n4 State=UP").With("SINFO_PARTITION=other")
	debianCUDA(t)
	run := func(args ...string) kit.Result {
		return s.Run(append([]string{"cluster", "-prefix=opt/%n"}, args...)...)
	}
	want := func(node, version string) {
		t.Helper()
		s.Run("status", "-prefix=opt/"+node).Want(0, "NCCL "+version)
	}
	clone := miniClone(s, ".env")
	s.Write(clone+"/.env", "TOKEN=made-up-secret\n")
	first := []string{"-nodes=n1,n2", "-store=store", "-source=" + mini(s, "old")}
	// SINFO_PARTITION must not hide the two nodes, which would then pass for powered down.
	run(append(first, "-dryrun", "-json")...).Want(0).Field("nodes.0.outcome", "would install").Field("nodes.1.outcome", "would install")
	run(first...).Want(0)
	run("-nodes=n1,n3", "-store=store", "-source="+clone).Want(0)
	for _, entry := range files.Glob(s.Dir, "store/*/*.zst") {
		s.Exec("tar", "-xOf", entry).Want(0).Without("made-up-secret")
	}

	t.Log("n2 missed the upgrade, and n3 joined with it")
	before := kit.Snap(t, s.Path("opt"))
	run("-nodes=n[1-3]", "-rollback", "-dryrun").Want(1, "LEFT WITH", "would roll back", "unchanged", "no earlier NCCL to go back to")
	run("-nodes=n[1-3]", "-rollback", "-tag=2.29.7", "-json").Want(0).
		Field("nodes.0.outcome", "unchanged").Field("nodes.1.outcome", "unchanged").Field("nodes.2.outcome", "unchanged")
	before.Unchanged(t)
	run("-nodes=n[1-3]", "-rollback").Want(1, "1 of 3 nodes failed: n3", "-tag=2.21.5")
	want("n1", "2.14.3")
	want("n2", "2.14.3")
	want("n3", "2.21.5")
	run("-nodes=n[1-3]", "-rollback", "-tag=2.21.5", "-force").Want(0)
	want("n1", "2.14.3")
	if files.Exists(s.Path("opt/n3/lib")) {
		t.Error("-force left the upgrade on n3")
	}
}
