package real

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// wrapCompiler returns a g++-11 that first runs some shell code.
func wrapCompiler(s *kit.Shell, code string) string {
	return s.Write("wrapped/g++", "#!/bin/sh\n"+code+"\nexec /usr/bin/g++-11 \"$@\"\n")
}

func TestABuildOutOfMemoryGoesOnWithFewerJobs(t *testing.T) {
	s := k80Shell(t)
	cxx := wrapCompiler(s, fmt.Sprintf(`case "$*" in *init.cc*) mkdir %s/once 2>/dev/null && kill -9 $$;; esac`, s.Dir))
	s.Run("build", "-source="+mini(s, "new"), "-cxx="+cxx, "-jobs=4").Want(0, "out of memory with 4 jobs; continuing with 2")
}

func TestCIAStoppedBuildLeavesNoCompilerAndGoesOn(t *testing.T) {
	s := k80Shell(t)
	// The compile of init.cc writes half an object and hangs, for as long as a file exists.
	hang, started := s.Write("hang", ""), s.Path("started")
	cxx := wrapCompiler(s, fmt.Sprintf(`case "$*" in *"-c init.cc"*) [ -e %s ] && { echo half > ../../build/obj/init.o; echo $$ > %s; exec sleep 600; };; esac`, hang, started))
	options := []string{"-source=" + mini(s, "new"), "-cxx=" + cxx, "-jobs=1"}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		_ = os.Remove(started)
		cmd := s.Command("ncclbuild", append([]string{"build"}, options...)...)
		kit.Check(t, cmd.Start())
		var pid []byte
		eventually(t, "the compiler starts", func() bool {
			pid, _ = os.ReadFile(started)
			return bytes.HasSuffix(pid, []byte("\n"))
		})
		kit.Check(t, cmd.Process.Signal(signal))
		if cmd.Wait() == nil {
			t.Errorf("a build stopped by %v succeeded", signal)
		}
		eventually(t, "the compiler ends", func() bool {
			command, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline")
			return len(command) == 0
		})
	}
	kit.Check(t, os.Remove(hang))
	if resumed := build(s, options...); resumed.Stats.Reused == 0 {
		t.Errorf("nothing was reused: %+v", resumed.Stats)
	}
	s.Run(append([]string{"verify"}, options...)...).Want(0, "equal")
}

// saysDamaged is the word for an entry that is not whole. No kill may ever bring it out.
const saysDamaged = "damaged"

func TestTheCache(t *testing.T) {
	t.Parallel()
	s := shell(t).GPUs(kit.K80)
	debianCUDA(t)
	// make could not work below this path.
	s.Home = s.Path(`a "cache" with $HOME, # and é`)
	s = s.With("NCCLBUILD_HOME=" + s.Home)
	source := "-source=" + mini(s, "new")
	plan(s, source)

	var both [2]kit.Result
	var group sync.WaitGroup
	for i := range both {
		group.Go(func() { both[i] = s.Run("build", "-json", source) })
	}
	group.Wait()
	first, second := kit.JSON[builder.Result](both[0].Want(0)), kit.JSON[builder.Result](both[1].Want(0))
	if first.Cached == second.Cached || first.SHA256 != second.SHA256 {
		t.Fatalf("two builds at once did not compile once: %+v and %+v", first, second)
	}

	t.Log("verify points to a planted change")
	static := first.Dir + "/lib/libnccl_static.a"
	flipByte(t, first.Library, bytes.Index(kit.Must(os.ReadFile(first.Library))(t), []byte("NCCL version")))
	flipByte(t, static, bytes.Index(kit.Must(os.ReadFile(static))(t), []byte("NCCL version")))
	s.Run("verify", source).Want(1, "lib/libnccl.so.2.21.5: section .rodata", "lib/libnccl_static.a: object init.o, section .rodata")

	t.Log("damaged entries are misses with a reason")
	for _, path := range files.Glob(s.Home, "steps/*/*/0") {
		if bytes.Contains(kit.Must(os.ReadFile(path))(t), []byte("NCCL version")) {
			flipByte(t, path, 100)
		}
	}
	again := kit.JSON[builder.Result](s.Run("build", "-json", source).Want(0, "dropping the "+saysDamaged+" artifact"))
	if log := kit.Must(os.ReadFile(again.Stats.Log))(t); again.SHA256 != first.SHA256 || !bytes.Contains(log, []byte("compiling init.o again")) {
		t.Errorf("the damage was not mended: %+v\n%s", again, log)
	}

	t.Log("a patch to one host file recompiles that file, and a second target gives a cold build's bytes")
	patch := s.Write("a.patch", "\ufeff--- a/src/enhcompat.cc\r\n+++ b/src/enhcompat.cc\r\n@@ -2 +2,2 @@\r\n"+
		" extern \"C\" __attribute__((weak, visibility(\"hidden\"))) int cudaGetLastError() { return 34; }\r\n+int patched = 1;\r\n")
	if patched := build(s, source, "-patch="+patch); patched.Stats.Compiled != 2 || patched.SHA256 == first.SHA256 {
		t.Errorf("want the file and the device link compiled: %+v", patched.Stats)
	}
	s.Run("build", source, "-patch="+patch+","+patch).Want(2, "does not apply")
	build(s, source, "-arch=37;70")
	s.Run("verify", source, "-arch=37;70").Want(0, "equal")
}
