package real

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/user"
	"strings"
	"syscall"
	"testing"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/cluster"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/test/simulator"
)

// sshd starts a server on loopback whose logins have the shell's variables, and a cache of their own. The shell's ssh reaches it as n1 to
// n4, each of which has its name in NODE. Nothing answers for "off", the key of "stranger" is not known, and "locked" wants a password.
func sshd(t *testing.T, s *kit.Shell) {
	for _, key := range []string{"host", "user"} {
		s.Exec(kit.Program(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key+".key").Want(0)
	}
	_ = os.MkdirAll("/run/sshd", 0o755) // root's server needs it
	port, settings := freePort(t), ""
	for _, entry := range s.Env {
		if name, _, _ := strings.Cut(entry, "="); !strings.Contains(settings, `"`+name+"=") && !strings.HasPrefix(name, "NCCL_") && name != "NCCLBUILD_HOME" {
			settings += fmt.Sprintf(" %q", name+"="+s.Env.Get(name))
		}
	}
	serve(t, s.Command(kit.Program(t, "sshd"), "-D", "-f", s.Write("sshd.conf", fmt.Sprintf(
		"ListenAddress 127.0.0.1:%d\nHostKey %s/host.key\nAuthorizedKeysFile %[2]s/user.key.pub\nStrictModes no\nPidFile none\nAcceptEnv NODE\nSetEnv%s\n", port, s.Dir, settings))))
	s.Write("known_hosts", "test "+lastLine(t, s.Path("host.key.pub"))+"\n")
	config := fmt.Sprintf("Host off\n Port %d\nHost stranger\n HostKeyAlias other\nHost locked\n PubkeyAuthentication no\n", freePort(t))
	for i := 1; i <= 4; i++ {
		config += fmt.Sprintf("Host n%d\n SetEnv NODE=n%[1]d\n", i)
	}
	config += fmt.Sprintf("Host *\n HostName 127.0.0.1\n Port %d\n HostKeyAlias test\n IdentityFile %s/user.key\n UserKnownHostsFile %[2]s/known_hosts\n RequestTTY force\n", port, s.Dir)
	s.Write("bin/ssh", fmt.Sprintf("#!/bin/sh\nexec %s -F %s \"$@\"\n", kit.Program(t, "ssh"), s.Write("ssh.conf", config)))
	eventually(t, "sshd listens", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && conn.Close() == nil
	})
}

func TestCIAFleetOverSSH(t *testing.T) {
	t.Parallel()
	s, nccl := simulatedNCCL(t)
	nccl.StandInForSelftest(s)
	s = nccl.On(s, simulator.Machine{Card: simulator.M40, GPUs: 1, HostFrom: "NODE"})
	sshd(t, s)
	known := kit.Must(files.Hash(s.Path("known_hosts")))(t)
	const place = "-prefix=it's $(here)/%n"
	run := func(args ...string) kit.Result {
		return s.Run(append([]string{"cluster", "-json", place, "-partial"}, args...)...)
	}
	all := "-hosts=n[1-3]; " + kit.Must(user.Current())(t).Username + "@n4"

	t.Log("with no store, those that can be reached get the library and run it together")
	report := kit.JSON[cluster.Report](run(all+",off,stranger,locked", "-arch=5.2+PTX", "-only="+simulatedKernels, "-tag=2.29.7", "-cuda="+lockedToolkit(t), "-source="+cuda(t, "12.6").source).
		Want(1, "3 of 7 nodes failed: off,stranger,locked", "Connection refused", "Host key verification failed", "Permission denied").Field("nodes.3.outcome", "installed"))
	wantAcross(t, report.Across[0].Result, 4, 4)
	if kit.Must(files.Hash(s.Path("known_hosts")))(t) != known {
		t.Error("a host's key was accepted")
	}
	lock := "-lock=" + report.Builds[0].Lock
	s.Run("status", lock, "-prefix=it's $(here)/n4", "-force").Want(0)

	t.Log("-status finds a library that was replaced, and the lock puts it right")
	run(all, "-status").Want(0).Field("nodes.0.outcome", "matches")
	s.Run("install", "-prefix=it's $(here)/n3", "-from="+s.Artifact("2.21.5", 52).Dir).Want(0)
	run(all, "-status").Want(1, "1 of 4 nodes failed: n3", "another NCCL than n1")
	run(all, "-status", lock).Want(1, "1 of 4 nodes failed: n3", "is not the build of")
	run("-hosts=n3", lock).Want(0).Field("nodes.0.outcome", "installed")
	run(all, "-status", lock).Want(0)

	run("-hosts=n1,n2,n4", "-rollback").Want(0).Field("nodes.2.outcome", "rolled back")
	run(all, "-status").Want(1, "3 of 4 nodes failed", "loads no NCCL")
}

func TestHostsBuildOnANodeWithAStore(t *testing.T) {
	t.Parallel()
	s := shell(t)
	debianCUDA(t)
	s.Write("bin/nvidia-smi", fmt.Sprintf("#!/bin/sh\n[ ! -e %s ] || { echo $PPID > %[1]s; exec sleep 600; }\ncase $NODE in n1|n2) echo '%s';; n3|n4) echo '%s';; *) exit 6;; esac\n", s.Path("hang"), kit.M60, kit.P100))
	sshd(t, s)
	s.Write("root/etc/ncclbuild.conf", "cuda = 11.8\nstore = "+s.Path("store")+"\n")
	source := "-source=" + mini(s, "old")
	for _, hosts := range []string{"-oProxyCommand=x", "n1;$(id)", "n1:22", "`id`"} {
		s.Run("cluster", "-prefix=p/%n", "-hosts="+hosts).Want(2, "is not the name of a machine")
	}
	wantCluster(s, 0, 2, "installed", "-hosts=n1,n2,n3,n4", "-prefix=p/%n", source)
	wantCluster(s, 0, 0, "matches", "-hosts=n1,n2,n3,n4", "-prefix=p/%n", "-status")

	t.Log("each new node gets the one of the locks that suits it")
	locks := files.Glob(s.Dir, "ncclbuild-*.lock")
	both := "-lock=" + strings.Join(locks, ",")
	elsewhere := s.With("NCCLBUILD_HOME=" + s.Path("elsewhere"))
	wantCluster(elsewhere, 0, 0, "installed", "-hosts=n1,n2,n3,n4", "-prefix=new/%n", both)
	wantCluster(elsewhere, 0, 0, "matches", "-hosts=n1,n2,n3,n4", "-prefix=new/%n", "-status", both)
	elsewhere.Run("cluster", "-hosts=n1,n3", "-prefix=other/%n", "-lock="+locks[0]).Want(1, "1 of 2 nodes failed", "no lock suits it")

	t.Log("an interruption ends the job on the node")
	s.Write("hang", "")
	cmd := s.Command("ncclbuild", "cluster", "-hosts=n1", "-prefix=p/%n", "-status")
	kit.Check(t, cmd.Start())
	eventually(t, "the job starts", func() bool { return files.Size(s.Path("hang")) > 0 })
	folder := kit.Must(os.Readlink("/proc/" + lastLine(t, s.Path("hang")) + "/cwd"))(t)
	kit.Check(t, cmd.Process.Signal(syscall.SIGINT))
	_ = cmd.Wait()
	for start := time.Now(); files.Exists(folder); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the job's folder is still there")
		}
	}
}

// manyHosts is an ssh that takes in each job whole. Those on h001 really run, and the others give recorded answers.
const manyHosts = `#!/bin/sh
while [ "$1" != -- ]; do shift; done
[ "$2" != h001 ] || exec sh -c "$3"
read -r order; cat >/dev/null
case $order in
*'["survey"'*) echo "${SURVEY%%NODE*}$2${SURVEY#*NODE}" ;;
*'["install"'*) echo '{"changed": true}' ;;
*'["selftest"'*) echo '{"allreduce": "skipped"}' ;;
esac
`

func TestSlowTwoHundredHosts(t *testing.T) {
	s := k80Shell(t)
	s.Write("bin/ssh", manyHosts)
	survey := kit.JSON[cluster.Survey](s.Run("survey", "-prefix=p", "-json").Want(0))
	survey.Place.Path = s.Path("p/NODE")
	source := "-source=" + mini(s, "new")
	build(s, source, "-cuda=11.8")
	start := time.Now()
	result := s.With("SURVEY="+string(kit.Must(json.Marshal(survey))(t))).Run("cluster", "-json", "-hosts=h[001-200]", "-prefix=p/%n", source, "-cuda=11.8")
	t.Log("200 hosts took", time.Since(start))
	result.Want(0).Field("nodes.199.outcome", "installed")
	s.Run("status", "-prefix=p/h001").Want(0, "intact")
}
