package doctor

import (
	"fmt"
	"os"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/toolchain"
)

// BenchmarkBrokenPackages shows that ten times as many broken packages take about ten times as long.
func BenchmarkBrokenPackages(b *testing.B) {
	for _, fault := range []string{"no NCCL", "one old NCCL", "an old NCCL each", "truncated"} {
		for _, count := range []int{100, 1000} {
			b.Run(fmt.Sprint(fault, "/", count), func(b *testing.B) {
				machine, env := brokenPackages(b, fault, count)
				for b.Loop() {
					if found := kit.Must(Examine(b.Context(), machine, Subject{Env: env}))(b).Findings; len(found) < count {
						b.Fatalf("%d findings", len(found))
					}
				}
			})
		}
	}
}

func brokenPackages(b *testing.B, fault string, count int) (toolchain.Machine, *pyenv.Env) {
	s := &kit.Shell{T: b, Dir: files.Real(b.TempDir()), Env: run.Env{"PATH=" + kit.SystemPath}}
	old := s.NCCL("old/libnccl.so.2", "2.9.9")
	extension := s.Library("ext.so", "int ncclCommRegister(void); int f(void) { return ncclCommRegister(); }", old, "-Wl,-rpath,$ORIGIN:$ORIGIN/../nvidia/nccl/lib")
	switch fault {
	case "one old NCCL":
		s.NCCL("site/nvidia/nccl/lib/libnccl.so.2", "2.9.9")
	case "truncated":
		kit.Check(b, os.Truncate(extension, 200))
	}
	for i := range count {
		name := fmt.Sprint("package", i)
		s.Write("site/"+name+"-1.0.dist-info/RECORD", name+"/ext.so,,\n")
		s.Write("site/"+name+"/__init__.py", "")
		kit.Check(b, files.Copy(extension, s.Path("site/"+name+"/ext.so"), 0o755))
		if fault == "an old NCCL each" {
			kit.Check(b, files.Copy(old, s.Path("site/"+name+"/libnccl.so.2"), 0o755))
		}
	}
	env := &pyenv.Env{Python: kit.Program(b, "python3"), Prefix: s.Dir, Sites: []string{s.Path("site")}, Purelib: s.Path("site")}
	return toolchain.Machine{Root: s.Path("root"), Env: s.Env}, env
}
