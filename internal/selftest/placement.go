package selftest

import (
	"fmt"

	"ncclbuild/internal/base/run"
	"ncclbuild/toolchain"
)

// maxRanks keeps the test's sums exact in every type.
const maxRanks = 32

// bufferBytes is the size of the largest case, which also gives the bandwidth. The tests lower it.
var bufferBytes = 64 << 20

// placement says where each rank runs.
type placement struct {
	size  int // the ranks of the communicator, on all nodes
	ranks []seat
	gpus  int
	limit string // what the test cannot show in this placement
}

// seat is where one rank runs.
type seat struct {
	rank, device int
	env          run.Env
}

// place gives each GPU or MIG instance a rank. A single GPU gets two, since one rank exchanges nothing.
func (t Test) place(found report, migInstances []string) placement {
	env := t.Machine.Env
	switch {
	case len(migInstances) > 1:
		// A process can use only one instance, and the instances of a GPU cannot reach each other's memory.
		p := placement{gpus: min(len(migInstances), maxRanks), limit: "the ranks ran on MIG instances and talked over sockets, which limits the bandwidth"}
		for rank, uuid := range migInstances[:p.gpus] {
			p.add(0, asOwnHost(rank, env).With(toolchain.VisibleVariable+"="+uuid))
		}
		return p
	case len(found.Devices) > 1:
		p := placement{gpus: min(len(found.Devices), maxRanks)}
		for device := range p.gpus {
			p.add(device, nil)
		}
		return p
	case found.Devices[0].Exclusive:
		return alone("the GPU's compute mode allows only one process")
	case found.oldest() < 60:
		// One rank's kernel would wait for ever for the other's, which could not start.
		return alone("a GPU before Pascal cannot switch between two processes' kernels")
	}
	p := placement{gpus: 1, limit: "two ranks shared the one GPU and talked over sockets, which limits the bandwidth"}
	for rank := range 2 {
		p.add(0, asOwnHost(rank, env))
	}
	return p
}

func alone(why string) placement {
	p := placement{gpus: 1, limit: why + ", so one rank ran alone, and nothing was exchanged or added"}
	p.add(0, nil)
	return p
}

func (p *placement) add(device int, env run.Env) {
	p.ranks = append(p.ranks, seat{p.size, device, env})
	p.size++
}

// asOwnHost makes NCCL take a rank for one on another machine. It refuses two ranks with the same host and bus address.
func asOwnHost(rank int, users run.Env) run.Env {
	env := run.Env{fmt.Sprint("NCCL_HOSTID=ncclbuild-selftest-", rank), "NCCL_NET=Socket", "NCCL_IB_DISABLE=1", "NCCL_NVLS_ENABLE=0", "NCCL_MNNVL_ENABLE=0"}
	if users.Get("NCCL_SOCKET_IFNAME") == "" {
		env = env.With("NCCL_SOCKET_IFNAME=lo")
	}
	return env
}
