package simulator

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
)

// Card is a kind of GPU with its driver. The figures are from documentation.
type Card struct {
	Name        string
	PCIID       int
	Capability  int // as 52
	Driver      string
	DriverCUDA  int // the newest CUDA that the driver supports, as 12020
	Processors  int
	SharedOptIn int // the most shared memory that a block may ask for
	Pools       bool
}

// The cards.
var (
	K80  = Card{"Tesla K80", 0x102D, 37, "470.256.02", 11040, 13, 49152, false}
	M40  = Card{"Tesla M40", 0x17FD, 52, "535.183.01", 12020, 24, 49152, false}
	A100 = Card{"NVIDIA A100-PCIE-40GB", 0x20F1, 80, "570.133.20", 12080, 108, 166912, true}
)

// WithPools returns the card as it would be if it had memory pools.
func (c Card) WithPools() Card {
	c.Pools = true
	return c
}

// Machine describes a simulated machine, or all the nodes that a launcher starts. It needs only a Card.
type Machine struct {
	Card    Card
	GPUs    int  // 2 by default, and at most 8
	NoPeers bool // the GPUs cannot reach each other's memory, so NCCL uses shared memory

	// Host names the machine to NCCL, which uses sockets between different hosts. HostFrom is instead a variable from which
	// each process takes the name, such as SLURMD_NODENAME or OMPI_COMM_WORLD_RANK.
	Host, HostFrom string

	// Planted is a file from Plant, which runs in place of the binary's own PTX: on the host PlantedOn, or else on all.
	Planted, PlantedOn string

	// Patience is for how many seconds a kernel may only wait, before it fails and tells where. It is 120 by default.
	Patience int

	// Log names a file to which each process adds a line for each "call", "refused" call, device "function" that ran, and
	// call that "waited" for a busy device.
	Log string
}

// Env returns the variables to add to a shell's, so that the binary finds itself on that machine. None has a space or a quote
// unless the shell's PATH has, and none must be unset, so they can be handed to srun, mpirun -x, or env after ssh.
func (b *Binary) Env(s *kit.Shell, m Machine) run.Env {
	s.T.Helper()
	gpus := cmp.Or(m.GPUs, 2)
	if m.Card.Capability == 0 || gpus < 1 || gpus > 8 {
		s.T.Fatalf("a simulated machine needs a card, and 1 to 8 of them: %+v", m)
	}
	bin := kit.Must(newFolder())(s.T)
	s.Write(bin+"/nvidia-smi", smiScript(m.Card, gpus))
	var visible []string
	for device := range gpus {
		visible = append(visible, strconv.Itoa(device))
	}
	digit := map[bool]string{false: "0", true: "1"}
	return run.Env{
		"PATH=" + bin + ":" + s.Env.Get("PATH"),
		"LD_LIBRARY_PATH=" + strings.TrimSuffix(b.driver+":"+s.Env.Get("LD_LIBRARY_PATH"), ":"),
		"CUDA_VISIBLE_DEVICES=" + strings.Join(visible, ","), // in place of kit.NoUsableGPU

		// Left alone, NCCL would use the machine's real network, load plugins, and listen on a fixed port.
		"NCCL_SOCKET_IFNAME==lo", "NCCL_SOCKET_FAMILY=AF_INET", "NCCL_NET=Socket", "NCCL_NET_PLUGIN=none", "NCCL_IB_DISABLE=1",
		"NCCL_RAS_ENABLE=0",

		fmt.Sprint("SIM_GPUS=", gpus),
		"SIM_PEERS=" + digit[!m.NoPeers],
		fmt.Sprint("SIM_CAPABILITY=", m.Card.Capability),
		fmt.Sprint("SIM_DRIVER_CUDA=", m.Card.DriverCUDA),
		fmt.Sprint("SIM_PROCESSORS=", m.Card.Processors),
		fmt.Sprint("SIM_SHARED_OPTIN=", m.Card.SharedOptIn),
		"SIM_POOLS=" + digit[m.Card.Pools],
		"SIM_HOST=" + m.Host,
		"SIM_HOST_FROM=" + m.HostFrom,
		"SIM_PTX=" + b.ptx,
		"SIM_KERNELS=" + b.kernels,
		"SIM_PLANTED=" + m.Planted,
		"SIM_PLANTED_ON=" + m.PlantedOn,
		fmt.Sprint("SIM_PATIENCE=", cmp.Or(m.Patience, 120)),
		"SIM_LOG=" + m.Log,
	}
}

// On returns a shell whose programs run on that machine.
func (b *Binary) On(s *kit.Shell, m Machine) *kit.Shell {
	s.T.Helper()
	return s.With(b.Env(s, m)...)
}

// Exercise runs a scenario of exercise.py on the library, with so many ranks. Each has its number in the variable RANK.
func (b *Binary) Exercise(s *kit.Shell, m Machine, scenario string, ranks int) kit.Result {
	s.T.Helper()
	return b.ExerciseWith(s, m, nil, scenario, ranks)
}

// ExerciseWith is Exercise with variables that overrule the machine's own.
func (b *Binary) ExerciseWith(s *kit.Shell, m Machine, env run.Env, scenario string, ranks int) kit.Result {
	s.T.Helper()
	script := filepath.Join(kit.Must(unpackedSources())(s.T), "exercise.py")
	return b.On(s, m).With(env...).Exec(kit.Program(s.T, "python3"), script, b.Path, scenario, strconv.Itoa(ranks))
}

// smiScript answers the one query that ncclbuild makes, with and without the field that drivers before 510 lack.
func smiScript(card Card, gpus int) string {
	const query = "--query-gpu=name,pci.bus_id,pci.device_id,driver_version"
	rows := func(more string) string {
		var commands string
		for device := range gpus {
			commands += fmt.Sprintf("echo '%s, 00000000:F%d:00.0, 0x%04X10DE, %s%s'; ", card.Name, device, card.PCIID, card.Driver, more)
		}
		return commands + "exit"
	}
	withCapability := rows(fmt.Sprintf(", %d.%d", card.Capability/10, card.Capability%10))
	if dotted.Find(card.Driver).Satisfies("< 510") {
		withCapability = `echo 'Field "compute_cap" is not a valid field to query.'`
	}
	return fmt.Sprintf("#!/bin/sh\ncase $1 in\n%s) %s;;\n%[1]s,compute_cap) %[3]s;;\nesac\nexit 2\n", query, rows(""), withCapability)
}

// StandInForSelftest makes the ranks of the shell's selftest load this library, whichever file ncclbuild has chosen and judged.
// An artifact's own libnccl.so.2 holds NVIDIA's runtime, which the stand-in for the driver cannot serve.
func (b *Binary) StandInForSelftest(s *kit.Shell) {
	s.T.Helper()
	s.Write("bin/python3", fmt.Sprintf(`#!/bin/sh
for word; do
	shift
	case $word in '{"library":'*) word='{"library":%q,'${word#*,} ;; esac
	set -- "$@" "$word"
done
exec %s "$@"
`, b.Path, kit.Program(s.T, "python3")))
}
