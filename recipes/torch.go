package recipes

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
)

// torchRow is a series of PyTorch's wheels for one CUDA and this machine's processor.
type torchRow struct {
	cuda, first, last Version
	code              gencode.List
}

func (t *tables) addTorch(r *row) {
	targets, err := gencode.Parse(r.text("targets"), gencode.Torch)
	if err != nil {
		r.reject("targets", "a list such as 7.0;8.0")
	}
	wheels := torchRow{r.version("cuda"), r.version("first_torch"), r.version("last_torch"), targets.Codes}
	if cmp.Or(cpu.Arch(r.oneOf("cpu", "", "amd64", "arm64")), cpu.AMD64) == cpu.Own {
		t.torches = replace(t.torches, wheels, func(other torchRow) bool { return other.cuda.Equal(wheels.cuda) && other.first.Equal(wheels.first) })
	}
}

// TorchFor names a PyTorch that has code for all of the GPUs, and the driver that it needs if the given one is too old.
func (c Catalog) TorchFor(gpus []gencode.Capability, driver Version) string {
	able := slices.DeleteFunc(slices.Clone(c.tables().torches), func(wheels torchRow) bool {
		return slices.ContainsFunc(gpus, func(gpu gencode.Capability) bool { return wheels.code.Serves(gpu) != gencode.MachineCode })
	})
	if len(able) == 0 {
		return "a torch built from source for these GPUs, since none of PyTorch's wheels has code for them all"
	}
	runs := func(wheels torchRow) bool { return c.AboutCUDA(wheels.cuda).RunsOn(driver) }
	wheels := able[max(slices.IndexFunc(able, runs), 0)]
	advice := fmt.Sprintf("PyTorch's wheel for CUDA %s (cu%d%d), torch %s", wheels.cuda, wheels.cuda.Major(), wheels.cuda.Minor(), wheels.first)
	if !wheels.last.Equal(wheels.first) {
		advice += " to " + wheels.last.String()
	}
	if !runs(wheels) {
		advice += fmt.Sprintf(", with driver %s or later", c.AboutCUDA(wheels.cuda).DriverToRun)
	}
	return advice
}

// MajorSuits reports whether any CUDA of the same major version as a torch's can compile for the GPUs and run on the driver.
func (c Catalog) MajorSuits(cuda Version, gpus []gencode.Capability, driver Version) bool {
	same := slices.DeleteFunc(slices.Clone(c.CUDAs()), func(other CUDA) bool { return other.Version.Major() != cuda.Major() })
	return len(same) == 0 || slices.ContainsFunc(same, func(other CUDA) bool {
		_, _, err := gencode.Request{Codes: gencode.ForGPUs(gpus...)}.Fit(other.Abilities, nil)
		return err == nil && other.RunsOn(driver)
	})
}
