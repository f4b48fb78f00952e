package commands

import (
	"context"
	"slices"
)

// command is one thing that the tool does. Its help, its man page, its part of the reference and its Mage target all
// come from here and from the options that name it.
type command struct {
	name    string
	summary string // continues a sentence that starts with the name, and fits on one line of the list of commands
	run     func(*session, context.Context) (output, error)
	// about says more, in whole sentences.
	about    string
	examples []example
}

// example is a line for a shell, and what it does.
type example struct{ does, line string }

// table lists the commands, in the order in which help shows them.
var table = []command{
	{
		name: "detect", summary: "lists this machine's GPUs, driver, toolkits, compilers and Python", run: (*session).detect,
		examples: []example{
			{"See what this machine has", "ncclbuild detect"},
			{"Include an environment that is not active", "ncclbuild detect -python=.venv"},
		},
	},
	{
		name: "gencode", summary: "prints nvcc's -gencode flags for your GPUs", run: (*session).gencode,
		about: "The flags are the value of NCCL's make variable NVCC_GENCODE. No toolkit is needed when -cuda is a version.",
		examples: []example{
			{"Print the flags for this machine's GPUs", "ncclbuild gencode"},
			{"Print them for two other GPUs and CUDA 12.6", "ncclbuild gencode -arch=p100,v100 -cuda=12.6"},
		},
	},
	{
		name: "releases", summary: "lists NCCL's releases, and says which suit your GPUs", run: (*session).releases,
		about: "Each release is judged with the CUDA toolkit that this machine has or would download.",
		examples: []example{
			{"List the releases for this machine", "ncclbuild releases"},
			{"List them for a Tesla K80", "ncclbuild releases -arch=k80"},
		},
	},
	{
		name: "plan", summary: "shows what would be built, and why", run: (*session).plan,
		about: "It compiles a small test program to try the toolkit and the compiler, and downloads nothing.",
		examples: []example{
			{"See what a build would do on this machine", "ncclbuild plan"},
			{"See the plan for one GPU and one release", "ncclbuild plan -arch=v100 -tag=2.21.5"},
		},
	},
	{
		name: "build", summary: "builds NCCL, unless the cache or a store already has that build", run: (*session).build,
		about: "It installs nothing. It prints the path of the library, and the command that installs it.",
		examples: []example{
			{"Build for this machine's GPUs", "ncclbuild build"},
			{"Build one release for a V100, with a patch", "ncclbuild build -arch=v100 -tag=2.21.5 -patch=fix.patch"},
		},
	},
	{
		name: "env", summary: "prints settings that let PyTorch, CMake and pkg-config find NCCL", run: (*session).env,
		about: "It builds NCCL first if that is needed. Use it to compile other software against the library.",
		examples: []example{
			{"Apply the settings to this shell", `eval "$(ncclbuild env -arch=v100)"`},
			{"Print a modulefile for an installed NCCL", "ncclbuild env -prefix=/opt/nccl -format=module"},
		},
	},
	{
		name: "install", summary: "builds NCCL if needed, and installs it where Python loads it", run: (*session).install,
		about: "The files that it replaces are backed up, and `ncclbuild rollback` restores them.",
		examples: []example{
			{"Install into the active Python environment", "ncclbuild install"},
			{"Install for a V100 into a folder, outside Python", "ncclbuild install -arch=v100 -prefix=/opt/nccl"},
		},
	},
	{
		name: "rollback", summary: "undoes the latest install", run: (*session).rollback,
		examples: []example{
			{"Undo the latest install in the active Python environment", "ncclbuild rollback"},
			{"Undo every install in a folder", "ncclbuild rollback -prefix=/opt/nccl -all"},
		},
	},
	{
		name: "status", summary: "says what ncclbuild installed, and whether it is still intact", run: (*session).status,
		examples: []example{
			{"Check the active Python environment", "ncclbuild status"},
			{"Check a folder", "ncclbuild status -prefix=/opt/nccl"},
		},
	},
	{
		name: "selftest", summary: "runs an NCCL library on the GPUs, and checks its results", run: (*session).selftest,
		about: "It tests the library that -path names, or the one that is installed. With options that describe a build, " +
			"such as -arch or -tag, and with no -python or -prefix, it builds that library and tests it.",
		examples: []example{
			{"Test the NCCL of a Python environment", "ncclbuild selftest -python=.venv"},
			{"Test any NCCL library", "ncclbuild selftest -path=/opt/nccl/lib/libnccl.so.2"},
		},
	},
	{
		name: "lock", summary: "writes a lock file, with which others can repeat a build exactly", run: (*session).lock,
		about: "To use the file, give it to build or install with -lock.",
		examples: []example{
			{"Write ncclbuild.lock for one GPU and one release", "ncclbuild lock -arch=v100 -tag=2.21.5"},
		},
	},
	{
		name: "verify", summary: "rebuilds without the cache, and checks that the result is the same", run: (*session).verify,
		examples: []example{
			{"Check that a lock file gives the files that it records", "ncclbuild verify -lock=ncclbuild.lock"},
			{"Also compare with what NCCL's own make builds", "ncclbuild verify -arch=v100 -plain"},
		},
	},
	{
		name: "doctor", summary: "finds NCCL problems in a Python environment, a program or a folder", run: (*session).doctor,
		about: "It prints a fix for each problem, and exits with status 1 if it finds any.",
		examples: []example{
			{"Examine the active Python environment", "ncclbuild doctor"},
			{"Examine a program that uses NCCL", "ncclbuild doctor -program=./train"},
		},
	},
	{
		name: "inspect", summary: "describes any NCCL library, and says whether it runs on your GPUs", run: (*session).inspect,
		about: "It exits with status 1 if the library cannot run on one of the GPUs.",
		examples: []example{
			{"Describe a library", "ncclbuild inspect /opt/nccl/lib/libnccl.so.2"},
			{"Ask whether the library in a wheel runs on a P100", "ncclbuild inspect -path=nccl.whl -arch=p100"},
		},
	},
	{
		name: "explain", summary: "finds the cause of a failure in a log or a Python traceback", run: (*session).explain,
		examples: []example{
			{"Explain a saved log", "ncclbuild explain -log=train.log"},
			{"Explain a program's output", "python train.py 2>&1 | ncclbuild explain"},
		},
	},
	{
		name: "export", summary: "packages a build as a tarball, a wheel, debs or rpms", run: (*session).export,
		about: "It builds NCCL first if that is needed, and prints the path of each file that it writes.",
		examples: []example{
			{"Write a tarball into the current folder", "ncclbuild export -arch=v100"},
			{"Write a wheel into the folder dist", "ncclbuild export -arch=v100 -format=wheel -out=dist"},
		},
	},
	{
		name: "cluster", summary: "builds and installs NCCL on the nodes of a Slurm cluster", run: (*session).cluster,
		about: "It asks each node for its GPUs, builds what the store lacks, and installs from the store.",
		examples: []example{
			{"See what would happen in the partition gpu", "ncclbuild cluster -partition=gpu -store=/nfs/nccl -prefix=/opt/nccl -dryrun"},
			{"Install on four nodes", "ncclbuild cluster -nodes='gpu[01-04]' -store=/nfs/nccl -prefix=/opt/nccl"},
		},
	},
	{
		name: "list", summary: "lists the builds in the cache or in a store", run: (*session).list,
		examples: []example{
			{"List this machine's cache", "ncclbuild list"},
			{"List a shared store", "ncclbuild list -store=/nfs/nccl"},
		},
	},
	{
		name: "clean", summary: "frees space in the cache or in a store", run: (*session).clean,
		about: "A store is cleaned only if you give -age or -size, because others may depend on it.",
		examples: []example{
			{"Shrink the cache to 5 GB", "ncclbuild clean -size=5GB"},
			{"See what would be removed from a store", "ncclbuild clean -store=/nfs/nccl -age=90d -lock=ncclbuild.lock -dryrun"},
		},
	},
	{
		name: "completion", summary: "prints a script that adds tab completion to bash, zsh or fish", run: (*session).completion,
		about: "It completes commands, options, GPU names, releases and paths. To keep it on, add one of the examples " +
			"to the file that your shell reads when it starts. In zsh, put it after compinit.",
		examples: []example{
			{"Turn it on in bash; for zsh, write -shell=zsh", `eval "$(ncclbuild completion -shell=bash)"`},
			{"Turn it on in fish", "ncclbuild completion -shell=fish | source"},
		},
	},
}

func (c command) options() []*option { return optionsOf(c.name) }

func optionsOf(command string) []*option {
	return slices.DeleteFunc(slices.Clone(options), func(o *option) bool { return !slices.Contains(o.commands, command) })
}

// plainOption returns the option whose value the command also takes as a plain argument, or nil.
func (c command) plainOption() *option {
	for _, o := range c.options() {
		if slices.Contains(o.plainIn, c.name) {
			return o
		}
	}
	return nil
}
