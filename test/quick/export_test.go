package quick

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/export"
	"ncclbuild/internal/repository/provenance"
)

func saveExport(s *kit.Shell, file export.File) string {
	kit.Check(s.T, files.Replace(s.Path(file.Name), 0o644, file.Write))
	return s.Path(file.Name)
}

func TestInstallFromEveryFormOfTarball(t *testing.T) {
	s := kit.NewShell(t)
	a := s.Artifact("2.29.7", 70)
	a.Origin = artifact.Origin{URL: "https://example.org/nccl.git", Commit: strings.Repeat("ab", 20)}
	tarball := saveExport(s, kit.Must(export.Tarball(export.Build{Artifact: a}))(t))
	s.Exec("tar", "-xf", tarball).Want(0)
	folder := strings.TrimSuffix(tarball, ".tar.gz")
	var first bytes.Buffer
	kit.Check(t, (archive.Tarball{Prefix: "nccl"}).Pack(&first, a.Dir))

	for path, commit := range map[string]string{
		tarball: a.Origin.Commit, folder: a.Origin.Commit, folder + "/lib/libnccl.so.2": a.Origin.Commit, s.Write("version-1.tar", first.String()): "",
	} {
		got := kit.JSON[builder.Installation](s.Run("install", "-json", "-from="+path, "-prefix="+t.TempDir()).Want(0))
		if got.Key != a.Key || got.Tag != "v2.29.7-1" || got.Build.Commit != commit {
			t.Errorf("%s installs as %+v", path, got)
		}
	}
	s.With("PKG_CONFIG_PATH="+folder+"/share/pkgconfig").Exec(kit.Program(t, "pkg-config"), "--libs", "nccl").Want(0, folder+"/share/pkgconfig/../../lib ")
	s.Exec("cat", folder+"/lib/cmake/NCCL/NCCLConfig.cmake", folder+"/"+provenance.Folder+"/"+provenance.SBOM).Want(0, "NCCL::nccl", "CycloneDX")
}

func TestAWheelRecordsItsOrigin(t *testing.T) {
	s := kit.NewShell(t)
	wheel := saveExport(s, kit.Must(export.Wheel(export.Build{Artifact: s.Artifact("2.29.7", 70)}))(t))
	s.Exec(kit.Program(t, "python3"), "-m", "zipfile", "-e", wheel, "site").Want(0)
	info := files.Glob(s.Path("site"), "*.dist-info")[0]
	s.Exec("cat", info+"/RECORD", info+"/sboms/"+provenance.SBOM, info+"/"+provenance.Provenance).
		Want(0, ".dist-info/sboms/sbom.cdx.json,sha256=", ".dist-info/provenance.intoto.json,sha256=", "CycloneDX", "slsa.dev")
}

func TestInstallFromAPackageNamesTheRightCommand(t *testing.T) {
	s := kit.NewShell(t)
	a := s.Artifact("2.29.7", 70, "only sendrecv")
	deb, rpm := saveExport(s, kit.Must(export.Debs(export.Build{Artifact: a}, s.Dir))(t)[0]), saveExport(s, kit.Must(export.RPMs(export.Build{Artifact: a}, s.Dir))(t)[0])
	s.Run("install", "-prefix=p", "-from="+deb).Want(2, "is a Debian package", "sudo dpkg -i", "dpkg-deb -x")
	s.Run("install", "-prefix=p", "-from="+rpm).Want(2, "is an RPM package", "sudo rpm -U", "rpm2archive")

	t.Log("a signed file is read from a copy, of which the message says nothing")
	s.Exec("sh", "-ec", `"$0" -G -W -s key -p key.pub; "$0" -S -s key -m "$1"`, kit.Program(t, "minisign"), deb).Want(0)
	s.Run("install", "-prefix=p", "-from="+deb, "-trust=key.pub").Want(2, "error: "+deb, "sudo dpkg -i "+text.Quote(deb))

	t.Log("what it advises works, and the library is still known to be partial")
	s.Exec(kit.Program(t, "dpkg-deb"), "-x", deb, "deb").Want(0)
	kit.Check(t, os.Mkdir(s.Path("rpm"), 0o755))
	s.Exec("sh", "-c", `"$0" - <"$1" | tar -xzC rpm`, kit.Program(t, "rpm2archive"), rpm).Want(0)
	for _, from := range []string{"-from=deb/usr", "-from=rpm/usr"} {
		s.Run("install", "-prefix=p", from).Want(2, "-partial")
		s.Run("install", "-prefix=p", from, "-partial").Want(0)
	}
}

func TestOnlyOurOwnPackagesAreEarlierExports(t *testing.T) {
	s := kit.NewShell(t)
	a := s.Artifact("2.29.7", 70)
	recognised := func(path string) bool { return export.Recognise(bytes.NewReader(kit.Must(os.ReadFile(path))(t))) }
	for _, file := range append(kit.Must(export.Debs(export.Build{Artifact: a}, s.Dir))(t), kit.Must(export.RPMs(export.Build{Artifact: a}, s.Dir))(t)...) {
		if !recognised(saveExport(s, file)) {
			t.Errorf("%s is not recognised", file.Name)
		}
	}
	s.Write("theirs/DEBIAN/control", "Package: libnccl2\nVersion: 2.29.7-1+cuda12.6\nArchitecture: all\nMaintainer: a vendor\nDescription: theirs\n")
	s.Exec(kit.Program(t, "dpkg-deb"), "-Zgzip", "--build", "theirs").Want(0)
	s.Write("theirs.spec", "Name: libnccl\nVersion: 2.29.7\nRelease: 1\nSummary: theirs\nLicense: BSD\nPackager: a vendor\n%description\n%files\n")
	s.Exec(kit.Program(t, "rpmbuild"), "-bb", "theirs.spec").Want(0)
	for _, path := range []string{s.Path("theirs.deb"), files.Glob(s.Dir, "rpmbuild/RPMS/*/*.rpm")[0]} {
		if recognised(path) {
			t.Errorf("%s is taken for an export", path)
		}
	}
}
