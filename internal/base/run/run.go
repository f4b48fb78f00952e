// Package run starts other programs: never through a shell, and never leaving one behind.
package run

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/base/transfer"
)

// ErrTimeout is in the chain of the error of a program that outlived its Timeout.
var ErrTimeout = errors.New("timed out")

// maxOutput bounds what Output keeps of each stream.
const maxOutput = 16 << 20

// Cmd describes one run of a program.
type Cmd struct {
	Path    string
	Args    []string
	Dir     string
	Env     []string // nil inherits this process's
	Stdin   io.Reader
	Files   []*os.File    // inherited as the descriptors from 3 on
	Timeout time.Duration // zero for none
	// Grace is how long a cancelled program may clean up after SIGTERM. With zero it is killed at once.
	Grace time.Duration
	// Notes is set for a program that downloads. If that stalls, it is told there, and later given up.
	Notes io.Writer
}

// Command returns a Cmd with the defaults.
func Command(path string, args ...string) Cmd { return Cmd{Path: path, Args: args} }

// Result is what a program printed.
type Result struct{ Stdout, Stderr string }

// All returns both streams.
func (r Result) All() string { return r.Stdout + r.Stderr }

// Output runs the program and returns what it printed. A failure quotes its first error line.
// The program has no terminal, so one that would ask a question there, as ssh does, fails instead of waiting for ever.
func (c Cmd) Output(ctx context.Context) (Result, error) {
	var stdout, stderr cappedBuffer
	err := c.run(ctx, &stdout, &stderr, &syscall.SysProcAttr{Setsid: true})
	if errors.Is(err, ErrTimeout) || errors.Is(err, transfer.ErrStalled) || ctx.Err() != nil {
		return Result{}, err // the buffers may still be written to
	}
	result := Result{stdout.data.String(), stderr.data.String()}
	if line := text.FirstError(result.All()); err != nil && line != "" {
		err = fmt.Errorf("%w: %s", err, line)
	}
	return result, err
}

// Stream runs the program in a process group of its own, which is ended when ctx is.
func (c Cmd) Stream(ctx context.Context, stdout, stderr io.Writer) error {
	// A new session would escape the user's `nice` on kernels that share out time between sessions.
	return c.run(ctx, stdout, stderr, &syscall.SysProcAttr{Setpgid: true})
}

func (c Cmd) run(ctx context.Context, stdout, stderr io.Writer, group *syscall.SysProcAttr) error {
	if os.Getenv("NCCLBUILD_TRACE") != "" {
		fmt.Fprintln(os.Stderr, "+", secret.Redact(text.Command(append([]string{c.Path}, c.Args...)...)))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Dir, c.Env, c.Stdin, stdout, stderr
	cmd.SysProcAttr, cmd.ExtraFiles = group, c.Files
	cmd.WaitDelay = 2 * time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		charge(ctx, cmd.ProcessState)
		done <- err
	}()
	var expired <-chan time.Time
	if c.Timeout > 0 {
		expired = time.After(c.Timeout)
	}
	var stalled <-chan error
	if c.Notes != nil {
		watching, stop := context.WithCancel(ctx)
		defer stop()
		stalled = c.watchForStall(watching, cmd.Process.Pid)
	}
	var err error
	select {
	case err = <-stalled:
		c.end(cmd.Process.Pid, done)
	case err = <-done:
		if err == nil || errors.Is(err, exec.ErrWaitDelay) {
			return nil
		}
	case <-expired:
		err = fmt.Errorf("%w (%s)", ErrTimeout, c.Timeout)
		c.end(cmd.Process.Pid, done)
	case <-ctx.Done():
		err = ctx.Err()
		c.end(cmd.Process.Pid, done)
	}
	return fmt.Errorf("%s: %w", filepath.Base(c.Path), err)
}

// end kills a process group. It does not wait for long: a process stuck in the GPU driver cannot be killed.
func (c Cmd) end(group int, done <-chan error) {
	if c.Grace > 0 {
		_ = syscall.Kill(-group, syscall.SIGTERM)
		select {
		case <-done:
			_ = syscall.Kill(-group, syscall.SIGKILL)
			return
		case <-time.After(c.Grace):
		}
	}
	_ = syscall.Kill(-group, syscall.SIGKILL)
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// ExitCode returns the exit status in err, or -1 if the program did not exit by itself.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

type cappedBuffer struct{ data bytes.Buffer }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.data.Write(p[:min(len(p), maxOutput-b.data.Len())])
	return len(p), nil
}
