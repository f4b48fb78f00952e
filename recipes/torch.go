package recipes

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
)

// TorchWheels is a series of PyTorch's wheels for one CUDA and this machine's processor.
type TorchWheels struct {
	CUDA        Version
	First, Last Version // of torch. One of two numbers stands for all of its patch releases.
	code        gencode.List
}

// Variant is PyTorch's name for the CUDA, such as cu126.
func (w TorchWheels) Variant() string { return fmt.Sprintf("cu%d%d", w.CUDA.Major(), w.CUDA.Minor()) }

// Has reports whether the series has a release of torch.
func (w TorchWheels) Has(torch Version) bool {
	return torch.Known() && !torch.Less(w.First) && (torch.Equal(w.Last) || torch.Series().Less(w.Last.Series()) || w.endsWithSeries() && torch.Series().Equal(w.Last))
}

func (w TorchWheels) endsWithSeries() bool { return w.Last.String() == w.Last.Series().String() }

// Range is the series as a condition on torch's version, which pip and conda both read.
func (w TorchWheels) Range() string {
	if w.endsWithSeries() {
		return fmt.Sprintf(">=%s,<%d.%d", w.First, w.Last.Major(), w.Last.Minor()+1)
	}
	if w.First.Equal(w.Last) {
		return "==" + w.Last.String()
	}
	return fmt.Sprintf(">=%s,<=%s", w.First, w.Last)
}

func (w TorchWheels) String() string {
	name := fmt.Sprintf("PyTorch's wheel for CUDA %s (%s), torch %s", w.CUDA, w.Variant(), w.First)
	if !w.Last.Equal(w.First) {
		name += " to " + w.Last.String()
	}
	return name
}

func (t *tables) addTorch(r *row) {
	targets, err := gencode.Parse(r.text("targets"), gencode.Torch)
	if err != nil {
		r.reject("targets", "a list such as 7.0;8.0")
	}
	wheels := TorchWheels{r.version("cuda"), r.version("first_torch"), r.version("last_torch"), targets.Codes}
	if cmp.Or(cpu.Arch(r.oneOf("cpu", "", "amd64", "arm64")), cpu.AMD64) == cpu.Own {
		t.torches = replace(t.torches, wheels, func(other TorchWheels) bool { return other.CUDA.Equal(wheels.CUDA) && other.First.Equal(wheels.First) })
	}
}

// TorchFor returns PyTorch's wheels that have code for all of the GPUs: the first that the driver can run, or else the first.
func (c Catalog) TorchFor(gpus []gencode.Capability, driver Version) (wheels TorchWheels, found bool) {
	able := slices.DeleteFunc(slices.Clone(c.tables().torches), func(wheels TorchWheels) bool {
		return slices.ContainsFunc(gpus, func(gpu gencode.Capability) bool { return wheels.code.Serves(gpu) != gencode.MachineCode })
	})
	if len(able) == 0 {
		return wheels, false
	}
	runs := func(wheels TorchWheels) bool { return c.AboutCUDA(wheels.CUDA).RunsOn(driver) }
	return able[max(slices.IndexFunc(able, runs), 0)], true
}

// MajorSuits reports whether any CUDA of the same major version as a torch's can compile for the GPUs and run on the driver.
func (c Catalog) MajorSuits(cuda Version, gpus []gencode.Capability, driver Version) bool {
	same := slices.DeleteFunc(slices.Clone(c.CUDAs()), func(other CUDA) bool { return other.Version.Major() != cuda.Major() })
	return len(same) == 0 || slices.ContainsFunc(same, func(other CUDA) bool {
		_, _, err := gencode.Request{Codes: gencode.ForGPUs(gpus...)}.Fit(other.Abilities, nil)
		return err == nil && other.RunsOn(driver)
	})
}
