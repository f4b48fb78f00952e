package commands

import (
	"context"
	"fmt"
	"io"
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
	if err := checkRepeats(name, os.Args[1:], standardError()); err != nil {
		os.Exit(int(finish(nil, err, wantsJSON(args))))
	}
	ctx, cancel := withParentProcess(ctx)
	status := runCommand(ctx, args, mage)
	cancel()
	if status != 0 {
		os.Exit(int(status))
	}
}

// checkRepeats looks in Mage's own command line for an option that one target is given twice, since Mage passes on only
// the last value. It refuses a list that would lose an entry, and warns of any other option, as the binary does.
func checkRepeats(name string, mageArgs []string, notes io.Writer) error {
	c, err := find(name, mage)
	if err != nil {
		return err
	}
	given := values{}
	for _, word := range mageArgs {
		if !strings.HasPrefix(word, "-") { // the next target starts here
			c.warnOfRepeats(given, notes)
			clear(given)
		}
		o := c.option(optionName(word))
		if o == nil {
			continue
		}
		if o.kind == fileList && given[o] != nil {
			return fault.Usage("-%s is given twice, and Mage would keep only the last", o.name).
				Fix("give it once, with commas between the values, as in -%s=FIRST,SECOND", o.name)
		}
		_, value, hasValue := strings.Cut(word, "=")
		if !hasValue {
			value = "true"
		}
		given[o] = append(given[o], value)
	}
	c.warnOfRepeats(given, notes)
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
