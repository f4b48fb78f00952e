package shim

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// twoTargets has the steps of a compile in the order of CUDA 11.8, which interleaves the targets and puts the host's last.
var twoTargets = []string{
	"c++ -E a.cu -o k/90.ii", "cicc --module_id_file_name k/id k/90.ii -o k/90.ptx",
	"c++ -E a.cu -o k/70.ii", "cicc --module_id_file_name k/id k/70.ii -o k/70.ptx",
	"ptxas k/70.ptx -o k/70.cubin", "ptxas k/90.ptx -o k/90.cubin",
	"fatbinary --image3=file=k/70.cubin --image3=file=k/90.cubin",
	"c++ -E a.cu -o k/host.ii", "cudafe++ --module_id_file_name k/id --gen_c_file_name k/host.cpp k/host.ii",
	"c++ -c k/host.cpp -o a.o",
}

func stepsOf(lines ...string) (steps []step) {
	for _, line := range lines {
		words := strings.Fields(line)
		steps = append(steps, step{words[0], words[1:]})
	}
	return steps
}

// withSlots gives the shim that many slots, and checks afterwards that it has given back all that it took.
func withSlots(t *testing.T, count int) {
	slots, err := NewSlots(count)
	if err != nil {
		t.Fatal(err)
	}
	name, path, _ := strings.Cut(slots.Variables()[1], "=")
	t.Setenv(name, path)
	t.Cleanup(func() {
		spare := openSpareSlots()
		for spare.has(spare.held + 1) {
		}
		if spare.held != count-1 {
			t.Errorf("%d slots are free, and %d were", spare.held, count-1)
		}
		spare.close()
		_ = slots.Close()
	})
}

func TestStepsRunSideBySideOnlyInFreeSlots(t *testing.T) {
	needs := map[int][]int{1: {0}, 3: {2}, 4: {3}, 5: {1}, 6: {4, 5}, 8: {7}, 9: {6, 8}}
	for _, slots := range []int{1, 2, 3, 8} {
		t.Run(strings.Repeat("+", slots), func(t *testing.T) {
			withSlots(t, slots)
			var mutex sync.Mutex
			var finished []int
			running, most, wanted, full := 0, 0, min(slots, 3), make(chan struct{})
			effort, err := schedule(stepsOf(twoTargets...), "k", func(i int) error {
				mutex.Lock()
				for _, j := range needs[i] {
					if !slices.Contains(finished, j) {
						t.Errorf("step %d started before step %d had finished", i, j)
					}
				}
				if running++; running > most {
					if most = running; most == wanted {
						close(full)
					}
				}
				mutex.Unlock()
				select { // no step ends until as many run as can
				case <-full:
				case <-time.After(time.Minute):
				}
				mutex.Lock()
				defer mutex.Unlock()
				running, finished = running-1, append(finished, i)
				return nil
			})
			if err != nil || most != wanted || len(finished) != len(twoTargets) || slots == 1 && !slices.IsSorted(finished) || effort.Path >= effort.Work {
				t.Errorf("%d steps ran at once, want %d; they finished as %v with %+v and %v", most, wanted, finished, effort, err)
			}
		})
	}
}

func TestAFailedStepEndsTheCompile(t *testing.T) {
	withSlots(t, 4)
	failure := errors.New("cicc failed")
	_, err := schedule(stepsOf(twoTargets...), "k", func(i int) error {
		if i == 4 || i == 6 {
			t.Errorf("step %d ran without its input", i)
		}
		return map[int]error{3: failure}[i]
	})
	if !errors.Is(err, failure) {
		t.Error(err)
	}
}

func TestTheStepsOfADeviceLinkKeepTheirOrder(t *testing.T) {
	steps := stepsOf("nvlink --register-link-binaries=k/reg.c -o k/70.cubin", "nvlink --register-link-binaries=k/reg.c -o k/90.cubin")
	if !steps[1].waitsFor(steps[0], "k") {
		t.Error("two steps would write one file at once")
	}
}
