package artifact

import (
	"bytes"
	"cmp"
	"embed"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"ncclbuild/internal/base/dotted"
)

// StaticLibrary is the path of the static library in an artifact.
const StaticLibrary = "lib/libnccl_static.a"

// Layout says where an artifact's libraries and headers have been put. The zero value is a tree that can be moved,
// with lib and include.
type Layout struct {
	// Lib is the libraries' folder below the prefix, such as lib64 or lib/x86_64-linux-gnu. It is lib if empty.
	Lib string
	// Prefix is the absolute path that pkg-config gives out. If it is empty, paths are relative to nccl.pc.
	// The CMake package does not use it, and so can always be moved with its tree.
	Prefix string
	// CUDAInclude is added to pkg-config's compiler flags, if it is set. It would override the toolkit of the user's nvcc.
	CUDAInclude string
	// CUDALib is where a static link looks for the CUDA runtime. If it is empty, that is where NVIDIA's packages put it.
	CUDALib string
}

// BuildFile is a file or a link by which build systems find NCCL.
type BuildFile struct {
	Path string // below the prefix
	Data []byte // nil for a link
	Link string // the link's target
}

//go:embed templates
var templateFiles embed.FS

var (
	pkgConfigSpecial = regexp.MustCompile(`[\s"'#\\$]`)

	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"pc":   func(s string) string { return pkgConfigSpecial.ReplaceAllString(s, `\$0`) },
		"join": strings.Join,
	}).ParseFS(templateFiles, "templates/*"))
)

// buildFacts is what the templates are filled with.
type buildFacts struct {
	Layout
	Up            string // leads from the libraries' folder to the prefix
	Version, CUDA dotted.Version
	HasStatic     bool
	Runtime       string   // the name of the CUDA runtime that the static library needs
	Needs         []string // what else it needs, as flags for the linker
}

// BuildFiles returns the CMake package and the files for pkg-config. Their nccl.pc takes the place of the artifact's own.
// They are no part of the artifact, whose bytes locks pin, so they may improve from release to release.
func (m Manifest) BuildFiles(layout Layout) []BuildFile {
	facts := buildFacts{Layout: layout, Version: m.Version, CUDA: m.CUDA(), Runtime: "cudart_static", Needs: m.staticNeeds()}
	facts.Lib = cmp.Or(layout.Lib, "lib")
	facts.Up = ".." + strings.Repeat("/..", strings.Count(facts.Lib, "/"))
	facts.CUDALib = cmp.Or(layout.CUDALib, "/usr/local/cuda-"+m.CUDA().String()+"/lib64")
	_, facts.HasStatic = m.Files.Find(StaticLibrary)
	if m.Spec.Settings().Toolchain.SharedRuntime {
		facts.Runtime = "cudart"
	}
	list := []BuildFile{facts.fill("cmake/NCCL/NCCLConfig.cmake"), facts.fill("cmake/NCCL/NCCLConfigVersion.cmake"), facts.fill("pkgconfig/nccl.pc")}
	if !facts.HasStatic {
		return list
	}
	// pkg-config --static still says -lnccl, for which a static link looks for libnccl.a.
	archive := BuildFile{Path: path.Join(facts.Lib, "libnccl.a"), Link: path.Base(StaticLibrary)}
	return append(list, facts.fill("pkgconfig/nccl-static.pc"), archive)
}

// fill makes the file at a path below the libraries' folder from the template of the same name.
func (f buildFacts) fill(rel string) BuildFile {
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, path.Base(rel), f); err != nil {
		panic(err) // only a mistake in an embedded template can cause it
	}
	return BuildFile{Path: path.Join(f.Lib, rel), Data: text.Bytes()}
}

// optionFlags has what each of NCCL's make options adds to its link.
var optionFlags = map[string]string{
	"rdma_core": "-libverbs", "mlx5dv": "-lmlx5", "gcov": "--coverage",
	"asan": "-fsanitize=address", "ubsan": "-fsanitize=undefined", "tsan": "-fsanitize=thread",
}

func (m Manifest) staticNeeds() (flags []string) {
	for _, option := range m.Spec.Settings().Make {
		if name := strings.ToLower(option.Name); optionFlags[name] != "" && option.Value != "0" {
			flags = append(flags, optionFlags[name])
		}
	}
	return slices.Concat(flags, []string{"-lstdc++", "-lm", "-lpthread", "-lrt", "-ldl"})
}
