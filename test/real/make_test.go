package real

import (
	"os"
	"slices"
	"testing"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/elfx"
)

// withOptions returns the miniature project with two of NCCL's make options.
func withOptions(s *kit.Shell) string {
	source := mini(s, "new")
	s.Write(source+"/makefiles/settings.mk", string(kit.Must(os.ReadFile(source+"/makefiles/settings.mk"))(s.T))+
		"TRACE ?= 0\nMLX5DV ?= 0\nifneq ($(TRACE), 0)\nCXXFLAGS += -DENABLE_TRACE\nendif\n")
	s.Write(source+"/src/trace.cc", "#ifdef ENABLE_TRACE\nextern const char traced[] = \"tracing is on\";\n#endif\n")
	return "-source=" + source
}

func TestMakeOptionsReachTheLibraryAndTheLock(t *testing.T) {
	s := k80Shell(t)
	source := withOptions(s)
	ordinary, traced := build(s, source), build(s, source, "-make=TRACE=1")
	if elfx.HasText(ordinary.Library, "tracing is on") || !elfx.HasText(traced.Library, "tracing is on") || ordinary.Key == traced.Key {
		t.Fatalf("without the option: %+v\nwith it: %+v", ordinary, traced)
	}
	s.Run("lock", source, "-make= trace = On ").Want(0)
	if locked := plan(s, source, "-lock=ncclbuild.lock"); *locked.Key != traced.Key || !slices.Equal(locked.Make, []string{"TRACE=1"}) {
		t.Errorf("the lock gives %+v", locked)
	}
	s.Run("plan", source, "-lock=ncclbuild.lock", "-make=MLX5DV=1").Want(3, "would differ from the lock", "make trace=1")
	s.With("TRACE=1").Run("build", source).Want(0, "TRACE is ignored", "-make=TRACE=1", string(ordinary.Key))
}

func TestMakeOptionsAreCheckedBeforeCompiling(t *testing.T) {
	s := k80Shell(t)
	source, before := withOptions(s), makeRuns(s)
	s.Run("plan", source, "-make=TRCE=1").Want(2, "no option TRCE", "MLX5DV, TRACE")
	// The downloaded compiler never sees the system's headers, whatever is installed.
	s.Run("build", source, "-make=MLX5DV=1", "-arch=70", "-cuda="+cuda(t, "12.6").toolkit).
		Want(3, "MLX5DV=1 cannot be built", "infiniband/mlx5dv.h", "libibverbs-dev", "-cxx")
	if makeRuns(s) != before {
		t.Error("make was run")
	}
}

func TestAnEditOfTheHostCodeKeepsTheSpeedUps(t *testing.T) {
	s := sharing(shell(t))
	real, clone := cuda(t, "12.6"), s.Path("clone")
	kit.Check(t, os.CopyFS(clone, os.DirFS(real.source)))
	edit := func(file string) { s.Write(clone+file, string(kit.Must(os.ReadFile(clone+file))(t))+"// edited\n") }
	options := []string{"-arch=70", "-cuda=" + real.toolkit, "-source=" + clone}

	edit("/src/misc/utils.cc")
	if p := plan(s, append(options, "-make=TRACE=1 RDMA_CORE=1")...); !p.Fast || p.Pinned {
		t.Errorf("after an edit of a host file: %+v", p)
	}
	s.Run(append([]string{"plan", "-make=DEBUG=1"}, options...)...).Want(0, "off, so compiling takes longer: ", "with the option DEBUG")
	patch := s.Write("new.patch", "--- /dev/null\n+++ b/src/device/new.h\n@@ -0,0 +1 @@\n+// new\n")
	s.Run(append([]string{"plan", "-patch=" + patch}, options...)...).Want(0, "off, so compiling takes longer: ", "with a patch to the GPU code")
	edit("/src/device/generate.py")
	s.Run(append([]string{"plan"}, options...)...).Want(0, "off, so compiling takes longer: ", "for this source on CUDA 12")
}

func TestTheBytesDoNotDependOnWhetherNVPruneIsInstalled(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	prefix, source := condaLike(s), mini(s, "new")
	// Makefiles look for a program in the toolkit, or on PATH.
	appendTo(s, source+"/src/Makefile", `
all: $(LIB)/pruned.o
$(LIB)/pruned.o: $(LIB)/libnccl_static.a
	cp $(BUILDDIR)/obj/init.o $@
	for p in $(wildcard $(CUDA_HOME)/bin/nvprune) $$(which nvprune); do $$p --no-relocatable-elf $@ -o $@.new && mv $@.new $@; done
`)
	options := []string{"-cuda=" + prefix, "-source=" + source}
	first := build(s, options...)
	for _, dir := range []string{prefix + "/bin", "bin"} {
		s.Write(dir+"/nvprune", "#!/bin/sh\necho pruned > $4\n")
	}
	sameFiles(t, first, build(s.With("NCCLBUILD_HOME="+s.Path("other")), options...))
	if !elfx.HasMagic(first.Dir + "/lib/pruned.o") {
		t.Error("the object is damaged")
	}
}
