package pyenv

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
)

// Torch is an environment's PyTorch.
type Torch struct {
	Version string         `json:"version"`
	CUDA    dotted.Version `json:"cuda"`
	// NCCL is the release that its wheel pins, or that conda compiled it against.
	NCCL dotted.Version `json:"nccl"`
	// Requirement is the wheel that it pins, such as nvidia-nccl-cu12==2.21.5.
	Requirement string `json:"requirement,omitempty"`
	Dir         string `json:"dir"`
	// Library is the one that holds its CUDA code, or "" for a build with none.
	Library string `json:"-"`
	// SharedNCCL is false if it links NCCL statically, or was built without it.
	SharedNCCL bool `json:"shared_nccl"`
}

var (
	torchVersion = regexp.MustCompile(`(?m)^__version__\b.*= *['"](.*)['"]`)
	torchCUDA    = regexp.MustCompile(`(?m)^cuda\b.*= *['"](.*)['"]`)
	wheelPin     = regexp.MustCompile(`(?mi)^Requires-Dist: *(nvidia[-_]nccl[\w-]*) *\(?== *([\d.]+)`)
	// conda's nccl package makes what is built against it depend on at least its own version.
	condaPin = regexp.MustCompile(`"nccl >=(\d+\.\d+\.\d+)`)
)

// Torch returns the PyTorch that the environment would import, or nil.
func (e *Env) Torch() *Torch {
	i := slices.IndexFunc(e.Sites, func(site string) bool {
		return files.Exists(site+"/torch/version.py") || files.IsDir(site+"/torch/lib")
	})
	if i < 0 {
		return nil
	}
	t := &Torch{Dir: filepath.Join(e.Sites[i], "torch")}
	if m := findIn(t.Dir+"/version.py", torchVersion); m != nil {
		t.Version = m[1]
	}
	if m := findIn(t.Dir+"/version.py", torchCUDA); m != nil {
		t.CUDA = dotted.Find(m[1]).Series()
	}
	for _, wheel := range WheelsIn(e.Sites[i], "torch-*") {
		if m := findIn(filepath.Join(filepath.Dir(wheel.Record), "METADATA"), wheelPin); m != nil {
			t.NCCL, t.Requirement = dotted.Find(m[2]), m[1]+"=="+m[2]
		}
	}
	for _, p := range append(condaPackages(e.Prefix, "libtorch"), condaPackages(e.Prefix, "pytorch")...) {
		if !t.NCCL.Known() {
			if m := findIn(p.Record, condaPin); m != nil {
				t.NCCL = dotted.Find(m[1])
			}
		}
	}
	// torch 1.8 to 1.13 split the library in two, and before 1.5 it was all in libtorch.
	for _, path := range append(files.Glob(t.Dir, "lib/libtorch_cuda*.so"), t.Dir+"/lib/libtorch.so") {
		file, err := elfx.Read(path)
		if err != nil || filepath.Base(path) == "libtorch.so" && !t.CUDA.Known() {
			continue
		}
		if needs := slices.ContainsFunc(file.Needed, IsNCCL); t.Library == "" || needs && !t.SharedNCCL {
			t.Library, t.SharedNCCL = path, needs
		}
	}
	return t
}

func findIn(path string, pattern *regexp.Regexp) []string {
	data, _ := files.Read(path)
	var groups []string
	for _, group := range pattern.FindSubmatch(data) {
		groups = append(groups, string(group))
	}
	return groups
}

// Code lists the GPU code of torch's own kernels.
func (t *Torch) Code() (list gencode.List) {
	for _, path := range []string{t.Library, t.Dir + "/lib/libtorch_cuda_cu.so"} {
		code, _ := artifact.CodeIn(path, false)
		list = append(list, code...)
	}
	return list.Sorted()
}

func (t *Torch) String() string {
	s := t.Version
	switch {
	case t.Library == "":
		return s + ", without CUDA"
	case t.CUDA.Known():
		s += ", CUDA " + t.CUDA.String()
	}
	switch {
	case !t.SharedNCCL:
		s += ", NCCL linked statically or left out"
	case t.Requirement != "":
		s += ", pins " + t.Requirement
	case t.NCCL.Known():
		s += ", compiled against NCCL " + t.NCCL.String()
	}
	return s
}

// LacksNCCL tells a torch that was built without NCCL from one that links it statically. The first has neither the
// class of the NCCL backend nor NCCL's banner. NVIDIA's builds for Jetsons are all of that kind.
func (t *Torch) LacksNCCL() bool {
	if t.SharedNCCL || t.Library == "" {
		return !t.SharedNCCL
	}
	showsSymbols, hasBackend := false, false
	_ = elfx.EachSymbol(t.Library, func(s elfx.Symbol) {
		showsSymbols = showsSymbols || bytes.HasPrefix(s.Name, []byte("_ZN2at"))
		hasBackend = hasBackend || bytes.Contains(s.Name, []byte("ProcessGroupNCCL"))
	})
	if banner, _ := elfx.ReadBanner(t.Library); hasBackend || banner.NCCL.Known() {
		return false
	}
	code := t.Code()
	return showsSymbols || len(code) > 0 && !slices.ContainsFunc(code, func(c gencode.Code) bool { return !c.Arch.Capability.IsJetson() })
}

// LacksCUDA reports whether this is a build for the CPU, or for other makers' GPUs.
func (t *Torch) LacksCUDA() bool { return t != nil && t.Library == "" && !t.CUDA.Known() }

var nvidiaPin = regexp.MustCompile(`(?mi)^Requires-Dist: *(nvidia[\w-]*) *\(?== *([\d.]+)`)

// Pins returns the versions of NVIDIA's wheels that torch requires, by their names.
func (t *Torch) Pins() map[string]string {
	pins := map[string]string{}
	for _, wheel := range WheelsIn(filepath.Dir(t.Dir), "torch-*") {
		data, _ := files.Read(filepath.Join(filepath.Dir(wheel.Record), "METADATA"))
		for _, m := range nvidiaPin.FindAllStringSubmatch(string(data), -1) {
			pins[strings.ReplaceAll(strings.ToLower(m[1]), "_", "-")] = m[2]
		}
	}
	return pins
}
