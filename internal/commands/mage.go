package commands

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"ncclbuild/internal/deploy/cluster"
)

// Given returns an optional flag of a Mage target as an argument of the binary, or nothing if it was not given.
func Given[T string | bool](name string, value *T) []string {
	if value == nil {
		return nil
	}
	return []string{fmt.Sprintf("-%s=%v", name, *value)}
}

// Mage runs a command for a Mage target. On failure it ends the process itself, so that the output and the exit
// status are the binary's, with nothing added by Mage.
func Mage(ctx context.Context, name string, given ...[]string) {
	args := slices.Concat([]string{name}, slices.Concat(given...))
	if job, isJob := cluster.MageJob(os.Environ()); isJob {
		args = job
	}
	ctx, cancel := withParentProcess(ctx)
	status := runCommand(ctx, args, mage)
	cancel()
	if status != 0 {
		os.Exit(int(status))
	}
}

// withParentProcess returns a context that ends with the parent process. Mage does not pass SIGTERM on: it dies, and
// leaves its compiled magefile running.
func withParentProcess(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	parent := os.Getppid()
	go func() {
		defer cancel()
		for ctx.Err() == nil && os.Getppid() == parent {
			time.Sleep(200 * time.Millisecond)
		}
	}()
	return ctx, cancel
}
