package shim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Effort is what some steps took, by their own times.
type Effort struct {
	Work time.Duration // all of them together
	Path time.Duration // the longest chain of those that must wait for one another
}

// waitsFor reports whether a step must come after an earlier one. Their temporary files are in dir.
//
// The steps for each target, and those for the host, pass their work on in files that they name. fatbinary and the last compile
// read more than they name. The steps of a device link all add to one file, and so stay in their order.
func (st step) waitsFor(earlier step, dir string) bool {
	if st.tool() == "fatbinary" || st.tool() == CXX && !st.args.has("-E") {
		return true
	}
	theirs := earlier.temporaries(dir)
	return slices.ContainsFunc(st.temporaries(dir), func(path string) bool { return slices.Contains(theirs, path) })
}

// temporaries leaves out the file with the module id, which the shim writes before any step runs.
func (st step) temporaries(dir string) (paths []string) {
	for _, word := range st.args {
		if i := strings.Index(word, dir+"/"); i >= 0 && word != st.args.value(moduleIDFlag) {
			paths = append(paths, word[i:])
		}
	}
	return paths
}

// slotInterval is how often a compile that could use another slot looks for one. make waits on the pipe, and so comes first.
const slotInterval = 50 * time.Millisecond

// schedule runs steps, side by side as far as they allow and slots are free, and otherwise in their order. After a failure it starts no more.
func schedule(steps []step, dir string, run func(i int) error) (effort Effort, err error) {
	type outcome struct {
		i    int
		took time.Duration
		err  error
	}
	after, waiting := make([][]int, len(steps)), make([]int, len(steps))
	for i, st := range steps {
		waiting[i] = i
		for j, earlier := range steps[:i] {
			if st.waitsFor(earlier, dir) {
				after[i] = append(after[i], j)
			}
		}
	}
	paths := map[int]time.Duration{} // to the end of each finished step
	isReady := func(i int) bool {
		return !slices.ContainsFunc(after[i], func(j int) bool { _, finished := paths[j]; return !finished })
	}
	spare, outcomes, running := openSpareSlots(), make(chan outcome), 0
	defer spare.close()
	for running > 0 || len(waiting) > 0 && err == nil {
		var again <-chan time.Time
		if next := slices.IndexFunc(waiting, isReady); next >= 0 && err == nil {
			if i := waiting[next]; spare.has(running) {
				waiting, running = slices.Delete(waiting, next, next+1), running+1
				go func() {
					start := time.Now()
					err := run(i)
					outcomes <- outcome{i, time.Since(start), err}
				}()
				continue
			}
			again = time.After(slotInterval)
		}
		spare.keep(running - 1)
		select {
		case <-again:
		case o := <-outcomes:
			var before time.Duration
			for _, j := range after[o.i] {
				before = max(before, paths[j])
			}
			paths[o.i], running, err = before+o.took, running-1, cmp.Or(err, o.err)
			effort = Effort{effort.Work + o.took, max(effort.Path, paths[o.i])}
		}
	}
	return effort, err
}
