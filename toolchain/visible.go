package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/internal/base/run"
)

// VisibleVariable is the variable with which users keep GPUs from CUDA programs.
const VisibleVariable = "CUDA_VISIBLE_DEVICES"

// withoutHidden sets aside the GPUs that CUDA_VISIBLE_DEVICES hides. If it hides them all, as people set it for work
// that needs no GPU, it says nothing of where the library will run, and is ignored.
func (m Machine) withoutHidden(ctx context.Context, h Hardware) Hardware {
	value := strings.TrimSpace(m.Env.Get(VisibleVariable))
	if value == "" || len(h.GPUs) == 0 {
		return h
	}
	var uuids [][]string
	if strings.Contains(value, "GPU-") || strings.Contains(value, "MIG-") {
		uuids = m.uuids(ctx)
	}
	byBus := make([]int, len(h.GPUs))
	for i := range byBus {
		byBus[i] = i
	}
	visible := selected(value, byBus, uuids)

	// By default CUDA numbers the fastest GPU first, and nvidia-smi goes by the bus. Where the two could disagree about
	// which kinds of GPU are meant, both readings are kept.
	if m.Env.Get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" {
		bySpeed := slices.SortedStableFunc(slices.Values(byBus), func(a, b int) int {
			return cmp.Compare(h.GPUs[b].Capability, h.GPUs[a].Capability)
		})
		if other := selected(value, bySpeed, uuids); !slices.Equal(h.pick(other).Capabilities(), h.pick(visible).Capabilities()) {
			visible = append(visible, other...)
			h.Notes = append(h.Notes, fmt.Sprintf("CUDA may number these GPUs in another order than nvidia-smi, so every GPU that %s=%s "+
				"could mean is included; CUDA_DEVICE_ORDER=PCI_BUS_ID makes the two agree", VisibleVariable, value))
		}
	}
	if len(visible) == 0 {
		h.Notes = append(h.Notes, fmt.Sprintf("%s=%s hides every GPU, and is ignored", VisibleVariable, value))
		return h
	}
	h = h.pick(visible)
	if len(h.Hidden) > 0 {
		h.Notes = append(h.Notes, fmt.Sprintf("leaving out %s, which %s=%s hides", DescribeGPUs(h.Hidden), VisibleVariable, value))
	}
	return h
}

// pick keeps the GPUs at those places in the list, and hides the others.
func (h Hardware) pick(places []int) Hardware {
	all := h.GPUs
	h.GPUs, h.Hidden = nil, nil
	for i, gpu := range all {
		if slices.Contains(places, i) {
			h.GPUs = append(h.GPUs, gpu)
		} else {
			h.Hidden = append(h.Hidden, gpu)
		}
	}
	return h
}

// selected returns the places in nvidia-smi's list of the GPUs that a value names. Order gives the place for each of
// CUDA's numbers. As in CUDA, the list ends at the first entry that names no GPU.
func selected(value string, order []int, uuids [][]string) (places []int) {
	for entry := range strings.SplitSeq(value, ",") {
		entry = strings.TrimSpace(entry)
		// An older form names a MIG instance as MIG-<its GPU's UUID>/<numbers>.
		if rest, isOldMIG := strings.CutPrefix(entry, "MIG-GPU-"); isOldMIG {
			entry, _, _ = strings.Cut("GPU-"+rest, "/")
		}
		place := slices.IndexFunc(uuids, func(own []string) bool {
			return entry != "" && slices.ContainsFunc(own, func(uuid string) bool { return strings.HasPrefix(uuid, entry) })
		})
		if number, err := strconv.Atoi(entry); err == nil && number >= 0 && number < len(order) {
			place = order[number]
		}
		if place < 0 || place >= len(order) {
			break
		}
		places = append(places, place)
	}
	return places
}

var uuidField = regexp.MustCompile(`\(UUID: ([^)]+)\)`)

// uuids returns, for each GPU in nvidia-smi's list, its UUID and those of its MIG instances.
func (m Machine) uuids(ctx context.Context) (all [][]string) {
	out, _ := run.Cmd{Path: m.smi(), Args: []string{"-L"}, Env: m.Env, Timeout: smiTimeout}.Output(ctx)
	for _, match := range uuidField.FindAllStringSubmatch(out.Stdout, -1) {
		if uuid := match[1]; strings.HasPrefix(uuid, "GPU-") {
			all = append(all, []string{uuid})
		} else if len(all) > 0 {
			all[len(all)-1] = append(all[len(all)-1], uuid)
		}
	}
	return all
}

// MIGInstances returns the UUIDs of the MIG instances that CUDA programs may use: those that CUDA_VISIBLE_DEVICES names,
// or all if it is not set.
func (m Machine) MIGInstances(ctx context.Context) (instances []string) {
	names := strings.Split(m.Env.Get(VisibleVariable), ",")
	if m.Env.Get(VisibleVariable) == "" && m.smi() != "" {
		names = slices.Concat(m.uuids(ctx)...)
	}
	for _, name := range names {
		if name = strings.TrimSpace(name); strings.HasPrefix(name, "MIG-") {
			instances = append(instances, name)
		}
	}
	return instances
}

// HidesAllGPUs reports whether CUDA_VISIBLE_DEVICES has one of the values by which people and Slurm turn the GPUs off.
func (m Machine) HidesAllGPUs() bool {
	value, isSet := m.Env.Lookup(VisibleVariable)
	return isSet && slices.Contains([]string{"", "-1", "none", "nodevfiles"}, strings.ToLower(strings.TrimSpace(value)))
}
