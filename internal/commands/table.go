package commands

import (
	"context"
	"fmt"
	"io"
	"slices"
)

// command is one thing that the tool does.
type command struct {
	name, summary string
	options       []Option
	run           func(*session, context.Context) (output, error)
}

var (
	everywhere = []Option{optOffline, optForce, optJSON}
	planning   = []Option{optArch, optTag, optSource, optCUDA, optCXX, optPython, optJobs, optOnly, optPartial, optFast, optSymbols, optPatch, optLock, optStore}
)

func with(groups ...[]Option) []Option { return slices.Concat(append(groups, everywhere)...) }

func only(options ...Option) []Option { return options }

// table lists the commands, in the order in which help shows them. Each has a twin in magefile.go.
var table = []command{
	{"detect", "list GPUs, driver, toolkits, compilers and the Python environment", with(only(optCUDA, optCXX, optPython)), (*session).detect},
	{"gencode", "print the value of NVCC_GENCODE", with(only(optArch, optCUDA)), (*session).gencode},
	{"releases", "list the pinned releases, and which suit this machine", with(only(optArch, optCUDA, optPython)), (*session).releases},
	{"plan", "show what would be built, and why", with(planning, only(optVerbose)), (*session).plan},
	{"build", "build NCCL, or find it in the cache or a store", with(planning), (*session).build},
	{"env", "print shell settings for PyTorch's build, CMake and pkg-config", with(planning), (*session).env},
	{"install", "build if needed, and install where Python loads it", with(planning, only(optPrefix, optFrom, optDryRun)), (*session).install},
	{"rollback", "undo the latest install", with(only(optPython, optPrefix, optDryRun)), (*session).rollback},
	{"status", "say what is installed, and whether it is intact", with(only(optPython, optPrefix)), (*session).status},
	{"selftest", "load the library, and check an all-reduce on the GPUs", with(planning, only(optPrefix)), (*session).selftest},
	{"lock", "write a lock file", with(planning), (*session).lock},
	{"verify", "rebuild with no cache, and compare", with(planning), (*session).verify},
	{"doctor", "find what is wrong with a Python environment", with(only(optPython)), (*session).doctor},
	{"explain", "name the cause in a build log or a traceback", with(only(optLog)), (*session).explain},
	{"export", "write a tarball or a wheel", with(planning, only(optFormat, optOut)), (*session).export},
	{"cluster", "survey, build and install across Slurm nodes", with(planning, only(optPrefix, optNodes, optPartition, optSlurm, optDryRun, optRollback)), (*session).cluster},
	{"clean", "trim the cache", with(only(optAge, optSize)), (*session).clean},
}

func writeUsage(w io.Writer) {
	fmt.Fprint(w, "ncclbuild builds NCCL for your GPUs and installs it where Python loads it.\n\nUsage: ncclbuild COMMAND [options]\n\n")
	for _, c := range table {
		fmt.Fprintf(w, "  %-9s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\n`ncclbuild COMMAND --help` lists a command's options.\n")
}

func (c command) writeUsage(w io.Writer) {
	fmt.Fprintf(w, "ncclbuild %s: %s\n\n", c.name, c.summary)
	for _, o := range c.options {
		name := "-" + string(o)
		if !o.isFlag() {
			name += "=" + optionHelp[o].argument
		}
		fmt.Fprintf(w, "  %-15s %s\n", name, optionHelp[o].meaning)
	}
	fmt.Fprint(w, "\nEach option but -partial can also be set as NCCLBUILD_<NAME>.\n")
}
