package quick

import (
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/export"
)

// stocked returns an artifact that has all that each format needs.
func stocked(s *kit.Shell, release string) artifact.Artifact {
	return flawed{release: release, sm: 70}.artifact(s)
}

func TestAnExportOfATarballEqualsADirectOne(t *testing.T) {
	s := kit.NewShell(t).GPUs(rtx5090) // the machine that packages is not the one that will load it
	a := stocked(s, "2.29.7")
	tarball := from(s, a)
	direct := saveExport(s, kit.Must(export.Wheel(export.Build{Artifact: a}))(t))
	s.Run("export", tarball, "-format=wheel", "-out=again", "-json").Want(0).Field("sha256", string(kit.Must(files.Hash(direct))(t)))
	for _, format := range []string{"deb", "rpm", "oci"} {
		s.Run("export", tarball, "-format="+format, "-out="+format).Want(0)
	}
	s.Run("export", tarball, "-out=again.tar.gz").Want(0)
	s.Exec("cmp", "again.tar.gz", strings.TrimPrefix(tarball, "-from=")).Want(0)
	s.Run("export", tarball, "-arch=a100").Want(2, "has code only for sm_70")
	s.Run("export", tarball, "-source=debian").Want(2, "cannot use -source")
	s.Run("export", "-from="+s.NCCL("foreign/libnccl.so.2", "2.29.7", kit.GPUCode(70))).Want(2, "is not a tarball")
	s.Run("export", from(s, s.Artifact("2.29.7", 70, "only sendrecv"))).Want(2, "-partial")
}

func TestAnImageReplacesOnlyAnEarlierOne(t *testing.T) {
	s := kit.NewShell(t)
	first, second := from(s, stocked(s, "2.27.7")), from(s, stocked(s, "2.29.7"))
	mine := s.Write("image/notes.txt", "mine")
	s.Run("export", first, "-format=oci", "-out=image").Want(0)
	s.Run("export", second, "-format=OCI", "-out=image").Want(0)
	fresh := strings.TrimSpace(s.Run("export", second, "-format=oci").Want(0).Stdout)
	kit.Check(t, os.Remove(mine))
	s.Exec("diff", "-r", "image", fresh).Want(0)

	s.Write("theirs/index.json", `{"manifests": []}`)
	before := kit.Snap(t, s.Path("theirs"))
	s.Run("export", first, "-format=oci", "-out=theirs").Want(2, "is not an earlier export")
	s.Run("export", first, "-format=oci", "-out=theirs/index.json").Want(2, "is a file")
	before.Unchanged(t)
	s.Run("export", first, "-out=oci://127.0.0.1:1/nccl").Want(2, "-format=oci")
	s.Run("export", first, "-format=oci", "-out=oci://127.0.0.1:1/nccl:no tag").Want(2, "cannot be the tag")
}

func TestAnInitContainerNeedsNoForce(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	volume, err := os.MkdirTemp("/dev/shm", "volume")
	if err != nil {
		kit.Missing(t, "/dev/shm, as another file system")
	}
	defer os.RemoveAll(volume)
	s.Write("root/etc/hostname", "")
	newer := from(s, flawed{release: "2.29.7", sm: 70, newerGlibc: true}.artifact(s))
	s.Run("install", newer, "-prefix="+volume).Want(3, "GLIBC_2.99")
	s = s.With("KUBERNETES_SERVICE_HOST=set")
	s.Run("install", newer, "-prefix=inside").Want(3, "GLIBC_2.99")
	s.Run("install", from(s, s.Artifact("2.29.7", 80)), "-prefix="+volume).Want(3, "no code for")
	s.Run("install", newer, "-prefix="+volume).Want(0, "is a volume")
}

func TestStatusDemandsALockWhereverTheLibraryCameFrom(t *testing.T) {
	for place, put := range places {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			f := flawed{gpu: kit.V100, release: "2.29.7", sm: 70}
			s, v := f.machine(t)
			a, other := f.artifact(s), stocked(s, "2.27.7")
			for name, built := range map[string]artifact.Artifact{"right": a, "wrong": other} {
				lock := lockfile.File{Spec: built.Spec}
				kit.Check(t, lock.Write(s.Path(name+"-unbuilt.lock")))
				lock.Record(built.Manifest)
				kit.Check(t, lock.Write(s.Path(name+".lock")))
			}
			s.Run("status", "-lock=right.lock").Want(1, "no NCCL loads")
			top, lib := put(s, v, a)
			if place == "deb" || place == "prefix" {
				s = s.With("VIRTUAL_ENV=", "LD_LIBRARY_PATH="+top+"/"+lib)
			}
			for _, ending := range []string{".lock", "-unbuilt.lock"} {
				s.Run("status", "-lock=right"+ending, "-json").Want(0).Field("locked", true).Field("sha256", string(a.SHA256()))
				s.Run("status", "-lock=wrong"+ending, "-force").Want(1, "not the build of the lock")
			}
			s.With("LD_PRELOAD="+other.LibraryPath()).Run("status", "-lock=right.lock", "-force").Want(1, other.Dir)
		})
	}
}

func TestDoctorTellsOfTheNetworkPlugin(t *testing.T) {
	s := kit.NewShell(t)
	const knows = `const char* const interfaces[] = {"ncclNetPlugin_v10", "ncclNetPlugin_v8"};`
	s.NCCL("p/lib/libnccl.so.2", "2.29.7", kit.GPUCode(70), knows)
	s = s.With("LD_LIBRARY_PATH=" + s.Path("p/lib") + ":" + s.Path("plugins"))
	doctor := func(env ...string) kit.Result { return s.With(env...).Run("doctor", "-prefix=p", "-json") }
	s.Run("doctor", "-prefix=p").Want(0, "no plugin is found")

	usual := s.Library("plugins/libnccl-net.so", "int ncclNetPlugin_v8, ncclNetPlugin_v10, ncclNetPlugin_v99;")
	doctor().Want(0).Field("network_plugins.0.path", usual).Field("network_plugins.0.loads", true).Field("network_plugins.0.interface", "v10")
	s.Library("plugins/libnccl-net-old.so", "int ncclNetPlugin_v1;")
	s.Library("plugins/libnccl-net-efa.so", "int ncclNetPlugin_v8;", s.Library("elsewhere/libfabric.so.99", ""))
	s.Library("plugins/libnccl-net-odd.so", "int ncclNetPlugin_v8;"+kit.Calls("fi_getinfo"))
	for name, says := range map[string]string{"old": "no version of the interface", "efa": "needs libfabric.so.99", "odd": "fi_getinfo", "typo": "libnccl-net-typo.so"} {
		doctor("NCCL_NET_PLUGIN="+name).Want(1, says).Field("findings.0.kind", "network-plugin")
	}
	s.Write("root/etc/nccl.conf", "NCCL_NET_PLUGIN=efa\n")
	doctor().Want(1, "needs libfabric.so.99")
	doctor("NCCL_NET_PLUGIN=none").Want(0)
	doctor("NCCL_NET_PLUGIN="+usual).Want(0).Field("network_plugins.0.path", usual)
}
