package run

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/transfer"
)

// stallWindows is for how many windows in a row a downloading program may stall. It gets more than a request of our own does,
// since it may be trying another mirror, or waiting for a lock.
const stallWindows = 3

// watchForStall tells of a program that has all but stopped working, and sends on the result when it should be given up.
func (c Cmd) watchForStall(ctx context.Context, group int) <-chan error {
	stalled := make(chan error, 1)
	go func() {
		var before work
		ticks := time.Tick(transfer.Window)
		for windows := 0; windows < stallWindows; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			now, isKnown := workOf(group)
			if windows++; !isKnown || now.differsFrom(before) {
				windows = 0
			}
			if before = now; windows == 1 {
				fmt.Fprintf(c.Notes, "%s is very slow or is waiting: it has done almost nothing for %s\n", filepath.Base(c.Path), transfer.Window)
			}
		}
		stalled <- fmt.Errorf("%w: almost nothing was done for %s", transfer.ErrStalled, stallWindows*transfer.Window)
	}()
	return stalled
}

// work is what the processes of a group have done so far.
type work struct {
	written int64
	cpu     time.Duration
}

func (w work) differsFrom(other work) bool {
	return max(w.written-other.written, other.written-w.written) >= transfer.FewBytes || (w.cpu-other.cpu).Abs() >= transfer.Window/5
}

func workOf(group int) (total work, isKnown bool) {
	const tick = 10 * time.Millisecond // the unit of the times in /proc
	for _, dir := range files.Glob("/proc", "[0-9]*") {
		stat, _ := files.Read(dir + "/stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])) // from the state on
		if len(fields) < 15 || fields[2] != strconv.Itoa(group) {
			continue
		}
		for _, field := range fields[11:15] { // its own times, and those of the children that have ended
			ticks, _ := strconv.Atoi(field)
			total.cpu += time.Duration(ticks) * tick
		}
		var read, written int64
		counts, _ := files.Read(dir + "/io")
		if _, err := fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written); err == nil {
			total.written, isKnown = total.written+written, true
		}
	}
	return total, isKnown
}
