package commands

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/fault"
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
	if err := refuseRepeats(name, os.Args[1:]); err != nil {
		asJSON := slices.Contains(args, optJSON.argumentFor("")+"=true")
		os.Exit(int(finish(nil, err, asJSON)))
	}
	ctx, cancel := withParentProcess(ctx)
	status := runCommand(ctx, args, mage)
	cancel()
	if status != 0 {
		os.Exit(int(status))
	}
}

// refuseRepeats looks in Mage's own command line for an option of a command that one target is given twice, since Mage
// passes on only the last value.
func refuseRepeats(name string, mageArgs []string) error {
	c, err := find(name)
	if err != nil {
		return err
	}
	earlier := map[*option]string{}
	for _, word := range mageArgs {
		if !strings.HasPrefix(word, "-") {
			clear(earlier) // the next target starts here
		}
		o := c.option(optionName(word))
		if o == nil {
			continue
		}
		if first, repeated := earlier[o]; repeated && (first != word || o.kind == fileList) {
			return fault.Usage("-%s is given twice, and Mage would keep only the last", o.name).
				Fix("give it once, with commas between the values if it takes several")
		}
		earlier[o] = word
	}
	return nil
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
