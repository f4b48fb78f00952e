package cluster

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"ncclbuild/builder"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/deploy/install"
	"ncclbuild/toolchain"
)

// SurveyCommand is the command that a node runs to describe itself.
const SurveyCommand = "survey"

// Survey is what a node says of itself and of the place to install into.
type Survey struct {
	Destination builder.Destination `json:"destination"`
	Glibc       dotted.Version      `json:"glibc"`
	Place       Folder              `json:"place"`
	Status      install.Status      `json:"status"`
}

// TakeSurvey describes this machine.
func TakeSurvey(ctx context.Context, machine toolchain.Machine, target install.Target) (s Survey, err error) {
	// Slurm sets this to the GPUs of the survey's own job, and later jobs may get any of the others.
	machine.Env = machine.Env.Without(toolchain.VisibleVariable)
	s.Destination.Hardware, s.Glibc = machine.Hardware(ctx), machine.Glibc()
	if env := target.Env; env != nil {
		s.Destination.Wish = env.Requirements()
		if torch := env.Torch(); torch != nil {
			s.Destination.TorchCUDA = torch.CUDA
		}
	}
	if s.Place, err = placeOf(target.Base); err != nil {
		return s, err
	}
	s.Status, err = target.Status()
	return s, err
}

// localFileSystems belong to one machine. Nodes made from one image have equal inode numbers on them.
var localFileSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC,
	unix.OVERLAYFS_SUPER_MAGIC, 0x2fc12fc1, // ZFS
}

// Folder identifies a folder, which need not exist yet, across machines.
type Folder struct {
	Path    string
	Inode   uint64
	Machine string // empty on a file system that machines share
}

// is also holds between a file server, to which the folder is local, and its clients.
func (f Folder) is(other Folder) bool {
	return f.Path == other.Path && f.Inode == other.Inode && (f.Machine == other.Machine || f.Machine == "" || other.Machine == "")
}

func placeOf(dir string) (Folder, error) {
	existing := files.Nearest(dir)
	var stat syscall.Stat_t
	var system syscall.Statfs_t
	if err := syscall.Stat(existing, &stat); err != nil {
		return Folder{}, err
	}
	if err := syscall.Statfs(existing, &system); err != nil {
		return Folder{}, err
	}
	machine := ""
	if slices.Contains(localFileSystems, uint32(system.Type)) {
		boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
		if err != nil {
			return Folder{}, err
		}
		machine = strings.TrimSpace(string(boot))
	}
	return Folder{dir, stat.Ino, machine}, nil
}
