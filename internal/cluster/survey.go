package cluster

import (
	"context"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"ncclbuild/builder"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/install"
	"ncclbuild/internal/library"
	"ncclbuild/internal/selftest/meeting"
	"ncclbuild/toolchain"
)

// SurveyCommand is the command that a node runs to describe itself.
const SurveyCommand = "survey"

// Survey is what a node says of itself and of the place to install into.
type Survey struct {
	Destination builder.Destination `json:"destination"`
	Glibc       dotted.Version      `json:"glibc"`
	Addresses   []string            `json:"addresses"`
	Place       Folder              `json:"place"`
	Status      install.Status      `json:"status"`
	// Existing is the NCCL that programs load there, if there is one that can be read.
	Existing *library.Library `json:"existing"`
	// InPlace says where the place's own library comes from.
	InPlace *install.InPlace `json:"in_place"`
}

// TakeSurvey describes this machine.
func TakeSurvey(ctx context.Context, machine toolchain.Machine, target install.Target) (s Survey, err error) {
	// Slurm sets this to the GPUs of the survey's own job, and later jobs may get any of the others.
	machine.Env = machine.Env.Without(toolchain.VisibleVariable)
	s.Destination.Hardware, s.Glibc = machine.Hardware(ctx), machine.Glibc()
	s.Addresses = meeting.OwnAddresses()
	if env := target.Env; env != nil {
		s.Destination.Needed = target.Host(ctx, machine, s.Destination.Hardware).Needs
		if torch := env.Torch(); torch != nil {
			s.Destination.TorchCUDA = torch.CUDA
		}
	}
	if s.Place, err = placeOf(target.Base); err != nil {
		return s, err
	}
	if existing, err := library.Read(target.InUse(ctx, machine), machine.Home); err == nil {
		s.Existing = &existing
	}
	s.InPlace = new(target.InPlace())
	s.Status, err = target.Check(ctx, machine, s.Destination.Hardware, nil)
	return s, err
}

// host returns what a library must serve on the node.
func (c *Cluster) host(n *Node) library.Host {
	h := library.HostOf(c.Request.WithKnownPools(n.survey.Destination.Hardware))
	h.Needs, h.Glibc = n.survey.Destination.Needed, n.Glibc
	return h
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
		var err error
		if machine, err = toolchain.BootID(); err != nil {
			return Folder{}, err
		}
	}
	return Folder{dir, stat.Ino, machine}, nil
}
