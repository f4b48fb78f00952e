// Package logs makes long logs of the kinds that people give to `explain`, for its benchmarks.
package logs

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
)

// Kind is a sort of log.
type Kind string

// Kinds lists them all.
var Kinds = []Kind{"NCCL's INFO lines", "a job's errors", "a compiler's errors"}

// In a line, # stands for a number, % for an address and ~ for a name, all chosen at random.
var lines = map[Kind][]string{
	Kinds[0]: {
		"node#:#:# [#] NCCL INFO Channel #/0 : #[#] -> #[#] via P2P/IPC",
		"node#:#:# [#] NCCL INFO Channel #/0 : #[#] -> #[#] [send] via NET/IB/#/GDRDMA",
		"node#:#:# [#] NCCL INFO AllReduce: opCount # sendbuff % recvbuff % count # datatype 7 op 0 root 0 comm % [nranks=#] stream %",
		"node#:#:# [#] NCCL INFO Trees [0] #/-1/-1->#-># [1] #/-1/-1->#->#",
		"node#:#:# [#] NCCL INFO NET/Plugin: Failed to find ncclCollNetPlugin_v8 symbol.",
		"node#:#:# [#] NCCL INFO cudaDriverVersion 12040",
		"node#:#:# [#] NCCL INFO NCCL version 2.21.5+cuda12.4",
		"node#:#:# [#] NCCL INFO ncclCommInitRank comm % rank # nranks # cudaDev # busId # commId % - Init COMPLETE",
	},
	Kinds[1]: {
		"node#:#:# [#] misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer node#<#>",
		"node#:#:# [#] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 192.0.2.#<#> with error 12, opcode 0, len #",
		"[rank#]:[E# ProcessGroupNCCL.cpp:683] [Rank #] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=#, OpType=ALLREDUCE)",
		"[rank#]: torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, unhandled system error, NCCL version 2.21.5",
		"[rank#]: Last error:",
		`[rank#]:   File "/env/lib/python3.11/site-packages/torch/~.py", line #, in ~`,
		"[rank#]: RuntimeError: ~ failed for step #",
	},
	Kinds[2]: {
		"~.cc:#:#: error: '~' was not declared in this scope",
		"~.cc:#:#: error: no matching function for call to '~(int&, const char [#])'",
		"~.cu(#): error: identifier \"~\" is undefined",
		"/usr/bin/ld: ~.o: undefined reference to `~'",
		"[#/7000] Building CUDA object caffe2/CMakeFiles/torch_cuda.dir/~.cu.o",
		"make[#]: *** [Makefile:#: ~.o] Error 1",
	},
}

// Make returns a log of at least that size. It is the same every time.
func Make(kind Kind, size int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	var log bytes.Buffer
	for log.Len() < size {
		for _, c := range lines[kind][random.IntN(len(lines[kind]))] + "\n" {
			switch c {
			case '#':
				fmt.Fprint(&log, random.IntN(1000))
			case '%':
				fmt.Fprintf(&log, "%#x", random.Int64N(1<<47))
			case '~':
				log.WriteString(name(random))
			default:
				log.WriteRune(c)
			}
		}
	}
	return log.Bytes()
}

func name(random *rand.Rand) string {
	var letters strings.Builder
	for range 10 {
		letters.WriteByte('a' + byte(random.IntN(26)))
	}
	return letters.String()
}
