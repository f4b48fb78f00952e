package quick

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// sharedVenv returns a venv that other users can reach, and a way to run ncclbuild on it as one of them.
func sharedVenv(t *testing.T) (*kit.Shell, kit.Venv, func(user uint32, args ...string) kit.Result) {
	if os.Getuid() != 0 {
		t.Skip("only root can act as other users")
	}
	s := kit.NewShell(t)
	v := oldWheel(s)
	s.Exec("sh", "-ec", "chmod 755 . .. && mkdir -m 1777 caches").Want(0)
	return s, v, func(user uint32, args ...string) kit.Result {
		const script = `umask 077 && NCCLBUILD_HOME=caches/$(id -u) exec ncclbuild "$@"`
		cmd := s.Command("sh", append([]string{"-c", script, "sh"}, append(args, v.Option())...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{5000}}}
		return kit.Finish(t, cmd)
	}
}

func TestRootsInstallBelongsToTheVenvsOwner(t *testing.T) {
	s, v, as := sharedVenv(t)
	a := s.Artifact("2.29.7", 70)
	s.Exec("chmod", "-R", "go=", a.Dir).Want(0)
	s.Exec("chmod", "4777", a.LibraryPath()).Want(0)
	s.Exec("chown", "-hR", "5001:5001", v.Dir).Want(0)
	before := kit.Snap(t, v.Dir)
	as(0, "install", "-from="+a.Dir).Want(0)
	kit.Check(t, filepath.WalkDir(v.Site, func(path string, d fs.DirEntry, err error) error {
		kit.Check(t, err)
		info := kit.Must(d.Info())(t)
		if stat := info.Sys().(*syscall.Stat_t); stat.Uid != 5001 || stat.Gid != 5001 {
			t.Errorf("%s belongs to %d:%d", path, stat.Uid, stat.Gid)
		}
		if mode := info.Mode() &^ fs.ModeDir; d.Type() != fs.ModeSymlink && mode != 0o644 && mode != 0o755 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return nil
	}))
	as(5001, "rollback").Want(0, saysUndone)
	before.Unchanged(t)
}

func TestAGroupSharesAVenv(t *testing.T) {
	s, v, as := sharedVenv(t)
	tarball := from(s, s.Artifact("2.29.7", 70))
	s.Exec("sh", "-ec", "chown -hR 5001:5000 venv && find venv -type d -exec chmod 775 {} +").Want(0)
	before := kit.Snap(t, v.Dir)
	as(5002, "install", tarball).Want(0)
	as(5003, "rollback").Want(0, saysUndone)
	before.Unchanged(t)
}

func TestAnUnreadableBackupIsNotDamaged(t *testing.T) {
	s, v, as := sharedVenv(t)
	s.Exec("chown", "-hR", "5001:5001", v.Dir).Want(0)
	s.Exec("sh", "-ec", `chown 0 "$1" && chmod 600 "$1"`, "sh", v.NCCL()).Want(0)
	as(0, "install", from(s, s.Artifact("2.29.7", 70))).Want(0)
	before := kit.Snap(t, v.Dir)
	as(5001, "status").Want(0, "intact")
	as(5001, "rollback", "-force").Want(1, "cannot read the backup", "permission denied")
	before.Unchanged(t)
	as(0, "rollback").Want(0)
	if files.Exists(v.Site + "/.ncclbuild") {
		t.Error("the state folder is left")
	}
}
