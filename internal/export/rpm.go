package export

import (
	"fmt"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/system/elfx"
)

const rpmRuntime = "libnccl"

// RPMs returns packages that stand in for NVIDIA's libnccl, libnccl-devel and libnccl-static. While one is written, its
// compressed files wait in the folder scratch.
func RPMs(a Build, scratch string) ([]File, error) {
	c, err := layOut(a, "lib64")
	if err != nil {
		return nil, err
	}
	versions, err := elfx.ReadVersions(a.LibraryPath())
	if err != nil {
		return nil, err
	}
	runtime := c.newPackage(rpmRuntime, "NVIDIA Collective Communications Library", c.runtime)
	runtime.Ldconfig = true
	for _, version := range append(versions.Defined, "") {
		runtime.Provides = append(runtime.Provides, capability(artifact.Soname, version))
	}
	development := c.newPackage("libnccl-devel", "Headers and tools of NCCL", c.development)
	development.Requires = []string{runtime.Name + " = " + runtime.FullVersion()}
	development.Provides = []string{"pkgconfig(nccl) = " + runtime.Version, "cmake(NCCL) = " + runtime.Version}

	list := []packages.Package{runtime, development}
	if len(c.static) > 0 {
		list = append(list, c.newPackage("libnccl-static", "Static library of NCCL", c.static))
	}
	for i := range list {
		p := &list[i]
		needed, err := c.needsOf(p.Files)
		if err != nil {
			return nil, err
		}
		p.Requires = append(p.Requires, needed.capabilities()...)
		p.Source, p.Section, p.Licence = rpmRuntime, "Development/Libraries", c.licence()
	}
	if c.hasCUDARuntime() {
		list[0].Licence += " AND LicenseRef-NVIDIA-CUDA-Toolkit"
	}
	return prepare(packages.RPM, scratch, list...), nil
}

func (c contents) licence() string {
	if c.Version.Satisfies(">= 2.29.7") {
		return "Apache-2.0 AND BSD-3-Clause"
	}
	return "BSD-3-Clause"
}

// capabilities returns the needs as rpmbuild states them, which holds on every distribution.
func (n needs) capabilities() (list []string) {
	for library, versions := range n {
		list = append(list, capability(library, ""))
		for _, need := range versions {
			if need.Version != "GLIBC_PRIVATE" { // no package provides it
				list = append(list, capability(library, need.Version))
			}
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

func capability(soname, version string) string { return fmt.Sprintf("%s(%s)(64bit)", soname, version) }
