package real

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/cluster"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/system/cache"
)

// slurm starts a real Slurm of four nodes on loopback: n1 and n2 with one kind of fake GPU, n3 and n4 with another.
// More lines of slurm.conf may follow.
func slurm(t *testing.T, s *kit.Shell, first, second string, settings ...string) *kit.Shell {
	if os.Getuid() != 0 {
		kit.Missing(t, "root, for slurmd")
	}
	dir := kit.Must(os.MkdirTemp(kit.Shared, "slurm"))(t)
	kit.Check(t, os.Chmod(dir, 0o755))
	kit.Check(t, os.WriteFile(dir+"/key", []byte(strings.Repeat("test key ", 8)), 0o600))
	serve(t, s.Command(kit.Program(t, "munged"), "--foreground", "--force", "--socket="+dir+"/munge", "--key-file="+dir+"/key", "--pid-file="+dir+"/munge.pid", "--seed-file="+dir+"/seed"))
	eventually(t, "munged listens", func() bool { return files.Exists(dir + "/munge") })
	host, _, _ := strings.Cut(kit.Must(os.Hostname())(t), ".")
	conf := fmt.Sprintf(`ClusterName=test
SlurmctldHost=%s(127.0.0.1)
SlurmctldPort=%d
SlurmUser=root
AuthInfo=socket=%s/munge
StateSaveLocation=%[3]s
SlurmdSpoolDir=%[3]s/%%n
SlurmctldPidFile=%[3]s/ctld.pid
SlurmdPidFile=%[3]s/%%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=0
`, host, freePort(t), dir)
	for i := 1; i <= 4; i++ {
		conf += fmt.Sprintf("NodeName=n%d NodeHostname=%s NodeAddr=127.0.0.1 Port=%d CPUs=2\n", i, host, freePort(t))
	}
	s = s.With("SLURM_CONF=" + s.Write(dir+"/slurm.conf", conf+strings.Join(settings, "\n")+"\nPartitionName=gpu Nodes=ALL State=UP\n"))
	t.Cleanup(func() { killJobs(t, "SLURM_CONF="+dir+"/slurm.conf") }) // after the daemons, which are started later
	s.Write(dir+"/job_submit.lua", limitJobs)                          // read only with JobSubmitPlugins=lua
	serve(t, s.Command(kit.Program(t, "slurmctld"), "-D"))
	for i := 1; i <= 4; i++ {
		serve(t, s.Command(kit.Program(t, "slurmd"), "-D", "-N", fmt.Sprint("n", i)))
	}
	eventually(t, "four nodes are idle", func() bool { return strings.Count(s.Exec("sinfo", "-hN", "-pgpu", "-o%T").Stdout, "idle\n") == 4 })
	setGPUs(s, first, second)
	return s
}

// killJobs ends the processes that have inherited a variable whose value is one test's alone. slurmd puts each slurmstepd
// in a session of its own, where it outlives the daemons and tries for ever to report to them.
func killJobs(t *testing.T, variable string) {
	eventually(t, "no job is left", func() bool {
		none := true
		for _, dir := range files.Glob("/proc", "[0-9]*") {
			// The handle is taken first, so that the signal cannot reach a later process with the same id.
			process := kit.Must(os.FindProcess(kit.Must(strconv.Atoi(filepath.Base(dir)))(t)))(t)
			if environ, _ := os.ReadFile(dir + "/environ"); slices.Contains(strings.Split(string(environ), "\x00"), variable) {
				none = false
				_ = process.Kill()
			}
			_ = process.Release()
		}
		return none
	})
}

func setGPUs(s *kit.Shell, first, second string) {
	s.Write("bin/nvidia-smi", fmt.Sprintf("#!/bin/sh\ncase $SLURMD_NODENAME in n1|n2) echo '%s';; n3|n4) echo '%s';; *) exit 6;; esac\n", first, second))
}

// wantCluster runs cluster, and compares the number of builds and the outcomes of the four nodes.
func wantCluster(s *kit.Shell, code, builds int, outcomes string, args ...string) {
	s.T.Helper()
	result := s.Run(append([]string{"cluster", "-json"}, args...)...).Want(code)
	report := kit.JSON[cluster.Report](result)
	var got []string
	for _, n := range report.Nodes {
		got = append(got, string(n.Outcome))
	}
	if built := slices.DeleteFunc(report.Builds, func(b *cluster.Build) bool { return !b.Built }); len(built) != builds || strings.Join(slices.Compact(got), ", ") != outcomes || len(report.Nodes) != 4 {
		s.T.Fatalf("want %d builds and %q:\n%s", builds, outcomes, result.All())
	}
}

func bootstrap(t *testing.T, s *kit.Shell, options ...string) {
	for i := 1; i <= 4; i++ {
		s.Venv(fmt.Sprint("envs/n", i), false)
	}
	options = append(options, "-store=store", "-slurm=--time 30 --comment='a test'")
	each, before := append(slices.Clone(options), "-partition=gpu", "-python=envs/%n"), kit.Snap(t, s.Path("envs"))
	wantCluster(s, 0, 0, "would install", append(each, "-dryrun")...)
	before.Unchanged(t)

	s.Exec("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test").Want(0)
	wantCluster(s, 1, 2, "installed, failed, installed", each...)
	s.Run(append([]string{"cluster"}, each...)...).Want(1, "1 of 4 nodes failed: n2", "it is down")
	s.Exec("scontrol", "update", "NodeName=n2", "State=RESUME").Want(0)
	eventually(t, "n2 is back", func() bool { return s.Exec("sinfo", "-hN", "-nn2", "-o%T").Stdout == "idle\n" })
	wantCluster(s, 0, 0, "unchanged, installed, unchanged", each...)

	installed, stored := kit.Snap(t, s.Path("envs")), kit.Snap(t, s.Path("store"))
	wantCluster(s, 0, 0, "unchanged", each...)
	installed.Unchanged(t)
	stored.Unchanged(t)
	wantCluster(s, 0, 0, "rolled back", append(each, "-rollback")...)
	before.Unchanged(t)

	shared := s.Venv("shared", false)
	wantCluster(s, 0, 1, "installed", append(options, "-nodes=n[1-2], n3 n4", shared.Option())...)
	s.Run("status", shared.Option(), "-json", "-force").Want(0).
		Field("gencode", "-gencode=arch=compute_52,code=sm_52 -gencode=arch=compute_60,code=sm_60").Field("rollbacks", 1)

	t.Log("the shared environment keeps the code of nodes that are left out, and gets none that lacks a node's")
	kept := kit.Snap(t, shared.Dir)
	s.With("SLURM_JOB_ID=999").Run(append([]string{"cluster", "-nodes=n1,n2", shared.Option()}, options...)...).Want(0, "keeping the code for sm_60", "unchanged")
	s.Run(append([]string{"cluster", "-partition=gpu", "-arch=52-real", shared.Option()}, options...)...).Want(1, "no code for Tesla P100")
	kept.Unchanged(t)
}

func TestCICluster(t *testing.T) {
	t.Parallel()
	s := slurm(t, sharing(shell(t)), kit.M60, kit.P100)
	debianCUDA(t)
	source := "-source=" + mini(s, "new")
	bootstrap(t, s, source, "-cuda=11.8")

	t.Log("a node whose glibc is too old fails before anything is installed for it, and the others go on")
	s.Write("bin/getconf", "#!/bin/sh\n[ \"$SLURMD_NODENAME\" = n1 ] || exec /usr/bin/getconf \"$@\"\necho glibc 2.1\n")
	old := []string{"cluster", "-nodes=n1,n2", "-store=store", source, "-cuda=11.8"}
	s.Run(append(old, "-prefix=old/%n", "-dryrun", "-json")...).Want(0, "the glibc of n1 is older").Field("nodes.0.glibc", "2.1")
	s.Run(append(old, "-prefix=old/%n")...).Want(1, "cannot load on n1", "has glibc 2.1", "1 of 2 nodes failed: n1", "GLIBC")
	s.Run(append(old, "-prefix=old/all")...).Want(1, "cannot load on n1", "has glibc 2.1", "2 of 2 nodes failed")
	if got := files.Glob(s.Dir, "old/*"); !slices.Equal(got, []string{s.Path("old/n2")}) {
		t.Errorf("installed into %v", got)
	}
	kit.Check(t, os.Remove(s.Path("bin/getconf")))

	s.Run("cluster", "-nodes=n9", "-prefix=p", "-store=store").Want(2, "no node n9")
	t.Log("a busy node fails alone")
	busy := s.Command("srun", "--partition=gpu", "--nodelist=n4", "--exclusive", "sleep", "600")
	serve(t, busy)
	eventually(t, "n4 is busy", func() bool { return s.Exec("sinfo", "-hN", "-nn4", "-o%T").Stdout == "allocated\n" })
	wantCluster(s, 1, 0, "unchanged, failed", "-partition=gpu", "-python=envs/%n", "-rollback", "-slurm=--immediate=5")
	kit.Check(t, busy.Process.Signal(syscall.SIGTERM))

	setGPUs(s, kit.K80, "NVIDIA B200, 00000000:08:00.0, 0x290110DE, 580.65.06, 10.0")
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	s.Run("cluster", "-partition=gpu", "-python=shared", "-store=store", "-dryrun").Want(1, "the environment that n1,n2,n3,n4 share")
	s.Run("cluster", "-partition=gpu", "-python=envs/%n", "-store=store", "-dryrun").Want(0, "NCCL v2.27.7-1 for sm_37", "NCCL v2.27.7-1 for sm_100")
	s.Extension(kit.VenvAt(s.Path("envs/n4")).Site, "ext", "ncclCommResume")
	s.Run("cluster", "-partition=gpu", "-python=envs/%n", "-store=store", "-dryrun").Want(3, "no single release", "-nodes=n1,n2 -tag=v2.21.5-1")

	t.Log("an interrupted run cancels its jobs")
	s.Write("bin/nvidia-smi", "#!/bin/sh\nexec sleep 25\n")
	cmd := s.Command("ncclbuild", "cluster", "-partition=gpu", "-python=shared", "-store=store")
	kit.Check(t, cmd.Start())
	queue := func(states string) string { return s.Exec("squeue", "-h", "-t", states).Want(0).Stdout }
	eventually(t, "jobs run", func() bool { return strings.Count(queue("running"), "\n") == 4 })
	kit.Check(t, cmd.Process.Signal(syscall.SIGINT))
	if cmd.Wait() == nil || queue("running,pending") != "" {
		t.Errorf("jobs are left:\n%s", queue("all"))
	}
	eventually(t, "the nodes have cleaned up", func() bool { return queue("completing") == "" })
}

// TestSlowClusterWithRealNCCL gives the nodes caches of their own and no way to fetch anything but from the store.
func TestSlowClusterWithRealNCCL(t *testing.T) {
	s := slurm(t, sharing(shell(t)), kit.M60, kit.P100)
	cuda(t, "12.6")
	// The submitting host would publish what an earlier run has left in its cache, and nothing would be built.
	kit.Check(t, os.RemoveAll(parts.Home().Path(cache.Artifacts)))
	s.Write("bin/srun", "#!/bin/sh\nNCCLBUILD_HOME="+s.Path("nodes")+" exec /usr/bin/srun \"$@\"\n")
	bootstrap(t, s.With("NCCLBUILD_HOME="+string(parts.Home())), "-only=SendRecv", "-partial", "-cuda=12.6", "-tag=2.29.7")
}
