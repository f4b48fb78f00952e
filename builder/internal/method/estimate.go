package method

import (
	"slices"
	"time"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/progress"
)

// object is one that make will compile. Weights compare only objects of one sort, since the GPU code's share of a build
// depends on the targets.
type object struct {
	onDevice bool
	weight   float64
}

// deviceWeight is that of a kernel file that is no batch, in the unit of the batches.
const deviceWeight = 8

// objects are those of a build, by their path in the workspace.
type objects map[string]object

// An estimate needs this share of each sort's weight to have been compiled, and this many objects in a row that were not reused.
const (
	enoughShare  = 0.1
	enoughInARow = 5
)

// count says how far a build is, and how long it may still take with that many jobs.
func (o objects) count(events []shim.Event, jobs int) progress.Count {
	count := progress.Count{Done: len(events), Total: max(len(o), len(events))}
	// While objects come from the cache, nothing shows how many of the others will.
	if len(events) < enoughInARow || slices.ContainsFunc(events[len(events)-enoughInARow:], func(e shim.Event) bool { return e.Reused }) {
		return count
	}
	host, isHostKnown := o.workLeft(events, false)
	device, isDeviceKnown := o.workLeft(events, true)
	if isHostKnown && isDeviceKnown {
		count.Left = (host + device) / time.Duration(jobs)
	}
	return count
}

// workLeft returns the time that the remaining objects of one sort will take together, at the pace of those that were compiled.
func (o objects) workLeft(events []shim.Event, onDevice bool) (_ time.Duration, isKnown bool) {
	var left, compiled float64
	var took time.Duration
	for _, object := range o {
		if object.onDevice == onDevice {
			left += object.weight
		}
	}
	for _, event := range events {
		if object, isListed := o[event.Output]; isListed && object.onDevice == onDevice {
			if left -= object.weight; !event.Reused {
				compiled, took = compiled+object.weight, took+event.Work
			}
		}
	}
	if left < 1 {
		return 0, true
	}
	return time.Duration(float64(took) * left / max(compiled, 1)), compiled >= enoughShare*(compiled+left)
}
