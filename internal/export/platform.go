package export

import (
	"fmt"
	"regexp"
	"strings"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/system/elfx"
)

// manylinux gives, for a glibc, the newest libstdc++ and C++ ABI that every distribution with it has.
var manylinux = []struct {
	glibcMinor      int
	glibcxx, cxxabi string
}{
	{17, "3.4.19", "1.3.7"}, {24, "3.4.22", "1.3.10"}, {28, "3.4.24", "1.3.11"}, {31, "3.4.28", "1.3.12"},
	{34, "3.4.29", "1.3.13"}, {35, "3.4.30", "1.3.13"}, {39, "3.4.33", "1.3.15"},
}

// everywhere matches the libraries that a manylinux wheel may count on.
var everywhere = regexp.MustCompile(`^(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux)`)

// platformTag returns the oldest platform on which a library loads. It makes no manylinux claim if that cannot be told.
func platformTag(library string) (string, error) {
	file, err := elfx.ReadAny(library)
	if err != nil {
		return "", err
	}
	versions, err := elfx.ReadVersions(library)
	if err != nil {
		return "", err
	}
	return tagFor(file.CPU, file.Needed, versions.Needed), nil
}

func tagFor(arch cpu.Arch, libraries []string, needs []elfx.Need) string {
	plain := "linux_" + arch.GNU()
	for _, name := range libraries {
		if !everywhere.MatchString(name) {
			return plain
		}
	}
	glibc, glibcxx, cxxabi := elfx.Newest(needs, elfx.Glibc), elfx.Newest(needs, elfx.GlibCXX), elfx.Newest(needs, elfx.CXXABI)
	for _, policy := range manylinux {
		if !dotted.Find(policy.glibcxx).Less(glibcxx) && !dotted.Find(policy.cxxabi).Less(cxxabi) {
			return fmt.Sprintf("manylinux_2_%d_%s", max(policy.glibcMinor, glibc.Minor()), arch.GNU())
		}
	}
	return plain
}

// withAlias adds the older name of a tag. pip before 20.3 knows only those names.
func withAlias(tag string) []string {
	if arch, is2014 := strings.CutPrefix(tag, "manylinux_2_17_"); is2014 {
		return []string{"manylinux2014_" + arch, tag}
	}
	return []string{tag}
}
