package export

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/system/elfx"
)

const debRuntime = "libnccl2"

// Debs returns packages that stand in for NVIDIA's libnccl2 and libnccl-dev. While one is written, its compressed files
// wait in the folder scratch.
func Debs(a Build, scratch string) ([]File, error) {
	c, err := layOut(a, "lib/"+a.CPU().Multiarch())
	if err != nil {
		return nil, err
	}
	copyright, err := c.copyright()
	if err != nil {
		return nil, err
	}
	c.licences = []packages.File{{Path: "copyright", Data: copyright}}

	runtime := c.newPackage(debRuntime, "NVIDIA Collective Communications Library", c.runtime)
	runtime.Section, runtime.Ldconfig = "libs", true
	runtime.Shlibs = fmt.Sprintf("libnccl 2 %s (>= %s)\n", debRuntime, a.Version)
	development := c.newPackage("libnccl-dev", "Headers, static library and tools of NCCL", slices.Concat(c.development, c.static))
	development.Section = "libdevel"
	development.Requires = []string{fmt.Sprintf("%s (= %s)", runtime.Name, runtime.FullVersion())}
	for _, p := range []*packages.Package{&runtime, &development} {
		needed, err := c.needsOf(p.Files)
		if err != nil {
			return nil, err
		}
		p.Requires = append(p.Requires, needed.debianPackages()...)
	}
	return prepare(packages.Deb, scratch, runtime, development), nil
}

// copyright joins the licences into the one file that Debian asks for, and that slim images keep.
func (c contents) copyright() ([]byte, error) {
	what := "NVIDIA's NCCL"
	if c.changes() > 0 {
		what = "a build, which may have been changed, of NVIDIA's NCCL"
	}
	text := fmt.Appendf(nil, "This is %s %s, built by ncclbuild. The notices of its source follow.\n", what, c.Version)
	if c.hasCUDARuntime() {
		text = append(text, "The folder nccl-cudart holds NVIDIA's CUDA runtime, which is under the licence of the CUDA Toolkit.\n"...)
	}
	for _, licence := range c.licences {
		content, err := files.Read(licence.From)
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\n==== %s ====\n\n%s", licence.Path, content)
	}
	return text, nil
}

// debianPackages returns the dependencies that supply the needs.
func (n needs) debianPackages() (list []string) {
	byPackage := map[string][]elfx.Need{}
	for library, versions := range n {
		name := debianPackage(library)
		byPackage[name] = append(byPackage[name], versions...)
	}
	for _, name := range slices.Sorted(maps.Keys(byPackage)) {
		switch versions := byPackage[name]; name {
		case "libc6":
			list = append(list, atLeast(name, "", elfx.Newest(versions, elfx.Glibc)))
		case "libstdc++6":
			list = append(list, atLeast(name, "", libstdcxxRelease(versions)))
		case "libgcc-s1":
			// Before Debian 11 and Ubuntu 20.04 the package had another name, and an epoch.
			gcc := elfx.Newest(versions, elfx.GCC).Series()
			list = append(list, atLeast(name, "", gcc)+" | "+atLeast("libgcc1", "1:", gcc))
		default:
			list = append(list, name)
		}
	}
	return list
}

func atLeast(name, epoch string, version dotted.Version) string {
	if !version.Known() {
		return name
	}
	return fmt.Sprintf("%s (>= %s%s)", name, epoch, version)
}

var (
	glibcLibrary = regexp.MustCompile(`^(lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)\.so|ld-linux)`)
	// irregularPackages has the libraries whose packages are not named after them.
	irregularPackages = map[string]string{"libmlx5.so.1": "ibverbs-providers", "libefa.so.1": "ibverbs-providers", "libz.so.1": "zlib1g"}
)

// debianPackage names the package of a library. By Debian's policy that is its name followed by the soname's number.
func debianPackage(soname string) string {
	if glibcLibrary.MatchString(soname) {
		return "libc6"
	}
	if name, isIrregular := irregularPackages[soname]; isIrregular {
		return name
	}
	name, number, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(soname, "_", "-")), ".so")
	number = strings.TrimPrefix(number, ".")
	if number != "" && strings.TrimRight(name, "0123456789") != name {
		name += "-"
	}
	return name + number
}

// libstdcxxReleases gives the newest symbol versions of libstdc++ in each release of GCC.
var libstdcxxReleases = []struct{ gcc, glibcxx, cxxabi string }{
	{"4.8", "3.4.19", "1.3.7"}, {"4.9", "3.4.20", "1.3.8"}, {"5.2", "3.4.21", "1.3.9"}, {"6", "3.4.22", "1.3.10"},
	{"7.2", "3.4.24", "1.3.11"}, {"8", "3.4.25", "1.3.11"}, {"9", "3.4.26", "1.3.12"}, {"9.3", "3.4.28", "1.3.12"},
	{"11", "3.4.29", "1.3.13"}, {"12", "3.4.30", "1.3.13"}, {"13.2", "3.4.32", "1.3.14"}, {"14", "3.4.33", "1.3.15"},
	{"15", "3.4.34", "1.3.15"},
}

// libstdcxxRelease returns the oldest GCC whose libstdc++ meets the needs. Those beyond the table take at least the next one.
func libstdcxxRelease(versions []elfx.Need) dotted.Version {
	glibcxx, cxxabi := elfx.Newest(versions, elfx.GlibCXX), elfx.Newest(versions, elfx.CXXABI)
	var gcc dotted.Version
	for _, release := range libstdcxxReleases {
		gcc = dotted.Find(release.gcc)
		if !dotted.Find(release.glibcxx).Less(glibcxx) && !dotted.Find(release.cxxabi).Less(cxxabi) {
			return gcc
		}
	}
	return dotted.Find(fmt.Sprint(gcc.Major() + 1))
}
