package real

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/verify/compare"
)

// planted builds variants of testdata/planted.cu. A variant compiles only the part that it changes.
type planted struct {
	*kit.Shell
	objects []string
}

const plantedTargets = "-gencode=arch=compute_37,code=[sm_37,compute_37]"

func (p planted) nvcc(args ...string) string {
	p.T.Helper()
	output := kit.Must(os.MkdirTemp(p.Dir, "nvcc"))(p.T) + "/planted.o"
	p.Exec("/usr/bin/nvcc", append(args, "-ccbin=g++-11", "-Wno-deprecated-gpu-targets", "-Xcompiler=-fPIC,-fvisibility=hidden", "-o", output)...).Want(0)
	return output
}

func (p planted) with(part int, flags ...string) planted {
	mode := "-dc"
	if part == 4 {
		mode = "-c"
	}
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "-gencode") }) {
		flags = append(flags, plantedTargets)
	}
	p.objects = slices.Clone(p.objects)
	p.objects[part-1] = p.nvcc(append(flags, mode, fmt.Sprint("-DPART=", part), kit.Testdata(p.T, "planted.cu"))...)
	return p
}

func (p planted) link() compare.Library {
	objects := append(slices.Clone(p.objects), p.nvcc(append([]string{plantedTargets, "-dlink"}, p.objects...)...))
	dir := kit.Must(os.MkdirTemp(p.Dir, "lib"))(p.T)
	p.Exec("g++-11", append(objects, "-shared", "-o", dir+"/libnccl.so")...).Want(0)
	p.Exec("ar", append([]string{"q", dir + "/libnccl_static.a"}, objects...)...).Want(0)
	return compare.Library{Name: "one", Shared: dir + "/libnccl.so"}
}

func TestCIEachCheckSeesAPlantedChange(t *testing.T) {
	t.Parallel()
	s := shell(t)
	debianCUDA(t)
	base := planted{s, make([]string, 4)}.with(1).with(2).with(3).with(4)
	original := base.link()

	// The other order of the files moves their constants, and changes the instructions that read them.
	reordered := planted{s, []string{base.objects[1], base.objects[0], base.objects[2], base.objects[3]}}.link()
	reads := func(library compare.Library) (lines []string) {
		for line := range strings.Lines(s.Exec("cuobjdump", "-sass", library.Shared).Want(0).Stdout) {
			if strings.Contains(line, "c[0x2]") {
				lines = append(lines, line)
			}
		}
		return slices.Sorted(slices.Values(lines))
	}
	if slices.Equal(reads(original), reads(reordered)) {
		t.Fatal("the constants did not move")
	}

	unregistered := base.with(4)
	s.Exec("objcopy", "--remove-section=.init_array", unregistered.objects[3]).Want(0)

	for name, c := range map[string]struct {
		library compare.Library
		want    []compare.Check
	}{
		"constants that moved":      {reordered, nil},
		"another instruction":       {base.with(1, "-DOPERATOR=*=").link(), []compare.Check{compare.MachineCode}},
		"another constant":          {base.with(1, "-DFACTOR=1.2345678901235").link(), []compare.Check{compare.Constants}},
		"more shared memory":        {base.with(3, "-DSHARED=128").link(), []compare.Check{compare.Resources}},
		"a table in another order":  {base.with(3, `-DTABLE=second\,first`).link(), []compare.Check{compare.Variables}},
		"a kernel with no PTX":      {base.with(4, "-gencode=arch=compute_37,code=sm_37").link(), []compare.Check{compare.PTX}},
		"a kernel never registered": {unregistered.link(), []compare.Check{compare.Registrations}},
		"another export":            {base.with(3, "-DEXPORT=ncclReduce").link(), []compare.Check{compare.Exports}},
	} {
		tools := compare.Tools{Cuobjdump: "/usr/bin/cuobjdump", CXX: "/usr/bin/g++-11"}
		report := kit.Must(compare.Libraries(t.Context(), tools, s.Dir, original, c.library))(t)
		var failed []compare.Check
		for _, outcome := range report {
			if len(outcome.Differences) > 0 || outcome.Skipped != "" {
				failed = append(failed, outcome.Check)
			}
		}
		if !slices.Equal(failed, c.want) {
			t.Errorf("%s: %v", name, report)
		}
	}
}

func TestSpeedUpsInTheLayoutBefore219(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "typed")
	// Of the eight compiles, three broadcasts and the average of floats have no code.
	const withPTX = "-arch=3.7+PTX"
	slow, fast := build(s, "-source="+source, "-fast=off", withPTX), build(s, "-source="+source, "-fast=on", withPTX)
	if objects := func(r builder.Result) int { return r.Stats.Compiled + r.Stats.Reused }; objects(fast) != objects(slow)-4 {
		t.Errorf("%d objects with the speed-ups, and %d without", objects(fast), objects(slow))
	}
	sameAsPlainMake(t, s.Run("verify", "-plain", "-json", "-source="+source, "-fast=on", withPTX).Want(0, fast.Dir))
	s.Run("build", "-source="+mini(s, "old"), "-fast=on").Want(2, "cannot be built with the speed-ups", "-fast=off")
}

func TestVerifyPlainReportsADifference(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "old")
	// Only ncclbuild sets CUDA_MAJOR for this project, so the two builds differ.
	settings := source + "/makefiles/settings.mk"
	s.Write(settings, string(kit.Must(os.ReadFile(settings))(t))+"NVCUFLAGS += $(if $(CUDA_MAJOR),-Dproduct=renamed)\n")
	s.Run("verify", "-plain", "-source="+source).Want(1, "only plain make's library has sm_37 _Z7productPf", "differs from plain make's", "CPU seconds")
}
