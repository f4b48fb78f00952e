package quick

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/dev/kit"
)

// foreignArtifact makes an artifact whose header and spec name the other processor.
func foreignArtifact(s *kit.Shell) (artifact.Artifact, cpu.Arch) {
	other, machine := cpu.ARM64, elf.EM_AARCH64
	if cpu.Own == cpu.ARM64 {
		other, machine = cpu.AMD64, elf.EM_X86_64
	}
	a := s.Artifact("2.29.7", 90)
	library := kit.Must(os.ReadFile(a.LibraryPath()))(s.T)
	binary.LittleEndian.PutUint16(library[18:], uint16(machine))
	kit.Check(s.T, os.WriteFile(a.LibraryPath(), library, 0o755))
	settings := a.Spec.Settings()
	settings.Platform = "linux/" + string(other)
	a.Spec = spec.New(settings)
	return kit.Must(artifact.Seal(a.Dir, a.Manifest))(s.T), other
}

func TestALibraryForTheOtherProcessorIsDescribedAndPackagedButNeverInstalled(t *testing.T) {
	s := kit.NewShell(t)
	a, other := foreignArtifact(s)
	s.Run("inspect", "-json", a.Dir).Want(0).Field("cpu", string(other)).Field("version", "2.29.7")
	s.GPUs(kit.H100)
	s.Run("inspect", "-json", a.Dir, "-arch=h100").Want(0).Field("serves", true)
	s.Run("inspect", a.Dir).Want(1, "it is for "+string(other))
	for format, name := range map[string]string{"tarball": other.GNU(), "wheel": other.GNU() + ".whl", "deb": string(other) + ".deb", "rpm": other.GNU() + ".rpm", "oci": string(other)} {
		s.Run("export", "-from="+a.Dir, "-format="+format).Want(0, name)
	}
	s.Run("install", "-from="+a.Dir, "-prefix=p", "-force").Want(3, "it is for "+string(other))
}
