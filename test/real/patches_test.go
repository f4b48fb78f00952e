package real

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
)

func TestALockOfABranchWithFetchedPatchesNeedsNothingBesideIt(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	upstream := mini(s, "new")
	fix := strings.TrimSpace(s.Exec("sh", "-ec", `cd "$0"; git init -qb v2.21u1; git config user.name t; git config user.email t@example.com
git add -A; git commit -qm all; git checkout -qb fix; echo 'extern const char fixed[] = "the fix";' >> src/init.cc; git commit -qam fix; git rev-parse HEAD`, upstream).Want(0).Stdout)
	git := httptest.NewServer(&cgi.Handler{Path: kit.Program(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + upstream, "GIT_HTTP_EXPORT_ALL=1"}})
	defer git.Close()
	s.Write("web/my.patch", addsAHeader)
	web := httptest.NewServer(http.FileServer(http.Dir(s.Path("web"))))
	defer web.Close()
	s.Write("site/faults.tsv", "nccl\teffect\tfixed_by\twhat\n= 2.21.5\tavoid\t"+fix+"\tit hangs on our fabric\n")
	s = s.With("NCCLBUILD_UPSTREAM="+git.URL+"/.git", "NCCLBUILD_CATALOG=site")

	s.Run("lock", "-tag=v2.21u1").Want(3, "it hangs on our fabric", "-patch="+fix)
	s.Run("plan", "-tag=v2.21u1", "-patch="+fix+","+fix).Want(2, "does not apply")
	options := []string{"-tag=v2.21u1", "-patch=" + fix[:10] + "," + web.URL + "/my.patch"}
	first := build(s, options...)
	pinned := web.URL + "/my.patch#sha256=" + string(files.HashBytes([]byte(addsAHeader)))
	printed := text.LastLine(s.Run("build", "-tag=v2.21u1", "-patch="+fix+","+pinned).Want(0).Stdout)
	s.Exec("sh", "-c", printed+" -prefix=pasted -json").Want(0).Field("key", string(first.Key))
	s.Run("build", "-tag=v2.21u1", "-patch="+fix+","+web.URL+"/my.patch?token=hunter2").Want(0, fix+",URL_OF_PATCH").Without("hunter2")
	s.Exec("grep", "-q", "the fix", first.Library).Want(0)
	s.Run(append([]string{"lock"}, options...)...).Want(0)

	t.Log("the branch moves and the web server goes, and another machine still gets those bytes")
	s.Exec("git", "-C", upstream, "branch", "-f", "v2.21u1", "fix").Want(0)
	web.Close()
	other := s.With("NCCLBUILD_HOME=" + s.Path("other"))
	other.Run("install", "-lock=ncclbuild.lock", "-prefix=p").Want(0)
	s.Exec("cmp", first.Library, "p/lib/libnccl.so.2").Want(0)
	other.Run("status", "-prefix=p", "-json").Want(0).Field("build.patch_commits.0", fix)
}
