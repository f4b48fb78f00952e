package real

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/library"
)

type exportedFile struct {
	Path   string
	SHA256 files.Digest
}

func exportPackages(s *kit.Shell, args ...string) (paths []string) {
	s.T.Helper()
	got := kit.JSON[struct {
		exportedFile
		Files []exportedFile
	}](s.Run(append([]string{"export", "-json", "-out=" + s.Path("dist")}, args...)...).Want(0))
	for _, file := range got.Files {
		if file.SHA256 != kit.Must(files.Hash(file.Path))(s.T) || got.exportedFile != got.Files[0] {
			s.T.Errorf("export reports %+v", got)
		}
		paths = append(paths, file.Path)
	}
	return paths
}

func wantNames(t *testing.T, paths []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(paths, want, func(path, name string) bool { return filepath.Base(path) == name }) {
		t.Fatalf("export wrote %q, want %q", paths, want)
	}
}

var multiarch = "/usr/lib/" + cpu.Own.Multiarch()

// throwawayRoot is a small Debian system, copied from this machine's own packages.
type throwawayRoot struct {
	*kit.Shell
	dir string
}

func newRoot(s *kit.Shell) throwawayRoot {
	if os.Getuid() != 0 {
		kit.Missing(s.T, "root, for chroot")
	}
	kit.Program(s.T, "dpkg")
	s.Exec("sh", "-ec", `
		mkdir -p system/var/lib/dpkg/info system/var/lib/dpkg/triggers system/var/lib/dpkg/updates system/var/cache/ldconfig
		for top in bin sbin lib lib64; do mkdir -p system/usr/$top; ln -s usr/$top system/$top; done
		dpkg --listfiles "$@" | grep '^/' | grep -v -e ^/usr/share -e /gconv -e ^/usr/lib/locale | while read -r path; do
			[ -d "$path" ] || [ ! -e "$path" ] || echo "$path"
		done | tar -cT - 2>/dev/null | tar -xC system --keep-directory-symlink
		dpkg --status "$@" >system/var/lib/dpkg/status
		cd /var/lib/dpkg
		cp info/format info/libc-bin.postinst "$OLDPWD/system/var/lib/dpkg/info"
		cp triggers/ldconfig "$OLDPWD/system/var/lib/dpkg/triggers"`,
		"sh", "libc6", "libc-bin", "libgcc-s1", "libstdc++6", "dash").Want(0)
	return throwawayRoot{s, s.Path("system")}
}

func (r throwawayRoot) dpkg(args ...string) kit.Result {
	return r.Exec("dpkg", append([]string{"--root=" + r.dir, "--log=" + r.Path("dpkg.log")}, args...)...)
}

func (r throwawayRoot) rpm(args ...string) kit.Result {
	return r.Exec(kit.Program(r.T, "rpm"), append([]string{"--root=" + r.dir, "--dbpath=/var/lib/rpm"}, args...)...)
}

// inside runs a program of the root with no variable at all.
func (r throwawayRoot) inside(program string, args ...string) kit.Result {
	return r.Exec("env", append([]string{"-i", kit.Program(r.T, "chroot"), r.dir, program}, args...)...)
}

// compile makes /version from the root's header and library, with the flags that the root's nccl.pc gives.
func (r throwawayRoot) compile(compiler, lib, toolkit, name string) {
	r.T.Helper()
	r.Write("version.c", "#include <stdio.h>\n#include <nccl.h>\nint main(void) { int v; ncclGetVersion(&v); printf(\"NCCL %d\\n\", v); }\n")
	pkgConfig := r.With("PKG_CONFIG_SYSROOT_DIR="+r.dir, "PKG_CONFIG_LIBDIR="+r.dir+lib+"/pkgconfig")
	flags := pkgConfig.Exec(kit.Program(r.T, "pkg-config"), "--cflags", "--libs", name).Want(0).Stdout
	args := []string{"version.c", "-o", r.dir + "/version"}
	for _, target := range files.Glob(toolkit, "targets/*") {
		args = append(args, "-I"+target+"/include", "-L"+target+"/lib")
	}
	r.Exec(compiler, append(args, strings.Fields(flags)...)...).Want(0)
}

func (r throwawayRoot) wantNoNCCL() {
	r.T.Helper()
	r.Exec("find", "system/usr", "-ipath", "system/*nccl*").Want(0).Without("system/")
	r.inside("/sbin/ldconfig", "-p").Want(0, "libc.so.6").Without("nccl")
	r.inside("/version").Want(127, "libnccl.so.2: cannot open")
}

func TestDpkgInstallsAndRemovesTheDebs(t *testing.T) {
	s := sharing(shell(t))
	r, toolkit := newRoot(s), lockedToolkit(t)
	debs := exportPackages(s, withLibrary(t, "-format=deb")...)
	version := "2.29.7-1+cuda12.6~partial.0.0.k" + build(s, withLibrary(t)...).Key.Short()
	ending := "_" + version + "_" + runtime.GOARCH + ".deb"
	wantNames(t, debs, "libnccl2"+ending, "libnccl-dev"+ending)

	r.dpkg("--install", debs[1]).Want(1, "depends on libnccl2 (= "+version+")")
	r.dpkg(append([]string{"--install"}, debs...)...).Want(0, "Processing triggers for libc-bin")
	r.dpkg("--verify", "libnccl2", "libnccl-dev").Want(0).Without("/usr")
	r.dpkg("--status", "libnccl2").Want(0, "Depends: libc6 (>= 2.", "(partial build)", "GPU code: sm_80")
	r.dpkg("--listfiles", "libnccl2").Want(0, multiarch+"/libnccl.so.2\n", multiarch+"/libnccl.so.2.29.7\n",
		"/usr/share/doc/libnccl2/copyright", "/usr/share/doc/libnccl2/sbom.cdx.json", "/usr/share/doc/libnccl2/provenance.intoto.json")
	r.dpkg("--listfiles", "libnccl-dev").Want(0, "/usr/include/nccl.h", "/usr/include/nccl_device/", "/usr/bin/ncclras",
		multiarch+"/libnccl.so\n", multiarch+"/libnccl_static.a", multiarch+"/cmake/NCCL/NCCLConfig.cmake")
	r.Exec("dpkg-deb", "--info", debs[0], "shlibs").Want(0, "libnccl 2 libnccl2")
	r.inside("/sbin/ldconfig", "-p").Want(0, "libnccl.so.2")
	for _, name := range []string{"nccl-static", "nccl"} {
		r.compile("gcc", multiarch, toolkit, name)
		r.inside("/version").Want(0, "NCCL 22907")
	}
	r.dpkg("--remove", "libnccl-dev", "libnccl2").Want(0)
	r.wantNoNCCL()
}

// provideSystem tells the root's rpm database of the libraries that are there, as rpm's own tool reads them.
func (r throwawayRoot) provideSystem() {
	r.writeSystemRPM(r.Path("base.rpm"))
	r.rpm("--install", r.Path("base.rpm")).Want(0)
}

func (r throwawayRoot) writeSystemRPM(path string) {
	r.Write(r.dir+"/etc/ld.so.conf.d/rpm.conf", "/usr/lib64\n") // a distribution that uses rpm has this built in
	base := packages.Package{Name: "base", Version: "1", Release: "1", Arch: cpu.Own, Files: []packages.File{{Path: "/etc/base"}}}
	base.Provides = append(r.elfDependencies("--provides", files.Glob(r.dir+multiarch, "*.so*")...), "/sbin/ldconfig", "rtld(GNU_HASH)")
	kit.Check(r.T, files.Replace(path, 0o644, func(w io.Writer) error { return base.Write(w, packages.RPM, r.Dir) }))
}

func (r throwawayRoot) elfDependencies(kind string, paths ...string) []string {
	return strings.Fields(r.Exec("/usr/lib/rpm/elfdeps", append([]string{kind}, paths...)...).Want(0).Stdout)
}

func TestRpmInstallsAndRemovesTheRpms(t *testing.T) {
	s := sharing(shell(t))
	r := newRoot(s)
	rpms := exportPackages(s, withLibrary(t, "-format=rpm")...)
	version := "2.29.7-1+cuda12.6~partial.0.0.k" + build(s, withLibrary(t)...).Key.Short()
	ending := "-" + version + "." + cpu.Own.GNU() + ".rpm"
	wantNames(t, rpms, "libnccl"+ending, "libnccl-devel"+ending, "libnccl-static"+ending)

	r.rpm(append([]string{"--checksig"}, rpms...)...).Want(0, "digests OK")
	r.rpm("-qp", "--info", "--scripts", rpms[0]).Want(0, "(partial build)", "Apache-2.0", "postinstall program: /sbin/ldconfig", "postuninstall program: /sbin/ldconfig")
	r.rpm("--install", rpms[0]).Want(1, "libc.so.6()(64bit) is needed")
	r.provideSystem()
	r.rpm("--install", rpms[1]).Want(1, "libnccl = "+version+" is needed")
	r.rpm(append([]string{"--install"}, rpms...)...).Want(0)
	names := []string{"libnccl", "libnccl-devel", "libnccl-static"}
	r.rpm(append([]string{"--verify"}, names...)...).Want(0)
	r.rpm("-q", "--whatprovides", "libnccl.so.2()(64bit)", "pkgconfig(nccl)", "/usr/lib64/libnccl_static.a").Want(0, "libnccl-2.29.7", "libnccl-devel-", "libnccl-static-")
	r.rpm("-ql", "libnccl").Want(0, "/usr/lib64/libnccl.so.2.29.7", "/usr/share/doc/libnccl/LICENSE.txt", "/usr/share/doc/libnccl/sbom.cdx.json")

	t.Log("the library's requirements are those that rpmbuild would find")
	libraries := func(list []string) []string {
		slices.Sort(list)
		return slices.Compact(slices.DeleteFunc(list, func(name string) bool { return !strings.HasSuffix(name, "(64bit)") }))
	}
	stated := strings.Fields(r.rpm("-q", "--requires", "libnccl").Want(0).Stdout)
	if diff := cmp.Diff(libraries(r.elfDependencies("--requires", r.dir+"/usr/lib64/libnccl.so.2.29.7")), libraries(stated)); diff != "" {
		t.Error(diff)
	}

	r.compile("gcc", "/usr/lib64", lockedToolkit(t), "nccl")
	r.inside("/version").Want(0, "NCCL 22907")
	r.rpm(append([]string{"--erase"}, names...)...).Want(0)
	r.wantNoNCCL()
}

func TestPackagesCarryASharedCUDARuntime(t *testing.T) {
	s := k80Shell(t)
	r := newRoot(s)
	options := []string{"-cuda=" + condaLike(s), "-source=" + mini(s, "old")}
	debs, rpms := exportPackages(s, append(options, "-format=deb")...), exportPackages(s, append(options, "-format=rpm")...)
	wantNames(t, debs[:1], "libnccl2_2.14.3-1+ncclbuild.0.1.cuda11.8.k"+build(s, options...).Key.Short()+"_"+runtime.GOARCH+".deb")

	r.dpkg(append([]string{"--install"}, debs...)...).Want(0)
	r.dpkg("--status", "libnccl2").Want(0, "libstdc++6 (>= ").Without("cudart")
	r.compile("g++", multiarch, "/usr/lib/cuda", "nccl") // the miniature header is not C
	r.inside("/version").Want(0, "NCCL 21403")
	r.inside("/sbin/ldconfig", "-p").Want(0).Without("libcudart") // no other program is given our copy
	opened := kit.Must(kit.Must(library.Find(r.dir+"/usr", t.TempDir(), ""))(t).Import(t.TempDir()))(t)
	if _, found := opened.Files.Find(artifact.RuntimeDir + "/libcudart.so.11.0"); !found {
		t.Error("install -from would leave the package's CUDA runtime behind")
	}
	r.dpkg("--remove", "libnccl-dev", "libnccl2").Want(0)
	r.wantNoNCCL()

	r.provideSystem()
	r.rpm("--install", rpms[0]).Want(0)
	r.rpm("-q", "--provides", "--requires", "libnccl").Want(0).Without("cudart")
	r.inside("/version").Want(0, "NCCL 21403")

	t.Log("no package is written if one of them would replace the user's file")
	kit.Check(t, os.Remove(debs[0]))
	s.Write(debs[1], "my own file\n")
	before := kit.Snap(t, s.Path("dist"))
	s.Run(append([]string{"export", "-format=deb", "-out=dist"}, options...)...).Want(2, "is not an earlier export")
	before.Unchanged(t)
}

func TestExportsAreTheSameFromAnotherCacheAndUmask(t *testing.T) {
	s := k80Shell(t)
	elsewhere := s.With("NCCLBUILD_HOME="+s.Path("other cache"), "TZ=Pacific/Kiritimati")
	first, second := "-source="+mini(s, "new"), "-source="+mini(s, "new")
	for _, format := range []string{"-format=deb", "-format=rpm", "-format=tarball", "-format=wheel"} {
		s.Run("export", format, first, "-out=first").Want(0)
		elsewhere.Exec("sh", "-c", `umask 077 && ncclbuild export "$@"`, "sh", format, second, "-out=second").Want(0)
	}
	a, b := kit.Must(files.ReadTree(s.Path("first"), nil))(t), kit.Must(files.ReadTree(s.Path("second"), nil))(t)
	if differing := a.Differing(b); len(a) != 7 || len(differing) > 0 {
		t.Errorf("of %d files, these differ: %q", len(a), differing)
	}
}
