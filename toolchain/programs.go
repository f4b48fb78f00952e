package toolchain

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ncclbuild/internal/base/run"
)

// packageManagers has, for each family of distributions, the commands that install packages, and the packages that are not
// named after their programs.
var packageManagers = []struct {
	name, before, install string
	packages              map[string]string
}{
	{"apt-get", "update", "install -y", nil},
	{"dnf", "", "install -y", map[string]string{"g++": "gcc-c++"}},
	{"yum", "", "install -y", map[string]string{"g++": "gcc-c++"}},
	{"zypper", "", "install -y", map[string]string{"g++": "gcc-c++"}},
	{"pacman", "", "-S --needed", map[string]string{"g++": "gcc", "python3": "python"}},
}

var condaPackageOf = map[string]string{"g++": "gxx", "python3": "python"}

func packagesFor(programs []string, renamed map[string]string) string {
	var names []string
	for _, program := range programs {
		names = append(names, cmp.Or(renamed[program], program))
	}
	return strings.Join(names, " ")
}

// HowToInstall is the remedy for some missing programs: one command for this distribution, and one that needs no root.
func HowToInstall(env run.Env, programs ...string) string {
	sudo, withRoot := "sudo ", "this system's package manager"
	if os.Geteuid() == 0 {
		sudo = ""
	}
	for _, m := range packageManagers {
		if env.Find(m.name) == "" {
			continue
		}
		command := fmt.Sprintf("%s%s %s %s", sudo, m.name, m.install, packagesFor(programs, m.packages))
		if m.before != "" {
			command = fmt.Sprintf("%s%s %s && %s", sudo, m.name, m.before, command)
		}
		withRoot = "`" + command + "`"
		break
	}
	client, first := "micromamba", "get micromamba, which is a single file, and "
	if path := (Machine{Env: env}).Installer(); path != "" {
		if client, first = path, ""; env.Find(filepath.Base(path)) == path {
			client = filepath.Base(path)
		}
	}
	return fmt.Sprintf("install %s with %s; or with no root, %srun `%s create -y -p ~/nccl-tools -c conda-forge %s && export PATH=~/nccl-tools/bin:$PATH`",
		english.WordSeries(programs, "and"), withRoot, first, client, packagesFor(programs, condaPackageOf))
}
