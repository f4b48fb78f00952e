package install

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/loader"
)

// A system install is one into a prefix that the dynamic loader is told of, by a file in /etc/ld.so.conf.d and a run of ldconfig. Those
// lie outside the prefix, so the journal does not hold them. They follow from it: while the latest record says "system", the loader
// knows the prefix. Every install and rollback ends by making that so, which also finishes the work of one that was killed.

// SystemPrefix is where a system install goes unless it is told otherwise.
const SystemPrefix = "/opt/nccl"

// loaderFile returns the prefix's own file for ldconfig. Its name sorts before those of CUDA's and the system's, since the first folder wins.
func (in Installer) loaderFile() string {
	return filepath.Join(cmp.Or(in.root, "/"), "etc/ld.so.conf.d", "00-0-ncclbuild-"+files.HashWords(in.Base).Short()+".conf")
}

func (in Installer) loaderLines() []byte {
	return fmt.Appendf(nil, "# Written by `ncclbuild install -system`. `ncclbuild rollback` removes it.\n%s\n", filepath.Dir(in.LibraryPath()))
}

// isConnected reports whether the loader knows the prefix, and will go on doing so after anyone's ldconfig.
func (in Installer) isConnected(ctx context.Context) bool {
	lines, _ := files.Read(in.loaderFile())
	o := loadedNCCL(loader.ReadSystem(ctx, cmp.Or(in.root, "/")), nil)
	return bytes.Equal(lines, in.loaderLines()) && o != nil && files.Real(o.Path) == files.Real(in.LibraryPath())
}

// ldconfig is seldom on the PATH of anyone but root.
func (in Installer) ldconfig() string {
	return run.Env{"PATH=/usr/sbin:/sbin:" + in.Environ.Get("PATH")}.Find("ldconfig")
}

// checkCanConnect refuses a machine whose loader this user cannot change.
func (in Installer) checkCanConnect() error {
	dir := filepath.Dir(in.loaderFile())
	switch {
	case strings.ContainsAny(in.Base, "#=\n"):
		return fault.Usage("ldconfig cannot read a folder such as %q, whose path has a #, a = or a line break", in.Base).Fix("give -prefix another folder")
	case !files.IsDir(dir) || in.ldconfig() == "":
		return fault.Unable("this system has no ldconfig, or no %s", dir).Fix("leave out -system, and start programs with the settings that `%s` prints", in.command("env"))
	}
	if err := cmp.Or(unix.Access(dir, unix.W_OK), unix.Access(filepath.Dir(dir), unix.W_OK)); err != nil && !in.DryRun {
		return fault.Unable("the system's loader has to be told, and %s cannot be written to: %w", dir, err).Fix("run the command as root")
	}
	return nil
}

// connect tells the loader of the prefix, or makes it forget the prefix. It does nothing if that is so already.
func (in Installer) connect(ctx context.Context, wanted bool) error {
	ctx = context.WithoutCancel(ctx) // it may be undoing an install that was interrupted
	path := in.loaderFile()
	if in.Kind != Prefix || wanted && in.isConnected(ctx) || !wanted && !files.Exists(path) {
		return nil
	}
	var lines []byte // the file stays until ldconfig has run, so that a kill does not leave its cache behind
	if wanted {
		lines = in.loaderLines()
	}
	files.Checkpoint()
	if err := cmp.Or(files.Write(path, lines), os.Chmod(path, 0o644)); err != nil {
		return err
	}
	etc := filepath.Dir(filepath.Dir(path))
	files.Checkpoint()
	// With -X, ldconfig changes no link in any folder.
	refresh := run.Cmd{Path: in.ldconfig(), Args: []string{"-X", "-f", etc + "/ld.so.conf", "-C", etc + "/ld.so.cache"}, Timeout: 5 * time.Minute}
	if _, err := refresh.Output(ctx); err != nil || wanted {
		return err
	}
	files.Checkpoint()
	return os.Remove(path)
}

// followRecords makes the loader know the prefix if its latest install is a system one, and not otherwise.
func (in Installer) followRecords(ctx context.Context) error {
	records, err := in.records()
	if err == nil {
		err = in.connect(ctx, isSystem(records))
	}
	if err != nil {
		return fault.Failed("cannot update the system's loader: %w", err).Fix("run the command again as root")
	}
	return nil
}

func isSystem(records []*record) bool {
	i := len(records) - 1
	for i >= 0 && records[i].Phase != installed {
		i--
	}
	return i >= 0 && records[i].System
}

// checkCanDisconnect refuses a rollback that could not be finished.
func (in Installer) checkCanDisconnect() error {
	if in.Kind != Prefix || !files.Exists(in.loaderFile()) {
		return nil
	}
	return in.checkCanConnect()
}

// isVolume reports whether the prefix is a volume of a container, which another container will load the library from.
func (in Installer) isVolume() bool {
	root := cmp.Or(in.root, "/")
	isThere := func(marker string) bool { return files.Exists(filepath.Join(root, marker)) }
	var top, prefix unix.Stat_t
	return in.Kind == Prefix && (in.Environ.Get("KUBERNETES_SERVICE_HOST") != "" || slices.ContainsFunc([]string{".dockerenv", "run/.containerenv"}, isThere)) &&
		unix.Stat(root, &top) == nil && unix.Stat(files.Nearest(in.Base), &prefix) == nil && top.Dev != prefix.Dev
}

// InSystem returns the place of the NCCL that a program with no search path of its own loads, or else that of a system install.
func InSystem(system loader.System, environ run.Env) Place {
	if o := loadedNCCL(system, environ); o != nil {
		return Place{Prefix: cmp.Or(artifact.PrefixOf(o.Path), filepath.Dir(o.Path))}
	}
	return Place{Prefix: SystemPrefix}
}
