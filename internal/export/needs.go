package export

import (
	"maps"
	"path"
	"slices"
	"strings"

	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/system/elfx"
)

// needs has the shared libraries that a package takes from the system, each with the symbol versions that it must define.
type needs map[string][]elfx.Need

// needsOf reads the programs and the libraries among the files of one package.
func (c contents) needsOf(list []packages.File) (needs, error) {
	found := needs{}
	for _, file := range list {
		if !elfx.HasMagic(file.From) { // a link or a file in memory has no From
			continue
		}
		dynamic, err := elfx.ReadAny(file.From)
		if err != nil {
			return nil, err
		}
		versions, err := elfx.ReadVersions(file.From)
		if err != nil {
			return nil, err
		}
		for _, library := range dynamic.Needed {
			if _, isListed := found[library]; !isListed {
				found[library] = nil
			}
		}
		for _, need := range versions.Needed {
			found[need.Library] = append(found[need.Library], need)
		}
	}
	maps.DeleteFunc(found, func(library string, _ []elfx.Need) bool { return c.carries(library) || isDriver(library) })
	return found, nil
}

func (c contents) carries(library string) bool {
	return slices.ContainsFunc(c.runtime, func(file packages.File) bool { return path.Base(file.Path) == library })
}

// isDriver reports whether a library is part of NVIDIA's driver. That often comes from no package, as in containers.
func isDriver(library string) bool {
	return strings.HasPrefix(library, "libcuda.so") || strings.HasPrefix(library, "libnvidia-")
}
