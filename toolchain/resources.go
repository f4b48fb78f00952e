package toolchain

import (
	"math"
	"path"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"ncclbuild/internal/base/files"
)

// memoryPerJob is twice the largest compiler process measured, to leave room for newer targets and toolkits.
const memoryPerJob = 1 << 30

// Jobs returns how many compiles fit the machine's CPUs, its free memory and the limits of this process's cgroups.
func (m Machine) Jobs() int {
	cpus, memory := int64(runtime.NumCPU()), int64(math.MaxInt64)
	info, _ := files.Read(m.path("/proc/meminfo"))
	if match := availableLine.FindSubmatch(info); match != nil {
		kib, _ := strconv.ParseInt(string(match[1]), 10, 64)
		memory = kib << 10
	}
	for _, dir := range m.cgroups() {
		for _, name := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
			if limit, err := strconv.ParseInt(readWord(dir+"/"+name), 10, 64); err == nil {
				memory = min(memory, limit)
			}
		}
		quota, period, isV2 := strings.Cut(readWord(dir+"/cpu.max"), " ")
		if !isV2 {
			quota, period = readWord(dir+"/cpu.cfs_quota_us"), readWord(dir+"/cpu.cfs_period_us")
		}
		q, _ := strconv.ParseInt(quota, 10, 64)
		p, _ := strconv.ParseInt(period, 10, 64)
		if q > 0 && p > 0 {
			cpus = min(cpus, (q+p-1)/p)
		}
	}
	return int(max(1, min(cpus, memory/memoryPerJob)))
}

var availableLine = regexp.MustCompile(`MemAvailable:\s*(\d+) kB`)

// cgroups returns the folders of this process's cgroups, of either version, and of all their ancestors.
func (m Machine) cgroups() (dirs []string) {
	data, _ := files.Read(m.path("/proc/self/cgroup"))
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			dirs = append(dirs, m.path(path.Join("/sys/fs/cgroup", fields[1], group)))
			if group == "/" {
				break
			}
		}
	}
	return dirs
}
