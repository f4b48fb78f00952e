package makeopt

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/kit"
)

func TestOptionsAsPeopleTypeThem(t *testing.T) {
	for _, typed := range []string{
		"TRACE=1 RDMA_CORE=1", "rdma_core=1,trace=1", " TRACE = on ;\tRDMA_CORE=YES\r\n", `"TRACE=1 TRACE=true RDMA_CORE=1"`,
	} {
		if got := fmt.Sprint(kit.Must(Parse(typed))(t)); got != "[RDMA_CORE=1 TRACE=1]" {
			t.Errorf("%q gives %s", typed, got)
		}
	}
}

func TestOnlyPlainWordsReachMake(t *testing.T) {
	for typed, want := range map[string]string{
		"TRACE":                      "does not have the form NAME=VALUE",
		"-j4":                        "does not have the form NAME=VALUE",
		"X=$(shell touch x)":         "does not have the form NAME=VALUE",
		"X=`id`":                     "does not have the form NAME=VALUE",
		"X=-fplugin":                 "does not have the form NAME=VALUE",
		"X:=1":                       "does not have the form NAME=VALUE",
		"X=../y":                     "does not have the form NAME=VALUE",
		"TRACE=maybe":                "expects a number",
		"TRACE=1 trace=0":            "both 1 and 0",
		"shell=sh":                   "cannot set SHELL",
		"CXXFLAGS=-O0":               "cannot set CXXFLAGS",
		"NVCC_GENCODE=x":             "cannot set NVCC_GENCODE",
		strings.Repeat("A=1 ", 1000): "longer than the limit",
	} {
		if _, err := Parse(typed); fault.StatusOf(err) != fault.StatusUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v", typed, err)
		}
	}
}

func TestTheOptionsOfASource(t *testing.T) {
	s := &kit.Shell{T: t, Dir: t.TempDir()}
	s.Write("makefiles/common.mk", "TRACE ?= 0\nCUDA_HOME ?= /x\nOWN := 1\nifeq ($(OWN), 1)\nendif\nifneq ($(BRANCH),)\nendif\n# OLD ?= 1\n")
	if got := offered(s.Dir); !slices.Equal(got, []string{"BRANCH", "TRACE"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyVariablesThatWouldCountAreMentioned(t *testing.T) {
	env := run.Env{"TRACE=1", "DEBUG=app:*", "NVTX=1", "ASAN=false", "RDMA_CORE=1"}
	if got := Ignored(env, kit.Must(Parse("RDMA_CORE=1"))(t)); len(got) != 1 || !strings.HasSuffix(got[0], "-make=TRACE=1") {
		t.Errorf("got %q", got)
	}
}
