package commands

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
)

// command is one thing that the tool does.
type command struct {
	name, summary string
	run           func(*session, context.Context) (output, error)
}

// table lists the commands, in the order in which help shows them.
var table = []command{
	{"detect", "lists GPUs, driver, toolkits, compilers and the Python environment", (*session).detect},
	{"gencode", "prints the value of NVCC_GENCODE", (*session).gencode},
	{"releases", "lists the pinned releases, and which suit this machine", (*session).releases},
	{"plan", "shows what would be built, and why", (*session).plan},
	{"build", "builds NCCL, or finds it in the cache or a store", (*session).build},
	{"env", "prints shell settings for PyTorch's build, CMake and pkg-config", (*session).env},
	{"install", "builds if needed, and installs where Python loads it", (*session).install},
	{"rollback", "undoes the latest install", (*session).rollback},
	{"status", "says what is installed, and whether it is intact", (*session).status},
	{"selftest", "runs an NCCL library on the GPUs, and checks its results", (*session).selftest},
	{"lock", "writes a lock file", (*session).lock},
	{"verify", "rebuilds with no cache, and compares", (*session).verify},
	{"doctor", "finds what is wrong with a Python environment, a program or a prefix", (*session).doctor},
	{"inspect", "describes any NCCL library, wheel or prefix, and says whether it serves your GPUs", (*session).inspect},
	{"explain", "names the cause in a build log or a traceback", (*session).explain},
	{"export", "writes a tarball, a wheel, debs or rpms", (*session).export},
	{"cluster", "surveys, builds and installs across Slurm nodes", (*session).cluster},
	{"list", "lists the artifacts in the cache or in a store", (*session).list},
	{"clean", "trims the cache or a store", (*session).clean},
}

func (c command) options() []*option { return optionsOf(c.name) }

func optionsOf(command string) []*option {
	return slices.DeleteFunc(slices.Clone(options), func(o *option) bool { return !slices.Contains(o.commands, command) })
}

func writeUsage(w io.Writer) {
	fmt.Fprint(w, "ncclbuild builds NCCL for your GPUs and installs it where Python loads it.\n\nUsage: ncclbuild COMMAND [options]\n\n")
	for _, c := range table {
		fmt.Fprintf(w, "  %-9s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\n`ncclbuild COMMAND --help` lists a command's options.\n")
}

func (c command) writeUsage(w io.Writer) {
	fmt.Fprintf(w, "ncclbuild %s %s.\n\n", c.name, c.summary)
	exceptions := ""
	for _, o := range c.options() {
		fmt.Fprintf(w, "  %-15s %s\n", o.argumentFor(o.argument), o.meaning)
		if len(o.conventional) > 0 {
			fmt.Fprintf(w, "  %-15s (if not given: %s)\n", "", strings.Join(o.conventional, ", "))
		}
		if o.noVariable {
			exceptions += " but -" + o.name
		}
	}
	fmt.Fprintf(w, "\nEach option%s can also be set as NCCLBUILD_<NAME>.\n", exceptions)
}
