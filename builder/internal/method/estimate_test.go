package method

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"ncclbuild/builder/internal/shim"
)

func TestTheTimeLeftIsKnownOnlyOnceBothSortsHaveShownTheirPace(t *testing.T) {
	all := objects{}
	var host, device, reused []shim.Event
	for i := range 100 {
		all[fmt.Sprint("host", i)], all[fmt.Sprint("device", i)] = object{weight: 1}, object{onDevice: true, weight: 8}
		host = append(host, shim.Event{Output: fmt.Sprint("host", i), Effort: shim.Effort{Work: 2 * time.Second}})
		device = append(device, shim.Event{Output: fmt.Sprint("device", i), Effort: shim.Effort{Work: time.Minute}})
		reused = append(reused, shim.Event{Output: fmt.Sprint("device", i), Reused: true})
	}
	for name, c := range map[string]struct {
		events []shim.Event
		want   time.Duration
	}{
		"nothing":                  {},
		"only host files":          {events: host},
		"too few kernels":          {events: slices.Concat(host, device[:9])},
		"enough of both":           {slices.Concat(host[:40], device[:10]), (2 + 90) * time.Minute / 2},
		"while objects are reused": {events: slices.Concat(host, device[:10], reused[10:20])},
		"after those":              {slices.Concat(host, reused[:50], device[50:60]), 40 * time.Minute / 2},
	} {
		if got := all.count(c.events, 2).Left; got != c.want {
			t.Errorf("%s: %s left, want %s", name, got, c.want)
		}
	}
}
