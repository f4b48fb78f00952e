package packages

import (
	"fmt"
	"slices"
	"strings"

	"ncclbuild/internal/base/cpu"
)

// sense holds the flags of a dependency: how versions are compared, and when it is needed.
type sense uint32

const (
	less          sense = 1 << 1
	greater       sense = 1 << 2
	equal         sense = 1 << 3
	interpreter   sense = 1 << 8
	postInstall   sense = 1 << 10
	postUninstall sense = 1 << 12
	rpmFeature    sense = 1 << 24
)

var comparisons = map[string]sense{"<": less, "<=": less | equal, "=": equal, ">=": greater | equal, ">": greater}

type dependency struct {
	name    string
	sense   sense
	version string
}

// parseDependencies reads texts such as "glibc" and "glibc >= 2.17".
func parseDependencies(texts []string) (list []dependency, err error) {
	for _, text := range texts {
		switch words := strings.Fields(text); {
		case len(words) == 1:
			list = append(list, dependency{name: words[0]})
		case len(words) == 3 && comparisons[words[1]] != 0:
			list = append(list, dependency{words[0], comparisons[words[1]], words[2]})
		default:
			return nil, fmt.Errorf("%q is not a dependency of an rpm", text)
		}
	}
	return list, nil
}

var instructionSets = map[cpu.Arch]string{cpu.AMD64: "x86-64", cpu.ARM64: "aarch-64"}

func (p Package) versions() []string {
	if p.StandsInFor == "" {
		return []string{p.FullVersion()}
	}
	return []string{p.FullVersion(), p.StandsInFor}
}

func (p Package) addDependencies(h header) error {
	requires, err := parseDependencies(p.Requires)
	if err != nil {
		return err
	}
	provides, err := parseDependencies(p.Provides)
	if err != nil {
		return err
	}
	if p.Ldconfig {
		requires = append(requires, dependency{ldconfig, interpreter | postInstall, ""}, dependency{ldconfig, interpreter | postUninstall, ""})
	}
	for _, version := range p.versions() {
		provides = append(provides, dependency{p.Name, equal, version}, dependency{p.Name + "(" + instructionSets[p.Arch] + ")", equal, version})
	}

	// These make an rpm that is too old to read the package say so.
	feature := func(name, since string) {
		requires = append(requires, dependency{"rpmlib(" + name + ")", rpmFeature | less | equal, since})
	}
	feature("CompressedFileNames", "3.0.4-1")
	feature("FileDigests", "4.6.0-1")
	feature("PayloadFilesHavePrefix", "4.0-1")
	if slices.ContainsFunc(slices.Concat(requires, provides), func(d dependency) bool { return strings.Contains(d.version, "~") }) {
		feature("TildeInVersions", "4.10.0-1")
	}

	h.addDependencyList(requires, tagRequireNames, tagRequireFlags, tagRequireVersions)
	h.addDependencyList(provides, tagProvideNames, tagProvideFlags, tagProvideVersions)
	return nil
}

func (h header) addDependencyList(list []dependency, names, flags, versions tag) {
	slices.SortStableFunc(list, func(a, b dependency) int { return strings.Compare(a.name, b.name) })
	for _, d := range list {
		h.addString(names, d.name)
		h.addInt32(flags, uint32(d.sense))
		h.addString(versions, d.version)
	}
}
