package shim

import (
	"io"
	"os"
	"os/exec"
	"syscall"
)

// guard runs make, and kills its whole process group when standard input closes. The builder holds the other
// end, so no compiler outlives it, however it dies.
func (s *shim) guard(args []string) error {
	syscall.Umask(0o022)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = syscall.Kill(0, syscall.SIGKILL)
	}()
	cmd := exec.Command(s.Make, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
