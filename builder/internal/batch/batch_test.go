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
	forSM90 := func(line string) string { return "#if __CUDA_ARCH__ >= 900\n  " + line + "\n#endif\n" }
	kernel := func(body string) string { return "__global__ void k() {\n" + body + "}\n" }
	const function, work = "DEFINE_ncclDevFunc(a)", "ncclSymkRun_A();"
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
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "a.cu"), []byte("#include \"a.h\"\n"+c.body), 0o644); err != nil {
			t.Fatal(err)
		}
		f, ok := readFile(dir, ".", "a.cu", "obj/a.cu.o:\n\tcompile $(OBJDIR)/./a.cu\n", false, AroundTheWork)
		if !ok || f.class.empty != c.empty {
			t.Errorf("%s: read %t, empty %t", name, ok, f.class.empty)
		}
	}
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
