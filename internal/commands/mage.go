package commands

import (
	"context"
	"maps"
	"os"
	"strconv"
	"time"
)

// Given holds options of a Mage target.
type Given map[Option]string

// Text adds an option, unless it is nil.
func (g Given) Text(name Option, value *string) Given {
	if value != nil {
		g[name] = *value
	}
	return g
}

// Flag adds a flag, unless it is nil.
func (g Given) Flag(name Option, value *bool) Given {
	if value != nil {
		g[name] = strconv.FormatBool(*value)
	}
	return g
}

// Mage runs a command for a Mage target. On failure it ends the process itself, so that the output and the exit
// status are the binary's, with nothing added by Mage.
func Mage(ctx context.Context, name string, groups ...Given) {
	given := values{}
	for _, group := range groups {
		maps.Copy(given, group)
	}
	// Mage does not pass SIGTERM on: it dies, and leaves its compiled magefile running.
	ctx, cancel := context.WithCancel(ctx)
	go func(parent int) {
		defer cancel()
		for ctx.Err() == nil && os.Getppid() == parent {
			time.Sleep(200 * time.Millisecond)
		}
	}(os.Getppid())
	c, err := find(name)
	status := c.execute(ctx, given, err, "go tool mage nccl:")
	cancel()
	if status != 0 {
		os.Exit(int(status))
	}
}
