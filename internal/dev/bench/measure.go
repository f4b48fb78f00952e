package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ncclbuild/builder"
)

// cost is what a command and all that it started used.
type cost struct {
	cpu, wall float64 // seconds
	others    float64 // CPU seconds that the rest of the machine used meanwhile
	peak      int64   // bytes, of the largest process
	own       int64   // bytes, of the command's own process
	result    builder.Result
	notes     string // its standard error
}

func (c cost) plus(d cost) cost {
	return cost{c.cpu + d.cpu, c.wall + d.wall, c.others + d.others, max(c.peak, d.peak), max(c.own, d.own), d.result, d.notes}
}

func cpuOf(usage *syscall.Rusage) float64 {
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func machineCPU() (seconds float64) {
	data, _ := os.ReadFile("/proc/stat")
	for _, field := range strings.Fields(string(data))[1:4] { // user, nice and system, in hundredths
		ticks, _ := strconv.ParseFloat(field, 64)
		seconds += ticks / 100
	}
	return seconds
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// measure runs a command by itself.
func measure(cmd *exec.Cmd) (cost, error) {
	start := machineCPU()
	c, err := watch(cmd, 0)
	c.others = max(machineCPU()-start-c.cpu, 0)
	return c, err
}

// beside runs a command and some other work at once, so that a change in the machine's speed touches both alike.
// The work is also charged for the compilers that it orphans.
func beside(cmd *exec.Cmd, work func() (cost, error)) (ofCmd, ofWork cost, err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return ofCmd, ofWork, err
	}
	var both errgroup.Group
	both.Go(func() (err error) { ofCmd, err = watch(cmd, 0); return err })
	both.Go(func() (err error) { ofWork, err = work(); return err })
	err = both.Wait()
	for {
		var usage syscall.Rusage
		if _, gone := syscall.Wait4(-1, nil, 0, &usage); gone != nil && gone != syscall.EINTR {
			return ofCmd, ofWork, err
		}
		ofWork.cpu += cpuOf(&usage)
	}
}

// watch runs a command. With a time, it is killed then, and that counts as success.
func watch(cmd *exec.Cmd, killAfter time.Duration) (c cost, err error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return c, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	killed := false
	for waiting := true; waiting; {
		select {
		case err = <-done:
			waiting = false
		case <-time.After(100 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if m := highWater.FindSubmatch(status); m != nil {
				c.own, _ = strconv.ParseInt(string(m[1]), 10, 64)
				c.own <<= 10
			}
			if killAfter > 0 && time.Since(start) > killAfter {
				killed = cmd.Process.Kill() == nil
			}
		}
	}
	usage := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	c.wall, c.cpu, c.peak = time.Since(start).Seconds(), cpuOf(usage), usage.Maxrss<<10
	switch {
	case killAfter > 0 && !killed:
		return c, fmt.Errorf("%s ended before it could be killed: %v\n%s%s", cmd, err, &stdout, &stderr)
	case killAfter == 0 && err != nil:
		return c, fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	c.notes = stderr.String()
	_ = json.Unmarshal(stdout.Bytes(), &c.result) // make prints none
	return c, nil
}
