package batch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestPackKeepsNeighboursTogetherAndKernelsAlone(t *testing.T) {
	plain, kernel, empty := class{}, class{kernels: true}, class{empty: true}
	var got []string
	for _, group := range pack([]file{
		{name: "a", class: plain, weight: 10}, {name: "b", class: empty}, {name: "c", class: plain, weight: 10}, {name: "d", class: plain, weight: 9},
		{name: "e", class: kernel, weight: 2}, {name: "f", class: kernel, weight: 1}, {name: "g", class: plain, weight: 3}, {name: "h", class: empty},
	}) {
		var names strings.Builder
		for _, f := range group {
			names.WriteString(f.name)
		}
		got = append(got, names.String())
	}
	if want := []string{"ac", "d", "g", "e", "f", "bh"}; !slices.Equal(got, want) {
		t.Errorf("%v, want %v", got, want)
	}
}

func TestWhichFilesAreEmptyBeforeSM90(t *testing.T) {
	kernel := func(body string) string { return "__global__ void k() {\n" + body + "}\n" }
	const function, work = "DEFINE_ncclDevFunc(a)", "  ncclSymkRun_A();"
	for name, c := range map[string]struct {
		body  string
		empty bool
	}{
		"a guarded function":               {forSM90(function), true},
		"one of two functions is guarded":  {forSM90(function) + function + "\n", false},
		"a guarded kernel":                 {kernel(forSM90(work)), true},
		"only a statement is guarded":      {kernel(forSM90("wait();") + work + "\n"), false},
		"a statement and the work":         {kernel(forSM90("wait();") + forSM90(work)), true},
		"two guards in one of two kernels": {kernel(forSM90("wait();")+forSM90(work)) + kernel(work+"\n"), false},
		"the work has another condition":   {kernel(forSM90("wait();") + "#if OTHER\n" + work + "\n#endif\n"), false},
	} {
		if empty := classOf(t, c.body, false, Strict).empty; empty != c.empty {
			t.Errorf("%s: empty is %t", name, empty)
		}
	}
}

func TestWhichAlgorithmsMayShareABatch(t *testing.T) {
	function := func(element, algorithm, protocol string) string {
		return "DEFINE_ncclDevFunc(f_" + element + ", coll, op, " + element + ", NCCL_ALGO_" + algorithm + ", NCCL_PROTO_" + protocol + ")\n"
	}
	ring, nvls := function("u8", "RING", "LL"), forSM90(function("i64", "NVLS", "SIMPLE"))
	for name, c := range map[string]struct {
		first, second string
		hopper, share bool
	}{
		"another type":                     {ring, function("f32", "RING", "LL"), true, true},
		"another protocol":                 {ring, function("u8", "RING", "SIMPLE"), false, false},
		"another algorithm":                {nvls, ring, true, false},
		"one more algorithm":               {nvls, nvls + ring, true, false},
		"one more that has no code":        {ring, nvls + ring, false, true},
		"the same, but only from sm_90 on": {ring, forSM90(ring), true, true},
	} {
		if share := classOf(t, c.first, c.hopper, Strict) == classOf(t, c.second, c.hopper, Strict); share != c.share {
			t.Errorf("%s: share is %t", name, share)
		}
		if classOf(t, c.first, c.hopper, Loose) != classOf(t, c.second, c.hopper, Loose) {
			t.Errorf("%s: the batches of methods 1 to 3 have changed", name)
		}
	}
}

func forSM90(line string) string {
	return "#if __CUDA_ARCH__ >= 900\n" + strings.TrimSuffix(line, "\n") + "\n#endif\n"
}

// classOf returns the class of a generated file with that body.
func classOf(t *testing.T, body string, hopper bool, criteria Criteria) class {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a.cu"), []byte("#include \"a.h\"\n"+body), 0o644); err != nil {
		t.Fatal(err)
	}
	f, ok := readFile(dir, ".", "a.cu", "obj/a.cu.o:\n\tcompile $(OBJDIR)/./a.cu\n", hopper, criteria)
	if !ok {
		t.Fatalf("%q was not read", body)
	}
	return f.class
}

func TestOnlyUnderstoodSourcesGetATwin(t *testing.T) {
	for body, want := range map[string]bool{
		"#if X\nDEFINE_ncclDevFunc(a, b)\n#endif\n": true,
		"DEFINE_ncclDevFunc(a, b)\nint host;\n":     false,
		"DEFINE_ncclDevKernel(a, b)\n":              false, // this common.h does not show its parameters
	} {
		if twin, _ := hostTwin(body, ""); (twin != "") != want {
			t.Errorf("%q: twin %q", body, twin)
		}
	}
}
