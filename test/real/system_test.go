package real

import (
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// withOwnEtc returns a way to run commands with an /etc and an /opt that are the shell's own, and last from one command to the next.
func withOwnEtc(t *testing.T, s *kit.Shell) func(words ...string) kit.Result {
	if s.Exec("unshare", "-m", "true").Code != 0 {
		kit.Missing(t, "root, with mount namespaces")
	}
	s.Exec("sh", "-ec", "cp -a /etc etc; mkdir -p opt var/cache/ldconfig").Want(0)
	const mount = `for d in /etc /opt /var/cache/ldconfig; do mount --bind ./$d $d; done; exec "$@"`
	return func(words ...string) kit.Result {
		return s.With("NCCLBUILD_ROOT=/").Exec("unshare", append([]string{"-m", "sh", "-ec", mount, "sh"}, words...)...)
	}
}

func TestASystemInstall(t *testing.T) {
	t.Parallel()
	s := shell(t).GPUs(kit.V100)
	run := withOwnEtc(t, s)
	ncclbuild := func(args ...string) kit.Result { return run(append([]string{"ncclbuild"}, args...)...) }
	theirs := s.NCCL("cuda/lib/libnccl.so.2", "2.9.9", kit.GPUCode(70))
	s.Write("etc/ld.so.conf.d/000_cuda.conf", s.Path("cuda/lib")+"\n")
	run("/sbin/ldconfig").Want(0)
	v := s.Venv("venv", false)
	s.Importer(v.Site, "torch", kit.Calls("ncclAllReduce"), theirs)
	compile := func(name, function string, flags ...string) string {
		s.Write(name+".c", "#include <stdio.h>\nint ncclGetVersion(int*);\n"+kit.Calls(function)+`int main() { int v; ncclGetVersion(&v); printf("NCCL %d", v); }`)
		s.Exec("gcc", append([]string{"-o", name, name + ".c", s.NCCL("link/libnccl.so.2", "2.29.7")}, flags...)...).Want(0)
		return s.Path(name)
	}
	program := compile("train", "ncclAllReduce")
	older, newer := "-from="+s.Artifact("2.27.7", 70).Dir, "-from="+s.Artifact("2.29.7", 70).Dir
	settings, opt := kit.Snap(t, s.Path("etc/ld.so.conf.d")), kit.Snap(t, s.Path("opt"))

	t.Log("what would not load it is refused, or undone")
	ncclbuild("install", older, v.Option()).Want(3, "would have no effect", "-system")
	ncclbuild("install", "-system", older, "-program="+compile("pinned", "ncclAllReduce", kit.RPath(s.Path("cuda/lib")))).Want(3, theirs, "comes before the system's")
	ncclbuild("install", "-system", older, "-program="+compile("newer", "ncclCommResume")).Want(3, "lacks ncclCommResume")
	ncclbuild("install", "-system", older, "-program=true").Want(2, "is not linked with NCCL")
	opt.Unchanged(t)
	second := s.Library("vendored/libnccl-1a2b3c.so.2", "")
	ncclbuild("install", "-system", older, "-program="+compile("twice", "ncclAllReduce", "-Wl,--no-as-needed", second, kit.RPath(s.Path("vendored")))).Want(1, "was undone", second)
	settings.Unchanged(t)
	run(program).Want(0, "NCCL 20909")

	ncclbuild("install", "-system", older, v.Option(), "-json").Want(0).Field("loaded", "/opt/nccl/lib/libnccl.so.2.27.7").Field("loaded_by", v.Python)
	run(program).Want(0, "NCCL 22707")
	ncclbuild("status", "-system").Want(0)
	if seen := ncclbuild("doctor", v.Option()); !strings.Contains(seen.Stdout, "built by ncclbuild\n└─ LOADED by torch") {
		t.Errorf("doctor does not see the install:\n%s", seen.Stdout)
	}
	ncclbuild("install", "-system", older, "-program="+program, "-json").Want(0).Field("changed", false).Field("loaded_by", program)

	t.Log("a later install keeps it, and one that changes nothing mends the loader's settings")
	ncclbuild("install", "-prefix=/opt/nccl", newer).Want(0)
	run("sh", "-ec", "rm /etc/ld.so.conf.d/*ncclbuild*; /sbin/ldconfig").Want(0)
	ncclbuild("status", "-system").Want(1, theirs)
	ncclbuild("install", "-system", newer).Want(0, "nothing changed")
	run(program).Want(0, "NCCL 22907")

	ncclbuild("rollback", "-system").Want(0)
	run(program).Want(0, "NCCL 22707")
	ncclbuild("rollback", "-prefix=/opt/nccl").Want(0)
	run(program).Want(0, "NCCL 20909")
	settings.Unchanged(t)
	if cache := run("/sbin/ldconfig", "-p").Stdout; strings.Contains(cache, "/opt/nccl") || len(files.Glob("/etc/ld.so.conf.d", "*ncclbuild*")) > 0 {
		t.Errorf("something is left:\n%s", cache)
	}
}
