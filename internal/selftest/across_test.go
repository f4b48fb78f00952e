package selftest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/selftest/meeting"
)

// aTask is what a test may change of one task before it starts.
type aTask struct {
	Test
	unready error
	// instead runs in place of the task's own part.
	instead func(context.Context, *meeting.Job)
}

// underSrun runs a task on each of the nodes n1 to n3, with one GPU each, and returns their results.
func underSrun(t *testing.T, change func(s *kit.Shell, node string, task *aTask)) (results []Result) {
	s, test := standIns(t, "DEVICES=1", "NCCL_SOCKET_IFNAME=lo", "SLURM_STEP_NUM_TASKS=3", "SLURM_STEP_ID="+rand.Text(), "SLURM_STEP_NODELIST=n[1-3]")
	s.Write("bin/scontrol", "#!/bin/sh\necho NodeName=n1 NodeAddr=127.0.0.1\n") // so that no name is looked up
	results = make([]Result, 3)
	var all sync.WaitGroup
	for i := range results {
		task, node := aTask{Test: test}, fmt.Sprint("n", i+1)
		task.Machine.Env = task.Machine.Env.With(fmt.Sprint("SLURM_PROCID=", i), "SLURMD_NODENAME="+node)
		change(s, node, &task)
		job := kit.Must(meeting.Find(t.Context(), task.Machine.Env))(t)
		if task.instead != nil {
			go task.instead(t.Context(), job)
			continue
		}
		all.Go(func() {
			var err error
			if results[i], err = task.RunAcross(t.Context(), job, task.unready); (err != nil) != (results[i].AllReduce == Failed) {
				t.Errorf("%s: %+v, %v", node, results[i], err)
			}
		})
	}
	all.Wait()
	return results
}

func (task *aTask) set(variable string) { task.Machine.Env = task.Machine.Env.With(variable) }

func withOtherBytes(s *kit.Shell, task *aTask) {
	task.Library = s.Write("other.so", string(kit.Must(os.ReadFile(task.Library))(s.T))+"x")
}

func TestTheTasksRunOneAllReduce(t *testing.T) {
	results := underSrun(t, func(s *kit.Shell, node string, task *aTask) {
		if task.Recipe = "one source"; node == "n2" {
			task.set("DEVICES=2")
			withOtherBytes(s, task)
		}
	})
	for _, r := range results {
		if r.AllReduce != Passed || r.Ranks != 4 || r.Collectives[0].BusGBPerSecond <= 0 {
			t.Fatalf("%+v", r)
		}
	}
	if nodes := results[0].Nodes; len(nodes) != 3 || nodes[1].Name != "n2" || nodes[1].Ranks != 2 {
		t.Errorf("%+v", nodes)
	}
}

func TestTasksOnOneNodeDivideItsGPUs(t *testing.T) {
	for _, devices := range []int{1, 2, 4} {
		t.Run(fmt.Sprint(devices), func(t *testing.T) {
			r := underSrun(t, func(_ *kit.Shell, _ string, task *aTask) {
				task.set("SLURMD_NODENAME=n1")
				task.set(fmt.Sprint("DEVICES=", devices))
			})[0]
			if r.AllReduce != Passed || r.GPUs != devices {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestWithNoGPUAnywhereTheTestIsSkipped(t *testing.T) {
	if r := underSrun(t, func(_ *kit.Shell, _ string, task *aTask) { task.Hardware.GPUs = nil })[1]; r.AllReduce != Skipped || r.Reason != noGPU {
		t.Errorf("%+v", r)
	}
}

func TestTheNodeAtFaultIsNamed(t *testing.T) {
	// comesAndThen introduces a task that has a GPU, and then leaves its connection to a fault.
	comesAndThen := func(task *aTask, fault func(net.Conn)) {
		task.instead = func(ctx context.Context, job *meeting.Job) {
			if conn, err := job.Join(ctx); err == nil {
				sum, _ := files.Hash(task.Library)
				_ = json.NewEncoder(conn).Encode(message{Arrival: &arrival{job.Task, job.Node}})
				_ = json.NewEncoder(conn).Encode(message{Hello: &hello{Node: Node{Name: job.Node, SHA256: sum}, Buses: []string{"1"}}})
				fault(conn)
			}
		}
	}
	for name, c := range map[string]struct {
		spoil   func(*kit.Shell, *aTask)
		timeout time.Duration
		says    string
	}{
		"another library": {withOtherBytes, 0, "different libraries: NCCL 2.29.7 ("},
		"no library":      {func(_ *kit.Shell, task *aTask) { task.unready = errors.New("there is no NCCL") }, 0, "on n2: there is no NCCL"},
		"no GPU":          {func(_ *kit.Shell, task *aTask) { task.Hardware.GPUs = nil }, 0, "on n2 there is no GPU"},
		"a crash":         {func(_ *kit.Shell, task *aTask) { task.set("FAULT=crash") }, 0, "on n2, rank 1, all-reduce: python3: signal: aborted"},
		"another secret":  {func(_ *kit.Shell, task *aTask) { task.set(meeting.SecretVariable + "=" + rand.Text()) }, 30 * time.Second, "nothing was heard from n2"},
		"it dies": {func(_ *kit.Shell, task *aTask) {
			comesAndThen(task, func(conn net.Conn) { _ = conn.Close() })
		}, 0, "n2 ended without a result"},
		"it freezes": {func(_ *kit.Shell, task *aTask) {
			comesAndThen(task, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		}, 45 * time.Second, "n2 fell silent"},
	} {
		t.Run(name, func(t *testing.T) {
			results := underSrun(t, func(s *kit.Shell, node string, task *aTask) {
				if task.Timeout = c.timeout; node == "n2" {
					c.spoil(s, task)
				}
			})
			for _, r := range []Result{results[0], results[2]} {
				if r.AllReduce != Failed || !strings.Contains(r.Reason, c.says) || !strings.Contains(r.Reason, "n2") {
					t.Errorf("%+v", r)
				}
			}
			if atFault := slices.DeleteFunc(results[0].Nodes, func(n Node) bool { return n.Fault == "" }); len(atFault) != 1 || atFault[0].Name != "n2" {
				t.Errorf("at fault: %+v", atFault)
			}
		})
	}
}

func TestAMissingLeaderIsNamed(t *testing.T) {
	r := underSrun(t, func(_ *kit.Shell, node string, task *aTask) {
		if task.Timeout = time.Second; node == "n1" {
			task.instead = func(context.Context, *meeting.Job) {}
		}
	})[2]
	if !strings.HasPrefix(r.Reason, "task 0, on n1, did not answer n3") {
		t.Errorf("%+v", r)
	}
}

func TestALeaderWhoseOwnLibraryHangsIsNamed(t *testing.T) {
	for _, r := range underSrun(t, func(_ *kit.Shell, node string, task *aTask) {
		if task.Timeout = 30 * time.Second; node == "n1" {
			task.set("NEVER_LOADS=1")
		}
	}) {
		if !strings.HasPrefix(r.Reason, "on n1, loading the library") {
			t.Errorf("%+v", r)
		}
	}
}
