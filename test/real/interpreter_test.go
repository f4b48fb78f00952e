package real

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/test/simulator"
)

func TestCITheInterpreterOnKnownKernels(t *testing.T) {
	t.Parallel()
	s, toolkit, source := shell(t), cuda(t, "12.6").toolkit, kit.Testdata(t, "known.cu")
	s.Exec(toolkit+"/bin/nvcc", "-c", "-o", "known.o", source, "-ccbin="+kit.Program(t, "g++"),
		"-gencode=arch=compute_52,code=[sm_52,compute_52]", "-gencode=arch=compute_80,code=[sm_80,compute_80]").Want(0)
	known := simulator.LinkProgram(t, s.Path("known.o"), toolkit)
	m40, a100 := known.On(s, simulator.Machine{Card: simulator.M40}), known.On(s, simulator.Machine{Card: simulator.A100})

	var onA100 string
	for _, kernel := range []string{"integers", "bits", "floats", "shortFloats", "conversions", "sharedMemory", "warps", "calls"} {
		m40.Exec(known.Path, kernel).Want(0, "right: ")
		onA100 += a100.Exec(known.Path, kernel).Want(0).Stdout
	}
	for i, line := range strings.Split(string(kit.Must(os.ReadFile(source))(t)), "\n") {
		expects := strings.HasPrefix(line, " ") && strings.Contains(line, "EXPECT(")
		if expects && !strings.Contains(onA100, fmt.Sprintf("right: line %d\n", i+1)) {
			t.Errorf("no thread reached line %d: %s", i+1, line)
		}
	}

	t.Log("what the interpreter lacks, and what a GPU would refuse, fails with the instruction's text")
	for kernel, shows := range map[string][]string{
		"unknownInstruction": {"the interpreter lacks the instruction: `sqrt.rn.f32 %f", "failed: an illegal instruction"},
		"unknownRounding":    {"the interpreter lacks the instruction: `add.rz.f32 %f"},
		"unknownRegister":    {"the interpreter lacks the instruction", "%clock64"},
		"pastTheEnd":         {"illegal address", "`st.global.u64 ", "failed: an illegal memory access"},
		"misaligned":         {"`st.global.u32 ", "failed: misaligned address"},
		"mismatchedBarriers": {"every thread of a block waits at a barrier", "`bar.sync "},
	} {
		m40.Exec(known.Path, kernel).Want(1, shows...)
	}
}
