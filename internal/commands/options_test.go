package commands

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ncclbuild/builder"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/dev/kit"
)

// read returns the session of a command line, in which words of the form NAME=value are variables.
func read(t *testing.T, line ...string) (*session, error) {
	t.Setenv("HOME", "/home/me")
	for _, o := range options {
		for _, name := range append([]string{o.Variable}, o.Conventional...) {
			t.Setenv(name, "") // so that it is restored
			kit.Check(t, os.Unsetenv(name))
		}
	}
	for strings.Contains(line[0], "=") {
		name, value, _ := strings.Cut(line[0], "=")
		t.Setenv(name, value)
		line = line[1:]
	}
	call, err := kit.Must(Program().Find(line[0], Program().Binary()))(t).Read(line[1:], Program().Binary())
	if err != nil {
		return nil, err
	}
	return newSession(call)
}

func TestOptionsBecomeARequest(t *testing.T) {
	for _, c := range []struct {
		line []string
		want builder.Request
	}{
		{[]string{"build", "--arch", "v100", "-TAG=2.21", "–symbols"}, builder.Request{Arch: "v100", Tag: "2.21", Symbols: true}},
		{[]string{"build", "-python=~/env", "-lock=\ufeff my lock \r"}, builder.Request{Python: "/home/me/env", Lock: "my lock"}},
		{[]string{"build", "-patch=a, ~/b", "-patch", "c"}, builder.Request{Patches: []string{"a", "/home/me/b", "c"}}},
		{[]string{"build", "-patch=a:b; https://127.0.0.1:1/c?d=e,f"}, builder.Request{Patches: []string{"a", "b", "https://127.0.0.1:1/c?d=e", "f"}}},
		{[]string{"NCCLBUILD_ARCH=70", "NCCLBUILD_OFFLINE=Yes", "build"}, builder.Request{Arch: "70", Offline: true}},
		{[]string{"NCCLBUILD_ARCH=70", "NCCLBUILD_FORCE=1", "build", "-arch=", "-force=off"}, builder.Request{}},
		{[]string{"build", "-python=", "-python=~", "-tag=2.21", "-tag", "2.21"}, builder.Request{Python: "/home/me", Tag: "2.21"}},
		{[]string{"build", "-arch", "-gencode=arch=compute_70,code=sm_70"}, builder.Request{Arch: "-gencode=arch=compute_70,code=sm_70"}},
		{[]string{"NCCLBUILD_PARTIAL=1", "build"}, builder.Request{}},
		{[]string{"MAX_JOBS= 3", "build"}, builder.Request{Jobs: 3}},
		{[]string{"MAX_JOBS=many", "build", "-jobs=2"}, builder.Request{Jobs: 2}},
	} {
		c.want.Fast, c.want.PoolFallback = builder.Auto, builder.Auto
		s, err := read(t, c.line...)
		if diff := cmp.Diff(c.want, s.request, cmpopts.IgnoreUnexported(builder.Request{})); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", c.line, err, diff)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, line := range map[string][]string{
		"has no option -nodes":         {"build", "-nodes=a"},
		`"v100" is not one`:            {"build", "v100"},
		`NCCLBUILD_OFFLINE is "maybe"`: {"NCCLBUILD_OFFLINE=maybe", "build"},
		`MAX_JOBS is "0"`:              {"MAX_JOBS=0", "build"},
		"-fast: ":                      {"build", "-fast=very"},
		"-tag needs a value":           {"build", "-tag"},

		"the option -dryrun comes next":  {"install", "-prefix", "-dryrun"},
		"the option --dry-rn comes next": {"install", "-prefix", "--dry-rn"},
		"the option -force comes next":   {"build", "-tag", "-force"},
		"-slurm needs a value":           {"cluster", "-slurm", "--dry-run"},
		"-lock takes no URL":             {"build", "-lock=https://127.0.0.1:1/x.lock"},
		"-trust takes no URL":            {"build", "-trust=a,https://127.0.0.1:1/b"},
		"-tag takes no URL":              {"build", "-tag=https://127.0.0.1:1/nccl.git"},
		"names a GPU":                    {"build", "-tag=v100"},
		"a file and not a folder":        {"install", "-prefix=options.go"},
		"HOME is not set":                {"HOME=", "install", "-prefix=~"},
		"no such user":                   {"install", "-prefix=~no-such-user/p"},
		"lock has no dry run":            {"NCCLBUILD_DRYRUN=1", "lock"},
		"export has no dry run":          {"NCCLBUILD_DRYRUN=yes", "export"},
	} {
		_, err := read(t, line...)
		if fault.StatusOf(err) != fault.StatusUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", line, err, want)
		}
	}
}

func TestWhatClusterForwards(t *testing.T) {
	t.Chdir("/")
	s := kit.Must(read(t, "CXX=/bin/sh", "NCCLBUILD_TAG=2.21", "cluster", "-store=shared", "-cuda=12.6", "-jobs=4", "-force", "-arch=70"))(t)
	forward, env := s.forNodes()
	const want = "map[build:[-cxx=/bin/sh -jobs=4 -store=/shared -force] install:[-store=/shared -force] rollback:[-force] selftest:[-force]]"
	if got := fmt.Sprint(forward); got != want || env.Get("CXX")+env.Get("NCCLBUILD_TAG") != "" {
		t.Errorf("forwards %s, with CXX=%s", got, env.Get("CXX"))
	}
}

func TestMageRefusesWhatItWouldDrop(t *testing.T) {
	for line, refused := range map[string]bool{
		"nccl:plan -patch=a -patch=b": true, "nccl:plan -arch=70 -json -ARCH=80": false, "nccl:plan -patch=a -patch=a": true,
		"nccl:plan -patch=a,b -json -json": false, "-v nccl:plan -patch=a nccl:build -patch=b": false,
	} {
		if err := Program().CheckRepeats("plan", strings.Fields(line), io.Discard); (fault.StatusOf(err) == fault.StatusUsage) != refused {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestSizesAndAges(t *testing.T) {
	for value, want := range map[string]int64{"0": 0, "5gb": 5e9, "1.5 g": 15e8, "500mib": 500 << 20, "5": -1, "1,5gb": -1, "5 apples": -1} {
		if got, err := parseSize(value); err == nil && got != want || err != nil && want >= 0 {
			t.Errorf("-size=%s gives %d, %v", value, got, err)
		}
	}
	for value, want := range map[string]time.Duration{"0": 0, "30 days": 30 * day, "1h30m": 90 * time.Minute, "2w": 14 * day, "5": -1, "-1h": -1} {
		if got, err := parseAge(value); err == nil && got != want || err != nil && want >= 0 {
			t.Errorf("-age=%s gives %v, %v", value, got, err)
		}
	}
}

func TestEveryOptionNamesRealCommands(t *testing.T) {
	for _, o := range options {
		for _, name := range o.Commands {
			kit.Must(Program().Find(name, Program().Binary()))(t)
		}
		for _, name := range o.Forward {
			if !slices.Contains(o.Commands, name) {
				t.Errorf("-%s is forwarded to %s, which lacks it", o.Name, name)
			}
		}
	}
}

func TestTheMageTargetsAreUpToDate(t *testing.T) {
	want := string(kit.Must(MageTargets())(t))
	if got := string(kit.Must(os.ReadFile("../../targets/generated.go"))(t)); got != want {
		t.Errorf("run `go tool mage dev:generate`:\n%s", cmp.Diff(got, want))
	}
}
