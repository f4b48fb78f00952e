package install

import (
	"path/filepath"
	"slices"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
)

// Step is what it takes for the dynamic loader to find an installed library with no variable set.
type Step string

// The steps.
const (
	NoStep        Step = "nothing"
	RunLdconfig   Step = "ldconfig"   // ldconfig reads the folder, but has not done so since the install
	AddToLdConfig Step = "ld.so.conf" // ldconfig does not read the folder, or finds another NCCL first
)

// Reach says how a program with no search path of its own comes to the library in a prefix.
type Reach struct {
	Needs Step `json:"needs"`
	// Loads is the NCCL that a program started with the caller's variables gets now, and Through is why.
	// Both are empty if it gets none, and so fails to start.
	Loads   string `json:"loads,omitempty"`
	Through string `json:"through,omitempty"`
	// Found means that Loads is the installed library.
	Found bool `json:"found"`
}

// Reach works that out for the library in a target. Configured lists the folders of ld.so.conf.
func (t Target) Reach(system loader.System, configured []string, environ run.Env) Reach {
	isOurs := func(path string) bool { return files.Real(path) == files.Real(t.LibraryPath()) }
	reach := Reach{Needs: AddToLdConfig}
	if o := loadedNCCL(system, environ); o != nil {
		reach.Loads, reach.Through, reach.Found = o.Path, o.Reason.String(), isOurs(o.Path)
	}
	// Of several folders with the same soname, ldconfig takes the first.
	folders := slices.Concat(configured, system.Defaults)
	first := slices.IndexFunc(folders, func(dir string) bool { return files.Exists(filepath.Join(dir, artifact.Soname)) })
	switch o := loadedNCCL(system, nil); {
	case o != nil && isOurs(o.Path):
		reach.Needs = NoStep
	case first >= 0 && isOurs(filepath.Join(folders[first], artifact.Soname)):
		reach.Needs = RunLdconfig
	}
	return reach
}

func loadedNCCL(system loader.System, environ run.Env) *loader.Object {
	process := loader.Start(system, "", environ)
	o, _ := process.Open(artifact.Soname, process.Main, loader.Local)
	return o
}
