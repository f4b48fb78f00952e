package toolchain

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// smiTimeout allows for idle old cards, each of which takes seconds to wake when persistence mode is off.
var smiTimeout = 30 * time.Second

func (m Machine) smi() string {
	program := m.Env.Find("nvidia-smi")
	if wsl := m.path("/usr/lib/wsl/lib/nvidia-smi"); program == "" && run.IsProgram(wsl) {
		return wsl
	}
	return program
}

// askSMI returns what nvidia-smi lists. With an error the list may be incomplete, as when one card has failed.
func (m Machine) askSMI(ctx context.Context) (Hardware, error) {
	program := m.smi()
	if program == "" {
		return Hardware{}, errors.New("nvidia-smi is not on PATH")
	}
	deadline := time.Now().Add(smiTimeout)
	query := func(fields string) (run.Result, error) {
		return run.Cmd{
			Path: program, Args: []string{"--query-gpu=" + fields, "--format=csv,noheader"},
			Env: m.Env, Timeout: max(time.Until(deadline).Round(time.Second/10), time.Second/10),
		}.Output(ctx)
	}
	const fields = "name,pci.bus_id,pci.device_id,driver_version"
	out, err := query(fields + ",compute_cap")
	if err != nil && strings.Contains(out.All(), "compute_cap") {
		out, err = query(fields) // drivers before 510 lack that field
	}
	h := parseSMI([]byte(out.Stdout))
	h.Faults = faultsInSMI(out.All())
	if err == nil && len(h.GPUs) == 0 {
		err = fmt.Errorf("nvidia-smi lists no GPU: %.200q", text.FirstLine(out.All()))
	}
	return h, err
}

// smiRow is anchored on the bus id, as a name may hold commas. Virtual GPUs and Jetsons give N/A for the PCI fields.
var smiRow = regexp.MustCompile(`(?i)^"?(.+?)"?\s*,\s*(?:[0-9a-f]*([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)|\[?N/A\]?)` +
	`\s*,\s*(?:0x([0-9a-f]{4})10de|[^,]*?)\s*,\s*([^,]*?)(?:\s*,\s*([^,]*))?$`)

// virtualProfile ends the name of a virtual GPU with its memory and its series, as in "GRID V100-16Q" or "NVIDIA H100XM-80C".
var virtualProfile = regexp.MustCompile(`-\d{1,3}[ABCQ]\d?( |$)`)

func parseSMI(output []byte) (h Hardware) {
	for line := range strings.Lines(text.Decode(output)) {
		m := smiRow.FindStringSubmatch(strings.TrimSpace(line))
		if m == nil {
			continue
		}
		gpu := GPU{Name: m[1], Bus: strings.ToLower(m[2]), FoundBy: "nvidia-smi", Virtual: virtualProfile.MatchString(m[1])}
		_ = gpu.Capability.UnmarshalText([]byte(m[5]))
		if id, err := strconv.ParseUint(m[3], 16, 16); gpu.Capability == 0 && err == nil {
			_, gpu.Capability = gencode.ByDeviceID(uint16(id))
			gpu.FoundBy = "PCI id from nvidia-smi"
		}
		if gpu.Capability == 0 {
			gpu.Capability, gpu.FoundBy = gencode.ByName(gpu.Name), "name from nvidia-smi"
		}
		if driver := dotted.Find(m[4]); driver.Known() {
			h.Driver = driver
		}
		h.GPUs = append(h.GPUs, gpu)
	}
	return h
}

// IsWSL reports whether this is Linux under Windows, whose own driver then serves the GPUs.
func (m Machine) IsWSL() bool {
	return strings.Contains(readWord(m.path("/proc/sys/kernel/osrelease")), "microsoft")
}
