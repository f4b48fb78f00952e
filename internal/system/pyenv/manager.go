package pyenv

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
)

// Manager writes the commands that change an environment's packages. The zero value stands for the pip on PATH.
type Manager struct {
	python    string
	HasPip    bool
	uvProject string // the folder of the uv project whose environment it is
}

// Manager finds out what installs the environment's wheels.
func (e *Env) Manager() Manager {
	m := Manager{python: e.Python, HasPip: len(e.InSites("pip-*.dist-info")) > 0}
	if project := filepath.Dir(e.Prefix); filepath.Base(e.Prefix) == ".venv" && files.Exists(project+"/uv.lock") {
		m.uvProject = project
	}
	return m
}

// Pip returns a command of pip's, or of uv's in an environment that has no pip.
func (m Manager) Pip(verb string, args ...string) string {
	switch {
	case m.python == "":
		return text.Command(append([]string{"pip", verb}, args...)...)
	case m.HasPip:
		return text.Command(append([]string{m.python, "-m", "pip", verb}, args...)...)
	}
	return text.Command(append([]string{"uv", "pip", verb, "--python", m.python}, args...)...)
}

// Add returns the command that makes a uv project require something on Linux, or "" if the environment is no such project's.
// There, `uv run` would undo a change that only the environment has.
func (m Manager) Add(args ...string) string {
	if m.uvProject == "" {
		return ""
	}
	return text.Command(append([]string{"uv", "add", "--project", m.uvProject, "--marker", `sys_platform == "linux"`}, args...)...)
}

// TorchSetup is how an environment came by its torch. The zero value is for an environment of which nothing is known.
type TorchSetup struct {
	// IsOwnBuild is set if it came from no index, and so may be the only copy of somebody's build.
	IsOwnBuild bool
	// Keep is the command that saves the NCCL which another torch's wheel would overwrite, if no index could bring that back.
	Keep string

	manager     Manager
	condaPrefix string    // set if conda installed it
	wheels      []Package // torch, and then those that must be for the same CUDA
}

// TorchSetup finds out how torch was installed.
func (e *Env) TorchSetup() TorchSetup {
	s := TorchSetup{manager: e.Manager()}
	if len(condaPackages(e.Prefix, "pytorch")) > 0 {
		s.condaPrefix = e.Prefix
		return s
	}
	for _, name := range []string{"torch", "torchvision", "torchaudio"} {
		for _, site := range e.Sites {
			if found := WheelsIn(site, name+"-*"); len(found) > 0 {
				s.wheels = append(s.wheels, found[0])
				break
			}
		}
	}
	// One that setup.py has installed is no wheel at all.
	s.IsOwnBuild = e.Torch() != nil && !slices.ContainsFunc(s.wheels, func(p Package) bool { return p.Name == "torch" && isFromIndex(p) })
	s.wheels, s.Keep = slices.DeleteFunc(s.wheels, func(p Package) bool { return !isFromIndex(p) }), e.keepWheelLibrary()
	return s
}

// fromIndex matches the versions of PyTorch's releases and nightly builds.
var fromIndex = regexp.MustCompile(`^[\d.]+(?:(?:dev|post)\d+)?(?:\+(?:cu\d+|cpu|rocm[\d.]+|xpu))?$`)

func isFromIndex(p Package) bool { return p.Source() == "" && fromIndex.MatchString(p.Version) }

// keepWheelLibrary goes by the file's size, since every plan asks, and a hash would take as long as all the rest.
func (e *Env) keepWheelLibrary() string {
	path := cmp.Or(e.InSites(WheelLibrary)...)
	isAsPublished := func(p Package) bool {
		rows, _ := p.Rows()
		return isFromIndex(p) && slices.ContainsFunc(rows, func(row []string) bool {
			return row[0] == WheelLibrary && row[len(row)-1] == fmt.Sprint(files.Size(path))
		})
	}
	if path == "" || slices.ContainsFunc(NCCLPackages(strings.TrimSuffix(path, "/"+WheelLibrary)), isAsPublished) {
		return ""
	}
	return KeepCommand(path)
}

// KeepCommand copies a file to a name beside it. An NCCL gets one that is no library's, or torch would load the copy.
func KeepCommand(path string) string {
	kept := path + ".kept"
	if IsNCCL(path) {
		kept = filepath.Join(filepath.Dir(path), "kept-libnccl")
	}
	return text.Command("cp", "--backup=numbered", path, kept)
}

// torchIndex is where PyTorch publishes its wheels, in a folder for each CUDA.
const torchIndex = "https://download.pytorch.org/whl/"

// Replace returns the command that installs a torch of a series. It keeps the release that is there if the series has it.
func (s TorchSetup) Replace(series recipes.TorchWheels) string {
	if s.condaPrefix != "" { // conda-forge has builds for other minor versions of CUDA than PyTorch
		return text.Command("conda", "install", "-p", s.condaPrefix, "-c", "conda-forge", fmt.Sprintf("pytorch %s cuda%d*", series.Range(), series.CUDA.Major()))
	}
	requirements, keepsRelease := []string{"torch" + series.Range()}, false
	for _, p := range s.wheels {
		// Without the variant, pip would be content with the wheel that is there.
		release, _, _ := strings.Cut(p.Version, "+")
		exact := p.Name + "==" + release + "+" + series.Variant()
		switch version := dotted.Find(release); {
		case p.Name == "torch" && version.String() == release && series.Has(version):
			requirements[0], keepsRelease = exact, true
		case p.Name == "torch" && version.String() != release: // a nightly build may be within the range
			requirements[0] += ",!=" + p.Version
		case p.Name == "torch":
		case keepsRelease:
			requirements = append(requirements, exact)
		default:
			requirements = append(requirements, p.Name)
		}
	}
	index := torchIndex + series.Variant()
	command := cmp.Or(s.manager.Add(append(requirements, "--index", "pytorch="+index)...), s.manager.Pip("install", append(requirements, "--index-url", index)...))
	if s.Keep != "" {
		return s.Keep + " && " + command
	}
	return command
}
