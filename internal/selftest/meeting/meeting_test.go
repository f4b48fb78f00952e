package meeting

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
)

func TestTheLauncherIsRead(t *testing.T) {
	const srun = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_STEP_NODELIST=g[08-10],x "
	for variables, want := range map[string]string{
		"": "alone", "RANK=1 WORLD_SIZE=2": "alone", "SLURM_PROCID=0 SLURM_NTASKS=4": "alone", "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0": "alone",
		srun + "SLURM_PTY_PORT=1": "alone",
		srun:                      "srun 3/4 [g08] [g08 g09 g10 x]",
		srun + "TORCHELASTIC_RUN_ID=none RANK=9 WORLD_SIZE=16 LOCAL_WORLD_SIZE=8 MASTER_ADDR=m":                  "torchrun 9/16 [m] []",
		srun + "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2":                      "mpirun 1/2 [127.0.0.1] []",
		"OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_MCA_orte_hnp_uri=1.0;tcp://192.0.2.1,192.0.2.2:4711": "mpirun 1/2 [192.0.2.1 192.0.2.2] []",
		"PMI_RANK=2 PMI_SIZE=3 MPI_LOCALNRANKS=1":                                                                "mpirun 2/3 [] []",
		"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=2":                                                                  "refused", "TORCHELASTIC_RUN_ID=1 RANK=x WORLD_SIZE=2": "refused",
	} {
		got := "alone"
		if j, err := Find(t.Context(), strings.Fields(variables)); err != nil {
			got = "refused"
		} else if j != nil {
			got = fmt.Sprintf("%s %d/%d %v %v", j.Launcher, j.Task, j.Tasks, j.leaders, j.Nodes)
		}
		if got != want {
			t.Errorf("%s: %s", variables, got)
		}
	}
	if got := fmt.Sprint(ExpandNodes("r[1-2]n[9-10].ib,a-b")); got != "[r1n9.ib r1n10.ib r2n9.ib r2n10.ib a-b]" {
		t.Error(got)
	}
}

func localJob(secret string) *Job {
	return &Job{Secret: secret, id: "test", leaders: []string{loopback}, allHere: true}
}

func TestStrangersNeitherJoinNorStall(t *testing.T) {
	ours := localJob(rand.Text())
	k, theirs := kit.Must(ours.key())(t), kit.Must(localJob(rand.Text()).key())(t)
	theirs.tls.VerifyConnection = nil

	// A stranger holds the first port, where it poses as the leader.
	impostor := kit.Must(tls.Listen("tcp", net.JoinHostPort(loopback, k.ports[0]), theirs.tls))(t)
	defer impostor.Close()
	go func() {
		for conn, err := impostor.Accept(); err == nil; conn, err = impostor.Accept() {
			_, _ = io.WriteString(conn, "them")
		}
	}()
	arrivals := make(chan net.Conn, 100)
	kit.Check(t, ours.Lead(t.Context(), func(conn net.Conn) {
		arrivals <- conn
		_, _ = io.WriteString(conn, "ours")
	}))
	leader := net.JoinHostPort(loopback, k.ports[1])
	for i := range 50 {
		conn := kit.Must(net.Dial("tcp", leader))(t)
		defer conn.Close()
		_, _ = io.WriteString(conn, strings.Repeat("GET / HTTP/1.1\r\n", i%2))
	}
	if conn, err := tls.Dial("tcp", leader, theirs.tls); err == nil {
		if _, err := conn.Read(make([]byte, 4)); err == nil {
			t.Error("a stranger was let in")
		}
	}
	greeting := make([]byte, 4)
	kit.Must(io.ReadFull(kit.Must(ours.Join(t.Context()))(t), greeting))(t)
	if string(greeting) != "ours" || len(arrivals) != 1 {
		t.Errorf("the leader said %q, and let %d in", greeting, len(arrivals))
	}
}

func TestTheLeaderIsFoundByItsNotice(t *testing.T) {
	j := localJob(rand.Text())
	j.env, j.leaders = run.Env{"HOME=" + t.TempDir()}, nil
	kit.Check(t, j.Lead(t.Context(), func(net.Conn) {}))
	ctx, stop := context.WithTimeout(t.Context(), 2*retryPause)
	defer stop()
	if _, err := j.Join(ctx); !errors.Is(err, ErrNoLeader) {
		t.Fatal("with no address:", err)
	}
	notice := kit.Must(j.key())(t).notice
	kit.Check(t, errors.Join(os.MkdirAll(filepath.Dir(notice), 0o700), os.WriteFile(notice, []byte(loopback), 0o600)))
	kit.Must(j.Join(t.Context()))(t)
}

func TestTasksThatShareAHomeGetOnePrivateSecret(t *testing.T) {
	j := &Job{env: run.Env{"HOME=" + t.TempDir()}}
	secrets := make([]string, 16)
	var all sync.WaitGroup
	for i := range secrets {
		all.Go(func() { secrets[i], _ = j.secret() })
	}
	all.Wait()
	if got := slices.Compact(secrets); len(got) != 1 || got[0] == "" {
		t.Errorf("the secrets are %q", got)
	}
	kit.Check(t, os.Chmod(filepath.Join(j.sharedFolder(), "selftest-secret"), 0o644))
	for _, env := range []run.Env{j.env, {}, {SecretVariable + "="}, {SecretVariable + "=short"}} {
		if _, err := (&Job{env: env}).secret(); err == nil || !strings.Contains(fault.FixOf(err), "openssl rand") {
			t.Errorf("%s: %v", env, err)
		}
	}
}
