package library

import (
	"fmt"

	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
)

// TorchAdvice says how to get a PyTorch that runs on a host.
type TorchAdvice struct {
	What    string // completes "install"
	Command string // empty if no published torch will do
	// First is what must be done before the command, if anything.
	First string
}

// AnotherTorch finds a PyTorch with code for all of a host's GPUs.
func AnotherTorch(catalog recipes.Catalog, setup pyenv.TorchSetup, h Host) TorchAdvice {
	wheels, found := catalog.TorchFor(h.Capabilities(), h.Driver)
	if !found {
		return TorchAdvice{What: "a torch built from source for these GPUs, since none of PyTorch's wheels has code for them all " +
			"(docs/guides/pytorch-from-source.md shows how)"}
	}
	advice := TorchAdvice{What: wheels.String(), Command: setup.Replace(wheels)}
	if setup.IsOwnBuild {
		advice.First, advice.Command = "in a new environment, since this torch came from no index, ", pyenv.TorchSetup{}.Replace(wheels)
	}
	if cuda := catalog.AboutCUDA(wheels.CUDA); !cuda.RunsOn(h.Driver) {
		advice.First = fmt.Sprintf("update the driver to %s or later, and then %s", cuda.DriverToRun, advice.First)
	}
	return advice
}

// String words the advice as an instruction.
func (a TorchAdvice) String() string {
	if a.Command == "" {
		return "install " + a.What
	}
	return fmt.Sprintf("%sinstall %s, with `%s`", a.First, a.What, a.Command)
}
