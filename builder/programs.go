package builder

import (
	"slices"

	"github.com/dustin/go-humanize/english"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/toolchain"
)

// missingPrograms lists those that a build would run, that are not here, and that it could not download by itself.
func (r resolution) missingPrograms(m toolchain.Machine) []string {
	missing := []string{}
	clones := r.facts.Source() == nil && (r.Location.Kind == source.Upstream || r.Location.Kind == source.Git)
	if (clones || len(r.patches) > 0) && m.Env.Find("git") == "" {
		missing = append(missing, "git")
	}
	if m.Installer() != "" {
		return missing
	}
	missing = append(missing, r.absentHelpers(m)...)
	if r.Choices != nil { // a compiler has been chosen
		return missing
	}
	if compilers, _ := compilerPaths(m, r.task); len(compilers) == 0 {
		missing = append(missing, "g++")
	}
	return missing
}

// absentHelpers lists those of make and python3 that the build would have to download.
func (r resolution) absentHelpers(m toolchain.Machine) []string {
	return slices.DeleteFunc([]string{"make", "python3"}, func(name string) bool {
		_, isDownloaded := m.Provided(programDownload(name))
		isUsed := name == "make" || r.Choices == nil || m.Catalog.Generated(r.Choices.Release)
		return !isUsed || isDownloaded || m.Env.Find(name) != ""
	})
}

// withMissingPrograms adds to a refusal the programs that would stop the next try.
func (r resolution) withMissingPrograms(m toolchain.Machine, refusal error) error {
	if fault.StatusOf(refusal) != fault.StatusUnable {
		return refusal
	}
	missing := r.missingPrograms(m)
	if len(missing) == 0 {
		return refusal
	}
	return fault.Unable("%w\nthis machine also lacks %s", refusal, english.WordSeries(missing, "and")).
		Fix("%s. Also %s", fault.FixOf(refusal), toolchain.HowToInstall(m.Env, missing...))
}
