package toolchain

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/cache"
)

// Toolkit is an nvcc with what belongs to it.
type Toolkit struct {
	NVCC      string            `json:"nvcc"`
	Version   Version           `json:"version"` // major and minor
	Build     Version           `json:"build"`
	Root      string            `json:"root"` // the folder that holds the real bin/nvcc
	FoundBy   string            `json:"found_by"`
	Provided  bool              `json:"provided"` // by this tool, in its cache
	Abilities gencode.Abilities `json:"-"`

	// These are its folders, with those that nvcc itself names first.
	Includes, Libraries []string `json:"-"`
	Libdevice           string   `json:"-"`
	programs            []string
}

const (
	foundInCache = "the cache"
	askTimeout   = 10 * time.Second
)

var (
	releaseLine = regexp.MustCompile(`release (\d+\.\d+)(?:, V([\d.]+))?`)
	listedCode  = regexp.MustCompile(`(?m)^sm_(\d+)\s*$`)
	settingLine = regexp.MustCompile(`(?m)^#\$ (\w+)=(.*)$`)
	folderFlag  = regexp.MustCompile(`"-[IL]([^"]+)"|(?:^|\s)-[IL](\S+)`)
)

func (m Machine) readToolkit(ctx context.Context, nvcc, foundBy string) (Toolkit, error) {
	// nvcc looks for its profile beside the name by which it was called, so links are resolved first.
	program := files.Real(nvcc)
	ask := func(args ...string) (run.Result, error) {
		return run.Cmd{Path: program, Args: args, Env: m.toolEnv(), Timeout: askTimeout}.Output(ctx)
	}
	out, err := ask("--version")
	if err != nil {
		return Toolkit{}, fmt.Errorf("%s does not run: %w", nvcc, err)
	}
	release := releaseLine.FindStringSubmatch(out.Stdout)
	if release == nil {
		return Toolkit{}, fmt.Errorf("%s does not seem to be nvcc: its --version output is not recognised", nvcc)
	}
	t := Toolkit{NVCC: nvcc, Version: dotted.Find(release[1]), Build: dotted.Find(release[2]), FoundBy: foundBy}
	t.Abilities = m.Catalog.AboutCUDA(t.Version).Abilities
	if out, err := ask("--list-gpu-code"); err == nil && listedCode.MatchString(out.Stdout) { // from CUDA 11
		t.Abilities.Capabilities = nil
		for _, match := range listedCode.FindAllStringSubmatch(out.Stdout, -1) {
			number, _ := strconv.Atoi(match[1])
			t.Abilities.Capabilities = append(t.Abilities.Capabilities, gencode.Capability(number))
		}
		slices.Sort(t.Abilities.Capabilities)
	}
	// A dry run fails where there is no gcc; the usual layouts then stand in for its answer.
	out, _ = ask("--dryrun", "-E", "-x", "cu", os.DevNull)
	settings := map[string]string{"_HERE_": filepath.Dir(program)}
	for _, match := range settingLine.FindAllStringSubmatch(out.All(), -1) {
		settings[match[1]] = match[2]
	}
	t.layOut(settings)
	t.Provided = files.Within(t.Root, files.Real(m.Home.Path(cache.Toolchains)))
	return t, nil
}

// layOut finds the toolkit's folders from nvcc's own settings and from the layouts of NVIDIA's installer, conda and pip.
func (t *Toolkit) layOut(settings map[string]string) {
	t.Root = files.Real(filepath.Dir(settings["_HERE_"]))
	target := filepath.Join(t.Root, "targets", "x86_64-linux")
	if cpu.Own == cpu.ARM64 {
		if target = filepath.Join(t.Root, "targets", "sbsa-linux"); !files.IsDir(target) {
			target = filepath.Join(t.Root, "targets", "aarch64-linux")
		}
	}
	named := func(setting string) (dirs []string) {
		for _, match := range folderFlag.FindAllStringSubmatch(settings[setting], -1) {
			if dir := match[1] + match[2]; filepath.Base(dir) != "stubs" {
				dirs = append(dirs, dir)
			}
		}
		return dirs
	}
	t.Includes = named("INCLUDES")
	if t.Includes == nil {
		t.Includes = files.RealFolders(target+"/include", t.Root+"/include")
		t.Includes = t.Includes[:min(len(t.Includes), 1)]
	}
	t.Includes = files.RealFolders(t.Includes...)
	t.Libraries = files.RealFolders(append(named("LIBRARIES"), target+"/lib", t.Root+"/lib64", t.Root+"/lib")...)
	t.programs = files.RealFolders(append([]string{t.Root + "/bin", settings["CICC_PATH"], t.Root + "/nvvm/bin"}, filepath.SplitList(settings["PATH"])...)...)
	if dirs := files.RealFolders(settings["NVVMIR_LIBRARY_DIR"], t.Root+"/nvvm/libdevice"); dirs != nil {
		t.Libdevice = dirs[0]
	}
}

// Program returns the path of one of the toolkit's programs, such as ptxas or cuobjdump, or "".
func (t Toolkit) Program(name string) string {
	return run.Env{"PATH=" + strings.Join(t.programs, ":")}.Find(name)
}

func (t Toolkit) String() string { return fmt.Sprintf("CUDA %s (%s)", t.Version, t.NVCC) }
