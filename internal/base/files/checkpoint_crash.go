//go:build crashtest

package files

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// crashDir is set when the binary is linked, since the compiler shim sees no variable of the test's.
var crashDir string

// A binary with this tag is killed whenever it, or one of its shims, comes to a checkpoint by a chain of calls that
// no earlier run has taken. Running it until it ends by itself therefore kills it once at every step that writes.
func init() {
	pidFile := filepath.Join(crashDir, "pid")
	if filepath.Base(os.Args[0]) == "ncclbuild" {
		_ = os.WriteFile(pidFile, []byte(strconv.Itoa(os.Getpid())), 0o644)
	}
	Checkpoint = func() {
		calls := make([]uintptr, 64)
		if os.Mkdir(filepath.Join(crashDir, HashWords(fmt.Sprint(calls[:runtime.Callers(0, calls)])).Short()), 0o755) != nil {
			return
		}
		data, _ := os.ReadFile(pidFile)
		if pid, err := strconv.Atoi(string(data)); err == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			// A shim under make is ended by the guard meanwhile. One that compiles the self-test has none, and must not go on to
			// spend the later checkpoints on a builder that is gone.
			time.Sleep(2 * time.Second)
			os.Exit(1)
		}
	}
}
