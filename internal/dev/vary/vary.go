// Package vary runs a build with everything changed that must not change its bytes.
package vary

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// Elsewhere is another cache, working folder, user and host name, with copies of a toolkit and a source.
type Elsewhere struct {
	dir, toolkit string
}

// nobody is the ordinary user that root's runs switch to.
const nobody = "65534"

// New fills dir, which everyone must be able to reach, with the binary, the source as a tarball and a copy of the
// toolkit in that folder. With "" for the toolkit, the command's arguments must name one.
func New(ctx context.Context, dir, binary, source, toolkit string) (Elsewhere, error) {
	e := Elsewhere{dir: dir}
	if err := errors.Join(os.MkdirAll(dir+"/work", 0o755), files.Copy(binary, dir+"/ncclbuild", 0o755)); err != nil {
		return e, err
	}
	tarball, err := os.Create(dir + "/source.tar")
	if err != nil {
		return e, err
	}
	if err := errors.Join((archive.Tarball{Prefix: "nccl"}).Pack(tarball, source), tarball.Close()); err != nil {
		return e, err
	}
	if os.Getuid() == 0 {
		if _, err := run.Command("chown", "-R", nobody, dir).Output(ctx); err != nil {
			return e, err
		}
	}
	if toolkit != "" {
		e.toolkit = filepath.Join(dir, "second toolkit's copy")
		_, err = run.Command("cp", "-r", toolkit, e.toolkit).Output(ctx)
	}
	return e, err
}

// Command returns a run of the binary. As root it runs as an ordinary user, under another host name.
func (e Elsewhere) Command(ctx context.Context, args ...string) *exec.Cmd {
	args = append([]string{e.dir + "/ncclbuild"}, args...)
	args = append(args, "-source="+e.dir+"/source.tar", fmt.Sprint("-jobs=", runtime.NumCPU()+1))
	if e.toolkit != "" {
		args = append(args, "-cuda="+e.toolkit)
	}
	args = append([]string{"sh", "-c", `umask 077 && exec "$@"`, "sh"}, args...)
	if os.Getuid() == 0 {
		args = append([]string{"unshare", "--uts", "sh", "-c", `hostname elsewhere && exec "$@"`, "sh",
			"setpriv", "--reuid=" + nobody, "--regid=" + nobody, "--clear-groups"}, args...)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = e.dir + "/work"
	cmd.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/bin", "HOME=" + e.dir, "NCCLBUILD_HOME=" + e.dir + "/a-cache/further/down", "LC_ALL=tr_TR.UTF-8", "TZ=Pacific/Kiritimati",
		"SOURCE_DATE_EPOCH=1", "DEBUG=1", "TRACE=1", "VERBOSE=1", "BUILDDIR=/nonexistent", "CXXFLAGS=-O0 -DSTRAY", "LDFLAGS=-s", "MAKEFLAGS=-k",
		"CPATH=/usr/include/linux", "NVCC_APPEND_FLAGS=-G", "NVCC_PREPEND_FLAGS=-lineinfo", "LD_RUN_PATH=/stray",
	}
	return cmd
}
