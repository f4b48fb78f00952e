package real

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
)

// emulator is an arm64 machine, made of Debian's packages and qemu. Its C library, loader, Python and CUDA are real arm64 programs,
// and its g++ is a cross compiler. It exists only in the namespaces of each command, so this machine's own settings stay as they are.
type emulator struct {
	enter  string // runs its arguments on that machine
	binary string // the arm64 ncclbuild of `mage dist`
	cuda   string // the root of Debian's packages
}

// The pattern matches the header of a 64-bit Arm program.
const enterScript = `#!/bin/sh -e
[ -n "$_ON_ARM64" ] || _ON_ARM64=1 exec unshare --user --map-root-user --mount "$0" "$@"
tools=%s system=%s own=%s
mount -t overlay overlay -o "lowerdir=$own/usr:$tools/usr:$system/usr:/usr" /usr
mount -t overlay overlay -o "lowerdir=$system/lib:/usr/lib" /usr/lib
mount -t binfmt_misc none "$own/binfmt"
printf %%s ':arm64:M::\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00:'\
'\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff:/usr/bin/qemu-aarch64-static:PF' >"$own/binfmt/register"
[ -e "$own/ld.so.cache" ] || /usr/sbin/ldconfig -X -C "$own/ld.so.cache"
mount --bind "$own/ld.so.cache" /etc/ld.so.cache
exec "$@"
`

// largePages has qemu report pages of 64 KB, as the kernel of a Grace server does.
const largePages = "QEMU_PAGESIZE=65536"

func newEmulator(t *testing.T) emulator {
	s := shell(t)
	if cpu.Own != cpu.AMD64 {
		t.Skip("the emulator runs on x86-64")
	}
	kit.Program(t, "apt-get")
	if s.Exec("unshare", "--user", "--map-root-user", "--mount", "mount", "-t", "binfmt_misc", "none", s.Dir).Code != 0 {
		kit.Missing(t, "a private binfmt_misc, which needs user namespaces and Linux 6.7")
	}
	tools, system := kit.Must(parts.Arm64Tools.Get(t.Context()))(t), kit.Must(parts.Arm64System.Get(t.Context()))(t)
	links := map[string]string{"usr/sbin/ldconfig": system + "/sbin/ldconfig"}
	for _, name := range []string{"gcc-11", "g++-11", "as", "ld", "ar"} {
		links["usr/bin/"+name], links["usr/bin/"+strings.TrimSuffix(name, "-11")] = "aarch64-linux-gnu-"+name, "aarch64-linux-gnu-"+name
	}
	link(s, links)
	s.Write("usr/bin/nvcc", "") // which hides this machine's own
	kit.Check(t, os.Mkdir(s.Path("binfmt"), 0o755))
	goShell(s, "../..").Exec("go", "tool", "mage", "dist", "-out="+s.Path("dist")).Want(0)
	return emulator{
		enter:  s.Write("enter", fmt.Sprintf(enterScript, text.Quote(tools), text.Quote(system), text.Quote(s.Dir))),
		binary: s.Path("dist/ncclbuild-linux-arm64"),
		cuda:   kit.Must(parts.Arm64CUDA.Get(t.Context()))(t),
	}
}

// link makes symbolic links below a shell's folder.
func link(s *kit.Shell, targets map[string]string) {
	for name, target := range targets {
		kit.Check(s.T, os.MkdirAll(filepath.Dir(s.Path(name)), 0o755))
		kit.Check(s.T, os.Symlink(target, s.Path(name)))
	}
}

// shell returns one with an empty cache, whose ncclbuild is that of the emulated machine.
func (e emulator) shell(t *testing.T) *kit.Shell {
	s := kit.NewShell(t)
	s.Write("bin/ncclbuild", fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", text.Command(e.enter, e.binary)))
	return s
}

// withToolkit lays CUDA 11.8 out in /usr/local/cuda as NVIDIA does, for a target such as sbsa-linux.
func (e emulator) withToolkit(s *kit.Shell, target string) *kit.Shell {
	debian, home := e.cuda+"/usr/lib/nvidia-cuda-toolkit", "root/usr/local/cuda/"
	s.Write(home+"bin/nvcc.profile", strings.ReplaceAll("TOP = $(_HERE_)/..\nNVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice\nPATH += $(TOP)/nvvm/bin:$(_HERE_):\n"+
		`INCLUDES += "-I$(TOP)/targets/T/include" $(_SPACE_)`+"\n"+`LIBRARIES =+ $(_SPACE_) "-L$(TOP)/targets/T/lib"`+"\n", "/T/", "/"+target+"/"))
	kit.Check(s.T, files.Copy(debian+"/bin/nvcc", s.Path(home+"bin/nvcc"), 0o755))
	links := map[string]string{
		home + "bin/crt": debian + "/bin/crt", home + "nvvm/bin/cicc": debian + "/bin/cicc", home + "nvvm/libdevice": debian + "/libdevice",
		home + "targets/" + target + "/include": e.cuda + "/usr/include",
	}
	for _, name := range []string{"cudafe++", "fatbinary", "nvlink", "ptxas"} {
		links[home+"bin/"+name] = e.cuda + "/usr/bin/" + name
	}
	for _, name := range []string{"libcudart_static.a", "libcudadevrt.a"} {
		links[home+"targets/"+target+"/lib/"+name] = e.cuda + "/usr/lib/aarch64-linux-gnu/" + name
	}
	link(s, links)
	return s
}
