package real

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// nvidiasVersion is that of NVIDIA's own packages of the release that the miniature plays.
const nvidiasVersion = "2.21.5-1+cuda11.8"

// systemManager is apt or dnf, with a throwaway root and a local repository.
type systemManager struct {
	format  string
	library string // inside the root
	index   string // the command that indexes the repository
	run     func(args ...string) kit.Result
}

// upgradesInOrder starts from a root with NVIDIA's packages, and a program that depends on their exact version.
func (m systemManager) upgradesInOrder(r throwawayRoot) {
	stock := []string{"-source=" + mini(r.Shell, "new")}
	patched := append(stock, "-patch="+r.Write("ours.patch", "--- /dev/null\n+++ b/src/extra.cc\n@@ -0,0 +1 @@\n+int extra = 1;\n"))
	upgrade := func(want string) {
		r.T.Helper()
		r.Exec("sh", "-ec", "cd repository; "+m.index).Want(0)
		m.run("upgrade").Want(0)
		if got := kit.Must(files.Hash(r.dir + m.library))(r.T); got != kit.Must(files.Hash(want))(r.T) {
			r.T.Fatalf("the upgrade did not leave %s", want)
		}
		if !files.Exists(r.dir + "/usr/share/trainer") {
			r.T.Fatal("the upgrade removed the program that depends on NVIDIA's version")
		}
		m.run("check").Want(0)
	}
	publish := func(options []string, revision string) (library string) {
		r.Run(append([]string{"export", "-format=" + m.format, "-out=repository", "-revision=" + revision}, options...)...).Want(0)
		return build(r.Shell, options...).Dir + "/lib/" + artifact.Soname
	}

	r.Exec("sh", "-ec", "cd repository; "+m.index).Want(0)
	m.run("install", "trainer").Want(0)
	upgrade(r.Path("nvidia/libnccl.so.2"))
	upgrade(publish(stock, "0"))
	ours := publish(patched, "0")
	upgrade(ours)
	upgrade(ours)
	r.T.Log("a site's own revision counts before all else")
	upgrade(publish(stock, "1"))
}

func TestCIAptUpgradesToOurBuildsAndKeepsThem(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	r := newRoot(s)
	s.NCCL("nvidia/libnccl.so.2", "2.21.5")
	kit.Check(t, os.Mkdir(s.Path("repository"), 0o755))
	deb := func(name, version, depends, path, content string) {
		s.Write(name+path, content)
		s.Write(name+"/DEBIAN/control", "Package: "+name+"\nVersion: "+version+"\nArchitecture: "+runtime.GOARCH+"\nDepends: "+depends+
			"\nMaintainer: test\nDescription: a stand-in\n")
		s.Exec("dpkg-deb", "--build", name, "repository").Want(0)
	}
	library := multiarch + "/" + artifact.Soname
	deb("libnccl2", nvidiasVersion, "libc6", library, string(kit.Must(os.ReadFile(s.Path("nvidia/libnccl.so.2")))(t)))
	deb("libnccl-dev", nvidiasVersion, "libnccl2 (= "+nvidiasVersion+")", "/usr/include/nccl.h", "")
	deb("trainer", "1", "libnccl2 (= "+nvidiasVersion+"), libnccl-dev (= "+nvidiasVersion+")", "/usr/share/trainer", "")

	// The root has only parts of some packages, so their own dependencies are left out.
	s.Exec("sed", "-i", "-E", "/^(Pre-)?Depends:/d", r.dir+"/var/lib/dpkg/status").Want(0)
	s.Write(r.dir+"/etc/apt/sources.list", "deb [trusted=yes] file:"+s.Path("repository")+" ./\n")
	for _, dir := range []string{"etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/cache/apt/archives/partial", "var/lib/apt/lists/partial", "var/log/apt"} {
		kit.Check(t, os.MkdirAll(filepath.Join(r.dir, dir), 0o755))
	}
	config := s.Write("apt.conf", `Dir "`+r.dir+`"; Dir::State::status "`+r.dir+`/var/lib/dpkg/status"; APT::Sandbox::User "root";
		DPkg::Options { "--root=`+r.dir+`"; "--log=`+s.Path("dpkg.log")+`"; };`)
	apt := s.With("APT_CONFIG="+config, "DEBIAN_FRONTEND=noninteractive")
	kit.Program(t, "dpkg-scanpackages")
	systemManager{"deb", library, "dpkg-scanpackages --multiversion . >Packages", func(args ...string) kit.Result {
		apt.Exec("apt-get", "update").Want(0)
		return apt.Exec("apt-get", append([]string{"--yes"}, args...)...)
	}}.upgradesInOrder(r)
}

func TestCIDnfUpgradesToOurBuildsAndKeepsThem(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	r, dnf := newRoot(s), kit.Program(t, "dnf")
	kit.Program(t, "createrepo_c")
	s.NCCL("nvidia/libnccl.so.2", "2.21.5")
	const library = "/usr/lib64/" + artifact.Soname
	s.Write("nvidia.spec", `Name: libnccl
Version: 2.21.5
Release: 1+cuda11.8
Summary: a stand-in
License: none
%description
%package devel
Summary: a stand-in
Requires: libnccl = `+nvidiasVersion+`
%description devel
%package -n trainer
Summary: a stand-in
Requires: libnccl = `+nvidiasVersion+`, libnccl-devel = `+nvidiasVersion+`
%description -n trainer
%install
install -D `+s.Path("nvidia/libnccl.so.2")+` %{buildroot}`+library+`
install -D -m 644 /dev/null %{buildroot}/usr/include/nccl.h
install -D -m 644 /dev/null %{buildroot}/usr/share/trainer
%files
`+library+`
%files devel
/usr/include/nccl.h
%files -n trainer
/usr/share/trainer
`)
	s.Exec(kit.Program(t, "rpmbuild"), "-bb", "nvidia.spec", "--target="+cpu.Own.GNU(), "--define=_topdir "+s.Path("rpmbuild"),
		"--define=_rpmdir "+s.Path("repository"), "--define=__os_install_post %{nil}", "--define=_build_id_links none").Want(0)
	r.writeSystemRPM(s.Path("repository/base.rpm"))
	config := s.Write("dnf.conf", "[main]\nreposdir=/nonexistent\nplugins=0\n[local]\nname=local\nbaseurl=file://"+s.Path("repository")+"\ngpgcheck=0\nmetadata_expire=0\n")
	systemManager{"rpm", library, "createrepo_c .", func(args ...string) kit.Result {
		return s.Exec(dnf, append([]string{"--assumeyes", "--config=" + config, "--installroot=" + r.dir, "--releasever=1"}, args...)...)
	}}.upgradesInOrder(r)
}
