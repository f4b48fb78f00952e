package real

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/export"
)

func TestRealToolsAcceptTheImage(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	source := "-source=" + mini(s, "new")
	built, key := build(s, source), newKey(s, "ours")
	image := kit.JSON[export.Result](s.Run("export", source, "-format=oci", "-out=image", "-json").Want(0))
	tarball := strings.TrimSpace(s.Run("export", source).Want(0).Stdout)
	bareNode(t).Run("export", "-from="+s.Path(tarball), "-format=oci", "-out="+s.Path("again")).Want(0)
	s.Exec("diff", "-r", "image", "again").Want(0)

	s.Exec(kit.Program(t, "skopeo"), "inspect", "oci:image").Want(0).Field("Digest", "sha256:"+string(image.SHA256)).Field("Os", "linux")
	s.Exec(kit.Program(t, "umoci"), "unpack", "--rootless", "--image", "image", "bundle").Want(0)
	prefix := s.Path("bundle/rootfs/opt/nccl")
	s.Exec("cmp", built.Library, prefix+"/lib/libnccl.so").Want(0)
	s.Exec("cmp", built.Provenance, prefix+"/share/doc/nccl/provenance.intoto.json").Want(0)
	s.Exec("cmp", built.SBOM, prefix+"/share/doc/nccl/sbom.cdx.json").Want(0)
	s.Run("lock", source).Want(0)
	bareNode(t).Run("status", "-prefix="+prefix, "-lock="+s.Path("ncclbuild.lock")).Want(0)
	if files.Exists(prefix + "/lib/libnccl_static.a") {
		t.Error("the image has the static library")
	}
	s.Run("export", source, "-format=oci", "-out=image", key.sign).Want(0)
	s.Exec("minisign", "-Vm", "image/index.json", "-p", key.public).Want(0)

	address := startRegistry(s)
	s.Run("export", source, "-format=oci", "-out=oci://"+address+"/nccl:k80").Want(1, "docker login")
	s.With(dockerLogin(s, address, "hunter2")).Run("export", source, "-format=oci", "-out=oci://"+address+"/nccl:k80", "-json").Want(0).Field("sha256", string(image.SHA256))
	s.Exec("skopeo", "copy", "--src-tls-verify=false", "--src-creds=me:hunter2", "docker://"+address+"/nccl:k80", "oci:pulled:latest").Want(0)
	s.Exec("skopeo", "inspect", "oci:pulled").Want(0).Field("Digest", "sha256:"+string(image.SHA256))
}

// baseImage copies this machine's shell, Python, make and git into the folder root, with the libraries that they need.
const baseImage = `mkdir -p root/usr/bin root/usr/lib root/usr/lib64 root/usr/sbin root/usr/local/cuda root/tmp root/etc root/root
for d in bin lib lib64 sbin; do ln -s usr/$d root/$d; done
cp -a /etc/ld.so.conf /etc/ld.so.conf.d /etc/passwd root/etc; cp -L /sbin/ldconfig root/sbin
for p in sh bash env cat cp rm ln mkdir sed grep dirname python3 make git git-upload-pack; do cp -L /usr/bin/$p root/bin; done
cp -a /usr/lib/python3* root/lib
ldd root/bin/* root/lib/python3*/lib-dynload/* /usr/lib/*/libstdc++.so.6 2>/dev/null | grep -o '/lib[^ :]* ' | sort -u | xargs cp -L --parents -t root
cp -L --parents /lib/*/libstdc++.so.6 /lib/*/libdl.so.2 /lib/*/librt.so.1 /lib/*/libpthread.so.0 root`

// withoutDocker has buildah do what the guide asks of docker. The toolkit that the base image would have is mounted.
const withoutDocker = `docker() {
	case $1 in
	build) shift; buildah bud --pull-never --no-cache -v %s:/usr/local/cuda:ro "$@" ;;
	run) container=$(buildah from --pull-never "$3"); shift 3; buildah run "$container" -- "$@" ;;
	esac
}
skopeo() { command skopeo "${@/docker-daemon:/containers-storage:localhost/}"; }`

func TestSlowTheGuideToContainers(t *testing.T) {
	s := withMiniatureUpstream(shell(t)).With("NCCLBUILD_FAST=off") // the miniature has no kernels to batch
	toolkit := cuda(t, "12.6").toolkit
	kit.Program(t, "buildah")
	if os.Getuid() != 0 {
		kit.Missing(t, "root, for buildah")
	}
	kit.Check(t, os.Mkdir(s.Path("tmp"), 0o755))
	s = s.With("BUILDAH_ISOLATION=chroot", "TMPDIR="+s.Path("tmp"), "CUDA_HOME="+toolkit,
		"CONTAINERS_STORAGE_CONF="+s.Write("storage.conf", fmt.Sprintf("[storage]\ndriver = 'vfs'\ngraphroot = '%s/graph'\nrunroot = '%[1]s/run'\n", s.Dir)))
	s.Exec("sh", "-ec", baseImage).Want(0)
	s.Importer(s.Path("root/usr/lib/python3/dist-packages"), "torch", kit.Calls("ncclAllReduce"), s.NCCL("root/usr/lib/x86_64-linux-gnu/libnccl.so.2", "2.9.9", kit.GPUCode(80)))
	s.Exec("sh", "-ec", `cp -a "$1" root/upstream; cp -a catalog root; /usr/sbin/chroot root /sbin/ldconfig; mkdir project; cp "$2" project
		c=$(buildah from scratch); buildah copy $c root /; buildah config --env NCCLBUILD_UPSTREAM=file:///upstream --env NCCLBUILD_CATALOG=/catalog \
		--env NCCLBUILD_FAST=off $c; buildah commit $c my-pytorch`,
		"sh", strings.TrimPrefix(s.Env.Get("NCCLBUILD_UPSTREAM"), "file://"), kit.Binary(t)).Want(0)
	s.FollowGuide(guide("containers"), "cd project; export PATH=$PATH:/usr/sbin\n"+fmt.Sprintf(withoutDocker, toolkit))
}

func TestTheNamedDriverOutranksTheToolkitAtHand(t *testing.T) {
	t.Parallel()
	debianCUDA(t)
	s := shell(t)
	s = s.With("PATH=" + cuda(t, "12.6").toolkit + "/bin:" + s.Env.Get("PATH"))
	s.Run("plan", "-json", "-arch=v100", "-driver=525").Want(0).Field("cuda", "12.6")
	s.Run("plan", "-json", "-arch=v100", "-driver=470").Want(0).Field("cuda", "11.8")
}
