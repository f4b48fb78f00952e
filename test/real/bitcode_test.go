package real

import (
	"os"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
	"ncclbuild/internal/export"
)

const withBitcode = "-make=EMIT_LLVM_IR=1"

// appendTo adds text to a file of a source.
func appendTo(s *kit.Shell, path, text string) {
	s.Write(path, string(kit.Must(os.ReadFile(path))(s.T))+text)
}

// miniWithBitcode has a target ir.build, whose source would show its path and that of a system header if nothing hid them.
func miniWithBitcode(s *kit.Shell) string {
	source := mini(s, "new")
	s.Write(source+"/ir.h", "#include <cassert>\n#include <array>\nstatic __device__ int calls;\nextern \"C\" __device__ int ncclAt(int i) { assert(i < 2); return ++calls + i; }\n")
	appendTo(s, source+"/Makefile", `
EMIT_LLVM_IR ?= 0
ir.build: src.build
	$(CLANG) -x cuda --cuda-path=$(CUDA_HOME) --cuda-device-only --cuda-gpu-arch=sm_90 -I$(CUDA_INC) -c -emit-llvm $(abspath ir.h) -o $(BUILDDIR)/raw.bc
	$(OPT) --passes=inline $(BUILDDIR)/raw.bc | $(LLVM_DIS) | grep -v source_filename | $(LLVM_AS) -o $(BUILDDIR)/lib/libnccl_device.bc
`)
	return "-source=" + source
}

func TestSlowBitcodeIsBuiltWithAClangThatIsInTheKey(t *testing.T) {
	without := sharing(shell(t)).GPUs(kit.H100)
	real, llvm := cuda(t, "12.6"), part(t, parts.LLVM)+"/bin"
	s := without.With("PATH=" + without.Env.Get("PATH") + ":" + llvm)
	options := []string{withBitcode, "-cuda=" + real.toolkit, miniWithBitcode(s)}
	built := build(s, options...)
	elsewhere := s.With("NCCLBUILD_HOME=" + s.Path("another cache"))
	sameFiles(t, built, build(elsewhere, withBitcode, "-cuda="+real.toolkit, miniWithBitcode(s)))

	v := s.Venv("venv", true)
	s.Run(append([]string{"install", v.Option()}, options...)...).Want(0)
	s.Exec("cmp", built.Dir+"/"+artifact.DeviceBitcode, v.Site+"/nvidia/nccl/"+artifact.DeviceBitcode).Want(0)
	wheel := kit.JSON[export.Result](s.Run(append([]string{"export", "-json", "-format=wheel"}, options...)...).Want(0)).Path
	s.Exec(v.Python, "-m", "pip", "install", "--no-index", "--target=site", wheel).Want(0)
	s.Exec("cmp", built.Dir+"/"+artifact.DeviceBitcode, "site/nvidia/nccl/"+artifact.DeviceBitcode).Want(0)

	t.Log("another clang gives another key, and a lock takes its own")
	s.Run(append([]string{"lock"}, options...)...).Want(0)
	for _, name := range []string{"clang", "opt", "llvm-dis", "llvm-as"} {
		s.Write("bin/"+name, "#!/bin/sh\nexec "+llvm+"/"+name+` "$@"`+"\n")
	}
	if *plan(s, options...).Key == built.Key || *plan(s, append(options, "-lock=ncclbuild.lock")...).Key != built.Key {
		t.Error("the key does not follow the clang")
	}
	without.Run(append([]string{"plan", "-lock=ncclbuild.lock"}, options...)...).Want(3, "- clang ")
}

func TestSlowTheBitcodeOfRealNCCL(t *testing.T) {
	s := sharing(shell(t)).GPUs(kit.H100)
	real, llvm := cuda(t, "12.6"), part(t, parts.LLVM)+"/bin"
	s = s.With("PATH=" + s.Env.Get("PATH") + ":" + llvm)
	options := []string{withBitcode, "-cuda=" + real.toolkit, "-source=" + real.source, "-arch=80", "-only=SendRecv"}
	built := build(s, options...)
	s.Exec("sh", "-ec", `"$0" -o - "$1" | grep -q 'define.*@ncclGetPeerPointerTeam('`, llvm+"/llvm-dis", built.Dir+"/"+artifact.DeviceBitcode).Want(0)
	sameFiles(t, built, build(s.With("NCCLBUILD_HOME="+s.Path("another cache")), options...))
}

func TestBitcodeWithNoClangIsRefusedBeforeAnyDownload(t *testing.T) {
	s := shell(t)
	s.Write("bin/clang", "#!/bin/sh\necho 14.0.6\n")
	s.With("PATH="+s.Path("bin")).Exec(kit.Binary(t), "build", "-arch=90", withBitcode).Want(3, "clang-19")
	if made := files.Glob(s.Home, "toolchains/*"); len(made) > 0 {
		t.Errorf("downloaded %v", made)
	}
}
