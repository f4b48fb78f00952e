package recipes

import (
	"slices"
	"strings"

	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/internal/base/cpu"
)

// File is one download: a conda package as name=version=build, or the path of one of NVIDIA's archives.
type File = receipt.File

// pinRow is one file of a toolchain for this machine's processor. Part names what a later row would replace.
type pinRow struct {
	toolchain, part string
	File
}

func addPin(pins []pinRow, pin pinRow) []pinRow {
	return replace(pins, pin, func(other pinRow) bool { return other.toolchain == pin.toolchain && other.part == pin.part })
}

func (r *row) file(nameColumn string) File {
	return File{Name: r.text(nameColumn), SHA256: r.digest("sha256"), Size: int64(r.number("size"))}
}

func (t *tables) addPackage(r *row) {
	file, toolchains := r.file("package"), r.text("toolchains")
	if !file.IsPackage() {
		r.reject("package", "a package as name=version=build")
	}
	if cpu.Arch(r.oneOf("cpu", "amd64", "arm64")) != cpu.Own {
		return
	}
	name, _, _ := strings.Cut(file.Name, "=")
	for toolchain := range strings.SplitSeq(toolchains, ",") {
		t.packages = addPin(t.packages, pinRow{strings.TrimSpace(toolchain), name, file})
	}
}

func (t *tables) addArchive(r *row) {
	pin := pinRow{r.version("cuda").Series().String(), r.text("component"), r.file("relative_path")}
	if !pin.IsArchive() {
		r.reject("relative_path", "a relative path that ends in .tar.xz")
	}
	ours := map[cpu.Arch]string{cpu.AMD64: "linux-x86_64", cpu.ARM64: "linux-sbsa"}[cpu.Own]
	if r.oneOf("platform", "linux-x86_64", "linux-sbsa") == ours {
		t.archives = addPin(t.archives, pin)
	}
}

func filesOf(pins []pinRow, toolchain string) (list []File) {
	for _, pin := range pins {
		if pin.toolchain == toolchain {
			list = append(list, pin.File)
		}
	}
	slices.SortFunc(list, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Packages returns the conda-forge packages that are pinned for a toolchain such as cuda-12.6 or gxx-11, if any.
func (c Catalog) Packages(toolchain string) []File { return filesOf(c.tables().packages, toolchain) }

// Archives returns those of NVIDIA's archives that make up a version of the toolkit, if it has any.
func (c Catalog) Archives(cuda Version) []File { return filesOf(c.tables().archives, cuda.String()) }
