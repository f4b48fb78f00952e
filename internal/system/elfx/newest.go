package elfx

import (
	"strings"

	"ncclbuild/internal/base/dotted"
)

// Family is the part of a symbol version before its number.
type Family string

// The families of glibc, libstdc++ and libgcc.
const (
	Glibc   Family = "GLIBC"
	GlibCXX Family = "GLIBCXX"
	CXXABI  Family = "CXXABI"
	GCC     Family = "GCC"
)

// namedVersions gives the release that first defined a version which has a name in place of a number.
var namedVersions = map[string]string{"GLIBC_ABI_DT_RELR": "2.36", "CXXABI_FLOAT128": "1.3.9"}

// Newest returns the highest version of a family among the needs, which is the oldest that the file can run with. It is
// unknown if the file needs none.
func Newest(needs []Need, family Family) (newest dotted.Version) {
	for _, need := range needs {
		number, isOfFamily := strings.CutPrefix(need.Version, string(family)+"_")
		if !isOfFamily {
			continue
		}
		if release, isNamed := namedVersions[need.Version]; isNamed {
			number = release
		}
		if version, err := dotted.Parse(number); err == nil && newest.Less(version) {
			newest = version
		}
	}
	return newest
}
