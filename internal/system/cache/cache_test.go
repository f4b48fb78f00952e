package cache

import (
	"os"
	"slices"
	"testing"
	"time"

	"ncclbuild/internal/base/files"
)

func TestClean(t *testing.T) {
	d := Dir(t.TempDir())
	lease := &Lease{Dir: d}
	lease.Hold(t.Context(), Artifacts, "busy")
	for name, days := range map[string]int{"busy": 90, "old": 60, "recent": 2, "new": 0, files.TempPrefix + "killed": 0} {
		path, when := d.Path(Artifacts, name), time.Now().AddDate(0, 0, -days)
		if _, err := d.Make(Artifacts); err != nil {
			t.Fatal(err)
		}
		if err := files.Write(path, make([]byte, 100)); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, when, when); err != nil {
			t.Fatal(err)
		}
	}
	check := func(limits Limits, want ...string) {
		t.Helper()
		_, err := d.Clean(limits)
		var left []string
		for _, path := range files.Glob(d.Path(Artifacts), "*") {
			left = append(left, path[len(d.Path(Artifacts))+1:])
		}
		if err != nil || !slices.Equal(left, want) {
			t.Errorf("%+v left %v, %v; want %v", limits, left, err, want)
		}
	}
	check(Limits{30 * 24 * time.Hour, -1}, "busy", "new", "recent")
	check(Limits{-1, 250}, "busy", "new")
	lease.Close()
	check(Limits{-1, 0})
}
