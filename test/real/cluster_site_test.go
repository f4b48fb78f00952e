package real

import (
	"os"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// limitJobs stands in for a QOS, which would need a database. It refuses a job while the file that its comment names
// exists, and removes that file unless its name ends in "always". 2050 is ESLURM_ACCOUNTING_POLICY.
const limitJobs = `
function slurm_job_submit(job)
	local file = job.comment and io.open(job.comment)
	if not file then return slurm.SUCCESS end
	file:close()
	if not job.comment:find("always$") then os.remove(job.comment) end
	slurm.log_user("QOSMaxSubmitJobPerUserLimit")
	return 2050
end
function slurm_job_modify() return slurm.SUCCESS end
`

// TestCIClusterAtASite meets a real Slurm's power saving, reservations, prologs, epilogs and refusals.
func TestCIClusterAtASite(t *testing.T) {
	t.Parallel()
	s := shell(t)
	booted := s.Path("booted")
	s = slurm(t, s, kit.M60, kit.M60,
		"JobSubmitPlugins=lua", "SuspendTime=36000", "SuspendTimeout=1", "ResumeTimeout=600", "SuspendProgram=/bin/true",
		"ResumeProgram="+s.Write("resume", "#!/bin/sh\necho $1 >>"+booted+"\n"),
		"TaskProlog="+s.Write("prolog", "#!/bin/sh\necho 'print {'\n"),
		"SrunEpilog="+s.Write("epilog", "#!/bin/sh\necho '{\"job\": 1}'; echo used 3 CPU seconds\n"),
		"NodeName=cloud1 NodeAddr=127.0.0.1 CPUs=2 State=CLOUD", "NodeName=later1 NodeAddr=127.0.0.1 CPUs=2 State=FUTURE")
	becomes := func(node, state string) {
		eventually(t, node+" is "+state, func() bool { return s.Exec("sinfo", "-hN", "-n"+node, "-o%T").Stdout == state+"\n" })
	}
	run := func(args ...string) kit.Result {
		return s.Run(append([]string{"cluster", "-prefix=p/%n", "-rollback"}, args...)...)
	}

	t.Log("a refused job is submitted again, but not for ever")
	run("-nodes=n1", "-slurm=--comment="+s.Write("once", "")).Want(0, "Slurm refused a job", "unchanged")
	run("-nodes=n1", "-slurm=--immediate=1 --comment="+s.Write("always", "")).Want(1, "Slurm took no job for 1s", "QOSMaxSubmitJobPerUserLimit")

	t.Log("a dry run boots no node, not even one that Slurm hides, or shows only as in maintenance")
	s.Exec("scontrol", "update", "NodeName=n4", "State=POWER_DOWN").Want(0)
	s.Exec("scontrol", "create", "reservation", "ReservationName=work", "Users=root", "StartTime=now", "Duration=60", "Flags=maint", "Nodes=n[3-4]").Want(0)
	becomes("n3", "maint")
	run("-nodes=n3").Want(1, "in maintenance", "--reservation=NAME")
	run("-nodes=n3,n4", "-dryrun", "-slurm=--reservation work").Want(0, "unchanged", "powered-down nodes (1)")
	s.Exec("scontrol", "delete", "ReservationName=work").Want(0)
	becomes("n3", "idle")
	becomes("n4", "idle~")
	run("-partition=gpu", "-dryrun").Want(0, "cloud1", "powered-down nodes (2)").Without("later1")
	if files.Exists(booted) {
		t.Fatalf("booted %s", kit.Must(os.ReadFile(booted))(t))
	}

	t.Log("a real run boots it")
	done := make(chan kit.Result, 1)
	go func() { done <- run("-nodes=n[1-4]") }()
	eventually(t, "n4 is booted", func() bool { return files.Exists(booted) })
	// Slurm subtracts a node's uptime from the time of day, both in whole seconds, so a boot can seem a second earlier
	// than it was. It ignores a boot that seems to precede its request, and then waits until ResumeTimeout.
	time.Sleep(2 * time.Second)
	// A new slurmd ends the old one, and -b makes it report a new boot.
	serve(t, s.Command("slurmd", "-D", "-b", "-N", "n4"))
	if out := (<-done).Want(0, "booting the powered-down nodes (1)").Stdout; strings.Count(out, "unchanged") != 4 {
		t.Error(out)
	}
}
