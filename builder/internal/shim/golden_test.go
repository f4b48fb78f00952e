package shim_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// recorder stands in for a tool. It writes down its command line, and makes the files that the line names as outputs.
const recorder = `#!/bin/sh
echo "  ${0##*/} $*" >> "$RECORD"
for word; do
  case $previous in -o|-MF|--gen_c_file_name|--stub_file_name) : > "$word";; --module_id_file_name) echo "    module id $(cat "$word")" >> "$RECORD";; esac
  previous=$word
done
`

// fakeNVCC answers --dryrun with steps of the same form as nvcc's.
const fakeNVCC = `#!/bin/sh
echo "  nvcc $*" >> "$RECORD"
keep=$4 tools=${0%/home/*}
for word; do
  case $word in *.cu) source=$word;; -dlink) link=1;; esac
  [ "$previous" = -o ] && output=$word
  previous=$word
done
echo "#\$ PATH=$tools/home/bin:/usr/bin:/bin"
if [ -n "$link" ]; then
  echo "#\$ nvlink -L$tools/home/lib a.o -o $keep/link.cubin"
else
  echo "#\$ $tools/host/c++ -E -D__CUDA_ARCH__=700 $source -o $keep/device.ii"
  echo "#\$ cicc --orig_src_path_name /somewhere/$source --gen_module_id_file --module_id_file_name $keep/id --stub_file_name $keep/a.stub.c $keep/device.ii -o $keep/a.ptx"
  echo "#\$ ptxas $keep/a.ptx -o $keep/a.cubin"
  echo "#\$ fatbinary --create=$keep/a.fatbin"
  echo "#\$ rm $keep/a.fatbin"
  echo "#\$ $tools/host/c++ -E $source -o $keep/host.ii"
  echo "#\$ cudafe++ --gen_c_file_name $keep/a.cpp --module_id_file_name $keep/id $keep/host.ii"
fi
echo "#\$ $tools/host/c++ -c $keep/a.cpp -o $output"
`

// calls are what NCCL's makefiles ask of the shim, with ROOT for the workspace.
var calls = []string{
	"c++ -std=c++11 -g -O3 -I ROOT/tools/include -Iinclude -c init.cc -o ROOT/build/init.o",
	"c++ -std=c++14 -Iinclude -c nvtx.cc -o ROOT/build/nvtx.o",
	"c++ -Iinclude -M init.cc",
	"nvcc -ccbin ROOT/bin/c++ -std=c++11 -g -gencode=arch=compute_70,code=sm_70 -dc sum.cu -o ROOT/build/sum.o",
	"nvcc -dw twin.cu -o ROOT/build/twin.o",
	"nvcc -dlink ROOT/build/twin.o ROOT/build/sum.o -o ROOT/build/glue.o",
	"c++ -shared -g -o ROOT/build/libnccl.so ROOT/build/nvtx.o ROOT/build/init.o ROOT/build/enhcompat.o -lcudart_static -ldl",
	"ar cru ROOT/build/libnccl_static.a ROOT/build/nvtx.o ROOT/build/init.o",
	"ld -shared -rpath /conda/lib --rpath=/conda/lib64 -rpath $ORIGIN/x a.o",
	"ld a.o",
}

// TestCommandLinesOfMethod1 pins what the shim runs. A difference can change the bytes that a lock gives.
func TestCommandLinesOfMethod1(t *testing.T) {
	for name, config := range map[string]shim.Config{
		"plain":   {},
		"fast":    {Fast: true, Precompile: true, StaticStdlib: true},
		"symbols": {Symbols: true, SharedRuntime: true, Standard: "c++14"},
	} {
		t.Run(name, func(t *testing.T) {
			kit.Golden(t, "testdata/method-1-"+name+".txt", record(t, config))
		})
	}
}

func record(t *testing.T, config shim.Config) string {
	root := files.Real(t.TempDir())
	s := &kit.Shell{T: t, Dir: root}
	for _, tool := range []string{"cicc", "ptxas", "fatbinary", "cudafe++", "nvlink"} {
		s.Write("tools/home/bin/"+tool, recorder)
	}
	for _, path := range []string{"include/comm.h", "sum.cu", "twin.cu", "twin.cu" + shim.HostTwin, "../../build/empty"} {
		s.Write("nccl/src/"+path, "")
	}
	s.Write("nccl/src/init.cc", "#include \"comm.h\"\n")
	s.Write("nccl/src/nvtx.cc", "// This file uses NVTX.\n")
	config.Tools = shim.Tools{
		Home: s.Path("tools/home"), NVCC: s.Write("tools/home/bin/nvcc", fakeNVCC), Include: s.Path("tools/include"),
		Lib: s.Path("tools/lib"), Runtime: s.Path("tools/lib/runtime"), CXX: s.Write("tools/host/c++", recorder),
	}
	config.Linker, config.Archiver = s.Write("tools/ld", recorder), s.Write("tools/ar", recorder)
	config.Cache, config.Salt, config.PathMaps = s.Path("cache"), "salt", []string{"-ffile-prefix-map=" + root + "=."}
	marker := kit.Must(shim.Install(root, config, nil))(t)

	var all strings.Builder
	for _, call := range calls {
		log := s.Write("record", "")
		words := strings.Fields(strings.ReplaceAll(call, "ROOT", root))
		cmd := exec.Command(filepath.Join(root, "bin", words[0]), words[1:]...)
		cmd.Dir, cmd.Env = s.Path("nccl/src"), []string{marker, "RECORD=" + log, "PATH=" + kit.SystemPath}
		output := kit.Finish(t, cmd).Want(0).Stdout
		all.WriteString(call + "\n" + string(kit.Must(os.ReadFile(log))(t)) + output)
	}
	return strings.ReplaceAll(all.String(), root, "ROOT")
}
