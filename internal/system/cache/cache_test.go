package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/files"
)

var everything = Limits{Age: -1, Size: 0}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes files of 100 bytes below a folder.
func write(t *testing.T, dir Dir, names ...string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(string(dir), name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, files.Write(path, make([]byte, 100)))
	}
}

// wantFiles checks that a folder holds those files and links, and no others.
func wantFiles(t *testing.T, dir Dir, want ...string) {
	t.Helper()
	var got []string
	check(t, files.Walk(string(dir), nil, func(rel string, _ fs.DirEntry) error {
		got = append(got, rel)
		return nil
	}))
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func TestClean(t *testing.T) {
	d := Dir(t.TempDir())
	key := func(digit string) string { return strings.Repeat(digit, 64) }
	busy, old, recent, fresh := key("1"), key("2"), key("3"), key("4")
	lease := &Lease{Dir: d}
	lease.Hold(t.Context(), Artifacts, busy)
	for name, days := range map[string]int{busy: 90, old: 60, recent: 2, fresh: 0, files.TempName(""): 0} {
		write(t, d, "artifacts/"+name)
		check(t, os.Chtimes(d.Path(Artifacts, name), time.Time{}, time.Now().AddDate(0, 0, -days)))
	}
	leaves := func(limits Limits, want ...string) {
		t.Helper()
		dry := limits
		dry.DryRun = true
		before := files.Size(string(d))
		foretold, err := d.Clean(t.Context(), dry)
		if check(t, err); files.Size(string(d)) != before {
			t.Error("a dry run removed something")
		}
		done, err := d.Clean(t.Context(), limits)
		if check(t, err); done.Removed != foretold.Removed || done.InUse != foretold.InUse {
			t.Errorf("the dry run said %+v, and the real one %+v", foretold, done)
		}
		wantFiles(t, Dir(d.Path(Artifacts)), want...)
	}
	leaves(Limits{Age: 30 * 24 * time.Hour, Size: -1}, busy, fresh, recent)
	leaves(Limits{Age: -1, Size: 250}, busy, fresh)
	lease.Close()
	leaves(everything)
}

func TestOnlyOurOwnNamesAreRemoved(t *testing.T) {
	d, sum := Dir(t.TempDir()), string(files.HashWords("any"))
	theirs := []string{
		"work/thesis/ch1.tex", "work/.tmp-notes/a", "logs/old.log", "locks/poetry.lock", "sources/linux/Makefile", "artifacts/app.jar",
		"toolchains/cuda-12.6/bin/nvcc", "toolchains/python/bin/python3", "memos/" + sum + ".txt", "elsewhere/" + sum, "locks/memos-" + sum,
	}
	write(t, d, theirs...)
	write(t, d, "artifacts/"+sum+"/manifest.json", "sources/"+sum+"/Makefile", "logs/0123456789ab-42.log", files.TempName("work")+"/a",
		"toolchains/make/"+ReadyFile, "toolchains/locked-0123456789ab/half")
	check(t, files.Write(d.UsePath(Sources, sum), nil))
	check(t, os.Symlink("elsewhere", d.Path(Steps)))
	check(t, os.Symlink("../elsewhere", d.Path(Sources, strings.Repeat("0", 64))))

	lease := &Lease{Dir: d}
	_, err := lease.Stage(t.Context(), Work)
	check(t, err)
	lease.Close()
	cleaned, err := d.Clean(t.Context(), everything)
	check(t, err)
	wantFiles(t, d, append(theirs, "steps", "sources/"+strings.Repeat("0", 64))...)
	if !slices.Equal(cleaned.Linked, []string{d.Path(Steps)}) {
		t.Errorf("the link is not reported: %+v", cleaned)
	}
}

func TestClaimingAToolchain(t *testing.T) {
	d := Dir(t.TempDir())
	write(t, d, "toolchains/python/mine")
	if _, err := d.ClaimToolchain("python"); err == nil || !strings.Contains(err.Error(), "in the way") {
		t.Errorf("another's folder gives %v", err)
	}
	download := func(name, file string) Claim {
		claim, err := d.ClaimToolchain(name)
		check(t, err)
		write(t, Dir(claim.Prefix), file)
		return claim
	}
	download("make", "half")
	check(t, download("make", "whole").Finish())
	download("gxx-11", "half").Abandon()
	download("cuda-12.6", "half")
	_, err := d.ClaimToolchain("cuda-11.8")
	check(t, err)
	_, err = d.Clean(t.Context(), Limits{Age: -1, Size: -1})
	check(t, err)
	wantFiles(t, d, "toolchains/python/mine", "toolchains/make/whole", "toolchains/make/"+ReadyFile)
}

func TestCleanStopsWhenCancelled(t *testing.T) {
	d, step := Dir(t.TempDir()), "steps/"+string(files.HashWords("any"))
	write(t, d, step)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := d.Clean(ctx, everything); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantFiles(t, d, step)
}

func TestNoCacheWritesNothingInTheWorkingFolder(t *testing.T) {
	here := t.TempDir()
	t.Chdir(here)
	lease := &Lease{}
	lease.Hold(t.Context(), Steps, "")
	lease.Dir.Remember("answer", "question")
	staged, err := lease.Stage(t.Context(), Artifacts)
	if err != nil || !lease.IsTemporary(staged) {
		t.Errorf("got %s, %v", staged, err)
	}
	if lease.Close(); files.Exists(staged) {
		t.Errorf("%s outlived the lease", staged)
	}
	wantFiles(t, Dir(here))
}
