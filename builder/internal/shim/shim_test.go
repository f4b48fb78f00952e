package shim

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const dryRun = `nvcc warning : old target
#$ CICC_PATH=/w/tools/home/nvvm/bin
#$ rm kd/g.reg.c
#$ "$CICC_PATH/cicc" --orig_src_path_name "/w/a.cu" -o "kd/a.ptx"
#$ "../tools/host"/c++ -DFATBINFILE="\"kd/g.fatbin.c\"" -I"." -c
`

func TestParseSteps(t *testing.T) {
	steps, _, err := parseSteps(dryRun, nil)
	want := []step{
		{"/w/tools/home/nvvm/bin/cicc", args{"--orig_src_path_name", "/w/a.cu", "-o", "kd/a.ptx"}},
		{"../tools/host/c++", args{`-DFATBINFILE="kd/g.fatbin.c"`, "-I.", "-c"}},
	}
	if diff := cmp.Diff(want, steps, cmp.AllowUnexported(step{})); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for _, line := range []string{"#$ newtool x", "#$ ptxas a > b", "#$ ptxas $(id)", "#$ ptxas a; ptxas b", "nothing"} {
		if _, _, err := parseSteps(line, nil); err == nil {
			t.Errorf("%q is taken as understood", line)
		}
	}
}

func FuzzParseSteps(f *testing.F) {
	f.Add(dryRun)
	f.Fuzz(func(t *testing.T, output string) {
		steps, _, _ := parseSteps(output, nil)
		for _, st := range steps {
			if !slices.Contains(knownTools, st.tool()) {
				t.Errorf("%q would be run", st.program)
			}
		}
	})
}

func TestArguments(t *testing.T) {
	s := &shim{root: "/w", up: "../..", Config: Config{Tools: Tools{Home: "/w/tools/home", Include: "/w/tools/include"}, Standard: "c++14", SharedRuntime: true}}
	got := strings.Join(s.normal(strings.Fields("-std=c++11 -g -I /w/tools/include -Iinclude -c a.cc -o /w/build/a.o")), " ")
	if want := "-std=c++14 -Iinclude -c a.cc -o ../../build/a.o -I../../tools/include -I../../tools/include"; got != want {
		t.Errorf("normal: %s", got)
	}
	if got := strings.Join(s.orderObjects(strings.Fields("-o o/z.o o/b.o o/a.o o/enhcompat.o p/d.o p/c.o -lm")), " "); got != "-o o/z.o o/a.o o/b.o p/c.o p/d.o -lm" {
		t.Errorf("orderObjects: %s", got)
	}
	if got := parseDependencies("a.o: a.cc /my\\ dir/b\\#.h \\\n c$$.h\n"); !slices.Equal(got, []string{"a.cc", "/my dir/b#.h", "c$.h"}) {
		t.Errorf("parseDependencies: %q", got)
	}
}
