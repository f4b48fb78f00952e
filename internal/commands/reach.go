package commands

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/internal/base/text"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/internal/system/loader"
)

// loaderAdvice says how programs will find the library in a prefix.
type loaderAdvice struct {
	install.Reach
	// SystemCommand makes every program find it, and ShellCommand those of one shell. Each is empty if it is of no use.
	SystemCommand string `json:"system_command,omitempty"`
	ShellCommand  string `json:"shell_command,omitempty"`
}

// loaderConfig has a name that sorts before those of CUDA's and the system's files, since the first folder wins.
const loaderConfig = "/etc/ld.so.conf.d/00-nccl.conf"

func (s *session) adviseOnLoader(ctx context.Context, prefix string) (*loaderAdvice, error) {
	target, err := install.ForPrefix(prefix)
	if err != nil {
		return nil, err
	}
	advice := &loaderAdvice{Reach: target.Reach(s.machine.Loader(ctx), loader.ConfiguredFolders(s.machine.Root), s.machine.Env)}
	sudo := "sudo "
	if os.Geteuid() == 0 {
		sudo = ""
	}
	switch lib := filepath.Dir(target.LibraryPath()); {
	case advice.Needs == install.RunLdconfig:
		advice.SystemCommand = sudo + "ldconfig"
	case advice.Needs == install.AddToLdConfig && !strings.ContainsAny(lib, "#=\n"):
		advice.SystemCommand = fmt.Sprintf(`printf '%%s\n' %s | %stee %s && %[2]sldconfig`, text.Quote(lib), sudo, loaderConfig)
	}
	switch {
	case advice.Found:
	case advice.Through == string(loader.ByPreload):
		advice.ShellCommand = "export LD_PRELOAD=" + text.Quote(target.LibraryPath())
	case checkListable(target.Base) == nil:
		advice.ShellCommand = fmt.Sprintf(`eval "$(%senv -prefix=%s)"`, s.frontEnd, text.Quote(target.Base))
	}
	return advice, nil
}

func (a loaderAdvice) writeText(w io.Writer) {
	switch {
	case a.Found && a.Needs == install.NoStep:
		fmt.Fprintln(w, "programs find the library without LD_LIBRARY_PATH")
	case a.Found:
		fmt.Fprintf(w, "programs started from this shell find it through %s, but others do not\n", a.Through)
	case a.Loads != "":
		fmt.Fprintf(w, "programs do not load it yet: they get %s through %s\n", a.Loads, a.Through)
	default:
		fmt.Fprintln(w, "the dynamic loader does not find the library yet, so a program that needs it will not start")
	}
	if a.SystemCommand != "" {
		fmt.Fprintf(w, "for the whole machine, run:\n  %s\n", a.SystemCommand)
	}
	if a.ShellCommand != "" {
		fmt.Fprintf(w, "for this shell, run:\n  %s\n", a.ShellCommand)
	}
}
