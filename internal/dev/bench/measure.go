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
}

func (c cost) plus(d cost) cost {
	return cost{c.cpu + d.cpu, c.wall + d.wall, c.others + d.others, max(c.peak, d.peak), max(c.own, d.own), d.result}
}

func childrenCPU() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage)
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

// measure runs a command. With a time, it is killed then, and that counts as success.
func measure(cmd *exec.Cmd, killAfter time.Duration) (c cost, err error) {
	// Adopt the compilers that a killed build orphans, or their time would not be counted.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return c, err
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start, startCPU, startMachine := time.Now(), childrenCPU(), machineCPU()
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
	for {
		if _, err := syscall.Wait4(-1, nil, 0, nil); err != nil && err != syscall.EINTR {
			break
		}
	}
	c.wall, c.cpu = time.Since(start).Seconds(), childrenCPU()-startCPU
	c.others, c.peak = max(machineCPU()-startMachine-c.cpu, 0), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10
	switch {
	case killAfter > 0 && !killed:
		return c, fmt.Errorf("%s ended before it could be killed: %v\n%s%s", cmd, err, &stdout, &stderr)
	case killAfter == 0 && err != nil:
		return c, fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	_ = json.Unmarshal(stdout.Bytes(), &c.result) // make prints none
	return c, nil
}
