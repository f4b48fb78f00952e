package real

import (
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// One machine has downloaded a toolkit. The other has no network, no conda client and an empty cache, and makes a build that is new.
func TestSlowASiteWithNoNetworkBuildsFromAStore(t *testing.T) {
	s := withMiniatureUpstream(shell(t)).With("NCCLBUILD_FAST=off") // the miniature has no kernels to batch
	if s.Exec("unshare", "-n", "true").Code != 0 {
		kit.Missing(t, "root, with network namespaces")
	}
	key, downloaded := newKey(s, "ours"), cuda(t, "12.6").toolkit
	s.Exec("sh", "-ec", `mkdir -p .cache/ncclbuild/toolchains; cp -al "$0" .cache/ncclbuild/toolchains || cp -a "$0" .cache/ncclbuild/toolchains`, downloaded).Want(0)
	common := []string{"-tag=2.21.5", "-cuda=12.6", "-store=store"}
	s.Run("build", "-arch=v100", "-toolchain").Want(2, "no store")
	s.Run(append([]string{"build", "-arch=v100", "-toolchain", key.sign}, common...)...).Want(0, "published source-", "published toolchain-")

	far := s.With("NCCLBUILD_HOME="+s.Path("far"), "NCCLBUILD_UPSTREAM=file:///nonexistent")
	patched := append([]string{"-arch=a100", "-patch=" + s.Write("my.patch", addsAHeader)}, common...)
	built := far.Exec("unshare", append([]string{"-n", "ncclbuild", "build", "-json", "-offline", "-rebuild", key.trust}, patched...)...).Want(0, "took the toolchain from the store")
	built.Field("cached", false).Field("sha256", string(build(s, append(patched, "-store=")...).SHA256))

	t.Log("a program that is built after env -toolchain there starts with no cache and no variable")
	s.Write("version.cc", "#include <nccl.h>\n#include <cuda_runtime.h>\n#include <iostream>\n"+
		`int main() { int v, r; ncclGetVersion(&v); cudaRuntimeGetVersion(&r); std::cout << v << " " << r; }`)
	settings := far.Run(append([]string{"env", "-toolchain", "-offline"}, append(patched, "-store=")...)...).Want(0).Stdout
	far.Exec("sh", "-ec", settings+`$CXX version.cc $(pkg-config --cflags --libs nccl) -L$CUDA_LIB -lcudart -Wl,-rpath,$NCCL_LIB_DIR -o version`).Want(0)
	far.Run("clean", "-size=0").Want(0)
	far.Exec(s.Path("version")).Want(0, "22105 12060")
	dynamic := far.Exec("readelf", "-d", "version").Want(0).Stdout
	for _, cache := range []string{s.Path("far"), s.Path(".cache"), filepath.Dir(downloaded)} {
		if strings.Contains(settings+dynamic, cache) || len(files.Glob(s.Path("far"), "toolchains/*")) > 0 {
			t.Errorf("something points into %s:\n%s%s", cache, settings, dynamic)
		}
	}
}
