package export

import (
	"fmt"
	"path/filepath"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/provenance"
	"ncclbuild/internal/system/wheel"
)

// satisfiesPin reports whether the wheel of a release and a toolkit meets an exact pin such as nvidia-nccl-cu12==2.21.5.
func satisfiesPin(release, cuda dotted.Version, pin string) bool {
	name, version, _ := strings.Cut(pin, "==")
	return strings.EqualFold(strings.ReplaceAll(name, "-", "_"), packageName(cuda)) && dotted.Find(version).Equal(release)
}

func packageName(cuda dotted.Version) string {
	return fmt.Sprintf("nvidia_nccl_cu%d", cuda.Major())
}

// Wheel returns a wheel that stands in for NVIDIA's nvidia-nccl-cuXX.
func Wheel(a Build) (File, error) {
	platform, err := platformTag(a.LibraryPath())
	if err != nil {
		return File{}, err
	}
	documents, err := provenance.Documents(a.Artifact)
	if err != nil {
		return File{}, err
	}
	w := wheel.Wheel{
		Name: packageName(a.CUDA()), Version: a.wheelVersion(), Platforms: withAlias(platform), Time: a.date(),
		Summary: fmt.Sprintf("NVIDIA NCCL for %s, built by ncclbuild", a.Targets().Names()),
	}
	for _, e := range a.Files {
		// A wheel cannot hold links, so like NVIDIA's it has the library under its soname alone.
		name := "nvidia/nccl/" + e.Path
		switch {
		case e.Path == a.Library:
			name = "nvidia/nccl/lib/" + artifact.Soname
		case !strings.Contains(e.Path, "/"):
			name = w.Licences() + e.Path
		case !files.Within(e.Path, "include") && !files.Within(e.Path, artifact.RuntimeDir) && e.Path != artifact.Selftest && e.Path != artifact.DeviceBitcode:
			continue
		}
		w.Files = append(w.Files, wheel.File{Path: name, Kind: e.Kind, From: filepath.Join(a.Dir, e.Path)})
	}
	// XGBoost finds the library by the __file__ of these modules.
	for _, name := range []string{"nvidia/nccl/__init__.py", "nvidia/nccl/lib/__init__.py"} {
		w.Files = append(w.Files, wheel.File{Path: name, Kind: files.Regular})
	}
	for _, d := range documents {
		name := w.Info() + d.Name
		if d.Name == provenance.SBOM {
			name = w.Info() + "sboms/" + d.Name // PEP 770 keeps this folder for bills of materials alone
		}
		w.Files = append(w.Files, wheel.File{Path: name, Kind: files.Regular, Data: d.Data})
	}
	return File{w.FileName(), w.Write}, nil
}
