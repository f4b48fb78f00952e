package commands

import (
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// offers is what a shell can complete the value of an option to.
type offers struct {
	words  func() []string // may be nil
	paths  pathKind
	isList bool // commas separate several values
}

// pathKind says which paths the shell offers by itself. The scripts in completions know these values.
type pathKind string

const (
	noPath  pathKind = "none"
	anyFile pathKind = "file"
	folder  pathKind = "folder"
	program pathKind = "program"
)

func keywords(words ...string) offers { return offers{words: func() []string { return words }} }

func (o offers) or(paths pathKind) offers {
	o.paths = paths
	return o
}

// offered returns what the option declares, or else what follows from its kind.
func (o *option) offered() offers {
	switch {
	case o.offers.words != nil || o.offers.paths != "":
		return o.offers
	case o.kind == flag:
		return keywords("true", "false")
	case o.kind == location || o.kind == tool || o.kind == fileList:
		return offers{paths: anyFile, isList: o.kind == fileList}
	}
	return offers{}
}

func gpuNames() []string {
	names := append(gencode.Names(), "native", string(gencode.All), string(gencode.AllMajor))
	for _, c := range gencode.Capabilities() {
		names = append(names, c.String(), gencode.Machine(gencode.Arch{Capability: c}).Name())
	}
	return names
}

// localCatalog includes the tables of NCCLBUILD_CATALOG. If those cannot be read, it is the built-in one.
func localCatalog() recipes.Catalog {
	machine, _ := toolchain.Local()
	return machine.Catalog
}

// releaseNames returns each release both as a tag and as a version: v2.21.5-1 and 2.21.5.
func releaseNames() (names []string) {
	catalog := localCatalog()
	for _, r := range append(catalog.Releases(), catalog.PinnedByCommit()...) {
		version, _, _ := strings.Cut(strings.TrimPrefix(r.Tag, "v"), "-")
		names = append(names, r.Tag, version)
	}
	return names
}

func cudaVersions() []string {
	return each(localCatalog().CUDAs(), func(c recipes.CUDA) string { return c.Version.String() })
}
