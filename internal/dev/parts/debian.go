package parts

import (
	"context"
	"fmt"
	"os"
	"slices"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/apt"
)

// Debs is some of Debian 12's packages, unpacked into a folder. Nothing is installed, and none of their scripts is run.
type Debs struct {
	name     string
	arch     cpu.Arch
	packages []string
	// with says which of the packages' dependencies come too.
	with dependencies
}

type dependencies int

const (
	noDependencies dependencies = iota
	allDependencies
	thoseNotInstalled
)

// The parts of an emulated arm64 machine.
var (
	Arm64Tools  = Debs{"arm64-tools", cpu.AMD64, []string{"qemu-user-static", "g++-11-aarch64-linux-gnu"}, thoseNotInstalled}
	Arm64System = Debs{"arm64-system", cpu.ARM64, []string{"python3-venv", "libstdc++6", "libc-bin", "rpm"}, allDependencies}
	Arm64CUDA   = Debs{"arm64-cuda", cpu.ARM64, []string{"nvidia-cuda-toolkit", "nvidia-cuda-dev", "libcudart11.0"}, noDependencies}
)

// Get returns the folder that stands for the packages' root.
func (d Debs) Get(ctx context.Context) (string, error) { return once(ctx, d.name, d.unpack) }

func (d Debs) unpack(ctx context.Context, dir string) error {
	client := apt.Client{Dir: dir + ".downloads", Env: os.Environ()}
	defer os.RemoveAll(client.Dir)
	mirror, err := apt.Mirror(ctx, client.Env)
	if err != nil {
		return err
	}
	if err := client.SetUp(fmt.Sprintf("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s bookworm main non-free", mirror)); err != nil {
		return err
	}
	fetch := []string{"install", "--download-only", "--no-install-recommends", "--yes"}
	switch d.with {
	case noDependencies:
		fetch = []string{"download"}
	case thoseNotInstalled:
		fetch = append(fetch, "--reinstall", "-o", "Dir::State::status=/var/lib/dpkg/status", "-o", "Debug::NoLocking=1")
	case allDependencies:
	}
	for _, args := range [][]string{{"update"}, slices.Concat(fetch, d.packages)} {
		if _, err := client.Run(ctx, "apt-get", append(args, "-o", "APT::Architecture="+string(d.arch), "-o", "APT::Architectures="+string(d.arch))...); err != nil {
			return err
		}
	}
	for _, deb := range slices.Concat(files.Glob(client.Dir, "*.deb"), files.Glob(client.Archives(), "*.deb")) {
		if _, err := run.Command("dpkg-deb", "--extract", deb, dir).Output(ctx); err != nil {
			return err
		}
	}
	return nil
}
