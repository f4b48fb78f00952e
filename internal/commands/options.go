package commands

import (
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/toolchain"
)

// options lists every option, in the order in which help shows them.
var options []*option

func declare(o option) *option {
	options = append(options, &o)
	return &o
}

// Groups of commands.
var (
	building = strings.Fields("plan build env install selftest lock verify export cluster")
	every    = and(building, "detect gencode releases rollback status doctor explain inspect list clean")
	// needCache cannot start on a machine that has no place for a cache.
	needCache = strings.Fields("plan build lock verify export list clean")
	// writeWithoutDryRun write a file of the user's, and have no -dryrun.
	writeWithoutDryRun = strings.Fields("lock export")
)

func and(group []string, more string) []string { return slices.Concat(group, strings.Fields(more)) }

func only(commands string) []string { return strings.Fields(commands) }

var (
	optArch = declare(option{
		name: "arch", kind: phrase, argument: "LIST", commands: and(building, "gencode releases inspect"),
		meaning: "the GPUs to build for, separated by commas: a model (v100), a family (pascal), a compute capability (7.0, " +
			"sm_70 or 8.0+PTX), or nvcc's -gencode flags",
		byDefault: "this machine's GPUs",
		in: map[string]wording{
			"gencode releases": {meaning: "the GPUs to answer for, separated by commas: a model (v100), a family (pascal) or a compute capability " +
				"(7.0, sm_70 or 8.0+PTX)"},
			"plan build env export": {byDefault: "this machine's GPUs, or sm_80 if it has none"},
			"cluster":               {byDefault: "the GPUs of each node"},
			"inspect": {
				meaning: "the GPUs that the library must run on, such as v100, pascal or 7.0",
				unread:  builder.ArchVariables,
			},
		},
		offers:       offers{words: gpuNames, isList: true},
		conventional: builder.ArchVariables,
		set:          setText(func(r *builder.Request) *string { return &r.Arch }),
	})
	optTag = declare(option{
		name: "tag", kind: phrase, argument: "RELEASE", commands: building,
		meaning: "the release of NCCL, such as 2.21.5, 2.21 or v2.21.5-1, or a full commit hash. With -source, it may also be " +
			"a branch or a short hash",
		byDefault: "the release that the Python environment's torch needs, or else a recent one that suits the GPUs",
		offers:    offers{words: releaseNames},
		check:     notAGPU,
		set:       setText(func(r *builder.Request) *string { return &r.Tag }),
	})
	optSource = declare(option{
		name: "source", kind: location, argument: "WHERE", commands: building,
		meaning: "where to get NCCL's source: a git URL, a folder, a tarball, a zip file, or the word debian for Debian's " +
			"source package",
		byDefault: "NVIDIA's git repository, or Debian's package if that cannot be reached",
		offers:    keywords("debian").or(anyFile),
		takesURL:  true,
		set:       setText(func(r *builder.Request) *string { return &r.Source }),
	})
	optCUDA = declare(option{
		name: "cuda", kind: tool, argument: "WHICH", commands: and(building, "detect gencode releases"),
		meaning:   "the CUDA toolkit to use: its folder, the path of its nvcc, or a version such as 12.6",
		byDefault: "the best one for the GPUs, which is downloaded if need be",
		in: map[string]wording{
			"gencode releases": {byDefault: "the best one for the GPUs"},
			"detect": {
				meaning:   "the folder or the nvcc of a CUDA toolkit to list first",
				byDefault: noDefault,
			},
		},
		offers:       offers{words: cudaVersions, paths: anyFile},
		conventional: toolchain.CUDAVariables,
		forward:      only("build"),
		set:          setText(func(r *builder.Request) *string { return &r.CUDA }),
	})
	optCXX = declare(option{
		name: "cxx", kind: tool, argument: "PROGRAM", commands: and(building, "detect"),
		meaning:   "the C++ compiler that nvcc uses for host code, as a name or a path",
		byDefault: "the first one that works with the toolkit",
		in: map[string]wording{
			"detect": {
				meaning:   "a C++ compiler to list first, as a name or a path",
				byDefault: noDefault,
				unread:    toolchain.CXXVariables,
			},
		},
		offers:       offers{paths: program},
		conventional: toolchain.CXXVariables,
		forward:      only("build"),
		set:          setText(func(r *builder.Request) *string { return &r.CXX }),
	})
	optPython = declare(option{
		name: "python", kind: location, argument: "PATH", commands: and(building, "detect releases rollback status doctor survey"),
		meaning: "the Python environment that the library is for, as its folder or its interpreter. Its torch guides the " +
			"choice of release and CUDA version",
		byDefault: "the active environment, if there is one",
		in: map[string]wording{
			"detect": {meaning: "the Python environment to describe, as its folder or its interpreter"},
			"install": {
				meaning:   "the Python environment to install into, as its folder or its interpreter",
				byDefault: "the active environment",
			},
			"rollback status": {
				meaning:   "the Python environment that was installed into, as its folder or its interpreter",
				byDefault: "the active environment",
			},
			"selftest": {meaning: "the Python environment whose NCCL is tested, as its folder or its interpreter"},
			"doctor": {
				meaning:   "the Python environment to examine, as its folder or its interpreter",
				byDefault: "the active environment, or else the project's own, or else the python3 on PATH",
			},
			"cluster": {meaning: "the Python environment to install into on each node. In its path, %n stands for the node's name"},
		},
		conventional: only("VIRTUAL_ENV CONDA_PREFIX"),
		set:          setText(func(r *builder.Request) *string { return &r.Python }),
	})
	optJobs = declare(option{
		name: "jobs", kind: phrase, argument: "N", commands: building,
		meaning:      "how many files to compile at once",
		byDefault:    "one for each CPU, but at most one for each GiB of free memory",
		conventional: only("MAX_JOBS"),
		forward:      only("build"),
		set:          setJobs,
	})
	optOnly = declare(option{
		name: "only", kind: phrase, argument: "PATTERN", commands: building,
		meaning: `build only the kernels that match this ONLY_FUNCS pattern of NCCL, such as "AllReduce Sum f32 * *". This is ` +
			"for quick tests: the other kernels do nothing, and report no error",
		byDefault: "all kernels",
		set:       setText(func(r *builder.Request) *string { return &r.Only }),
	})
	optMake = declare(option{
		name: "make", kind: phrase, argument: "OPTIONS", commands: building,
		meaning: `options for NCCL's own makefiles, such as "TRACE=1 RDMA_CORE=1"`,
		set:     setText(func(r *builder.Request) *string { return &r.Make }),
	})
	optPartial = declare(option{
		name: "partial", kind: flag, commands: building,
		meaning:    "allow a library that was built with -only to be installed, exported or put in a store",
		noVariable: true,
		forward:    only("build install"),
		set:        setFlag(func(r *builder.Request) *bool { return &r.Partial }),
	})
	optFast = declare(option{
		name: "fast", kind: phrase, argument: "WHEN", commands: building,
		meaning: "whether to use ncclbuild's ways of compiling faster: auto, on or off. With auto, they are used where their " +
			"result has been compared with plain make's",
		byDefault: "auto",
		offers:    keywords("auto", "on", "off"),
		set:       setFast,
	})
	optSymbols = declare(option{
		name: "symbols", kind: flag, commands: building,
		meaning: "keep the debug information of the host code",
		set:     setFlag(func(r *builder.Request) *bool { return &r.Symbols }),
	})
	optPatch = declare(option{
		name: "patch", kind: fileList, argument: "FILES", commands: building,
		meaning: "patch files to apply to NCCL's source, in order and separated by commas",
		set:     setList(func(r *builder.Request) *[]string { return &r.Patches }),
	})
	optLock = declare(option{
		name: "lock", kind: location, argument: "FILE", commands: building,
		meaning: "use exactly the build that this lock file describes",
		in: map[string]wording{
			"lock": {
				meaning:   "the lock file to write",
				byDefault: lockfile.DefaultName,
			},
			"cluster": {meaning: "not allowed here, because cluster writes a lock file for each kind of node"},
		},
		set: setText(func(r *builder.Request) *string { return &r.Lock }),
	})
	_ = declare(option{
		name: "store", kind: location, argument: "WHERE", commands: building,
		meaning: "a store through which machines share builds: a folder, or oci://HOST/REPOSITORY for a registry. A build " +
			"that is there is reused, and a new one is added",
		in: map[string]wording{
			"plan": {meaning: "a store in which to look for this build: a folder, or oci://HOST/REPOSITORY for a registry"},
			"cluster": {meaning: "the store through which the nodes share builds: a folder, or oci://HOST/REPOSITORY for a registry. It is " +
				"required, except with -rollback"},
		},
		offers:   offers{paths: folder},
		takesURL: true,
		forward:  only("build install"),
		set:      setText(func(r *builder.Request) *string { return &r.Store }),
	})
	// A shell's NCCLBUILD_STORE is set for builds, and must not turn `clean` against a store that others share.
	optWhichStore = declare(option{
		name: "store", kind: location, argument: "WHERE", commands: only("list clean"),
		meaning:    "the store to work on: a folder, or oci://HOST/REPOSITORY for a registry",
		byDefault:  "this machine's cache",
		offers:     offers{paths: folder},
		takesURL:   true,
		noVariable: true,
		neverEmpty: true,
	})
	optKeep = declare(option{
		name: "lock", kind: fileList, argument: "FILES", commands: only("clean"),
		meaning:    "lock files, separated by commas. The builds that they describe are kept in the store",
		neverEmpty: true,
	})
	optSign = declare(option{
		name: "sign", kind: location, argument: "KEY", commands: building,
		meaning: "the file of a minisign secret key, with which to sign what is put in a store",
		in: map[string]wording{
			"export": {meaning: "the file of a minisign secret key, with which to sign the exported files and what is put in a store"},
		},
		set: setText(func(r *builder.Request) *string { return &r.Sign }),
	})
	optTrust = declare(option{
		name: "trust", kind: fileList, argument: "KEYS", commands: building,
		meaning: "accept only builds that one of these minisign public keys signed. Give the keys or their files, separated " +
			"by commas",
		neverEmpty: true,
		set:        setList(func(r *builder.Request) *[]string { return &r.Trust }),
	})
	optRebuild = declare(option{
		name: "rebuild", kind: flag, commands: only("build"),
		meaning: "with -trust, build the library here if the store's copy has no trusted signature, in place of refusing",
		set:     setFlag(func(r *builder.Request) *bool { return &r.Rebuild }),
	})
	optPrefix = declare(option{
		name: "prefix", kind: location, argument: "DIR", commands: only("install rollback status selftest doctor cluster survey"),
		meaning: "the folder that NCCL was installed into, in place of a Python environment",
		in: map[string]wording{
			"install": {meaning: "install into this folder's lib and include, in place of a Python environment"},
			"doctor": {
				meaning: "examine the NCCL that is installed in this folder, in place of a Python environment",
				unread:  only("NCCLBUILD_PREFIX"),
			},
			"cluster": {meaning: "the folder to install into on each node, in place of a Python environment. In its path, %n stands for the " +
				"node's name"},
		},
		offers: offers{paths: folder},
		check:  notAFile,
	})
	// A shell's NCCLBUILD_PREFIX and NCCLBUILD_FORMAT are set for install and export, so env does not read them.
	optEnvPrefix = declare(option{
		name: "prefix", kind: location, argument: "DIR", commands: only("env"),
		meaning:    "print settings for the NCCL that is installed in this folder, and build nothing",
		offers:     offers{paths: folder},
		check:      notAFile,
		noVariable: true,
	})
	optEnvFormat = declare(option{
		name: "format", kind: keyword, argument: "KIND", commands: only("env"),
		meaning:    "what to print: sh for shell commands, or module for a modulefile",
		byDefault:  "sh",
		offers:     keywords("sh", "module"),
		noVariable: true,
	})
	optToolchain = declare(option{
		name: "toolchain", kind: flag, commands: only("env"),
		meaning: "also print settings for the CUDA toolkit, the compiler and the GPUs that the library was built with",
	})
	optAll = declare(option{
		name: "all", kind: flag, commands: only("rollback"),
		meaning:    "undo every install, and not only the latest",
		noVariable: true,
	})
	optFrom = declare(option{
		name: "from", kind: location, argument: "FILE", commands: only("install"),
		meaning: "build nothing, and install this instead: a tarball from export, a wheel, a libnccl.so, or a folder that " +
			"NCCL is installed in",
	})
	optVerbose = declare(option{
		name: "verbose", kind: flag, commands: only("plan"),
		meaning: "also print the full description of the build, whose hash is the build's key",
	})
	optPlain = declare(option{
		name: "plain", kind: flag, commands: only("verify"),
		meaning: "also build with NCCL's own make alone, and compare the two libraries",
	})
	optPath = declare(option{
		name: "path", kind: location, argument: "FILE", commands: only("selftest inspect"),
		meaning: "the NCCL library to test, which need not come from ncclbuild",
		in: map[string]wording{
			"inspect": {meaning: "what to describe: an NCCL library, a wheel, or a folder that NCCL is installed in"},
		},
		plainIn: only("inspect"),
	})
	optTimeout = declare(option{
		name: "timeout", kind: keyword, argument: "TIME", commands: only("selftest"),
		meaning:   "how long the test may run on the GPUs, such as 90s or 5m",
		byDefault: "15m",
	})
	optProgram = declare(option{
		name: "program", kind: tool, argument: "FILE", commands: only("doctor"),
		meaning: "examine this executable or shared library, in place of a Python environment",
	})
	optLog = declare(option{
		name: "log", kind: location, argument: "FILE", commands: only("explain"),
		meaning:   "the file that holds the log or the traceback, or - for standard input",
		byDefault: "standard input",
	})
	optFormat = declare(option{
		name: "format", kind: keyword, argument: "KIND", commands: only("export"),
		meaning:   "the kind of package: tarball, wheel, deb or rpm",
		byDefault: "tarball",
		offers:    keywords("tarball", "wheel", "deb", "rpm"),
	})
	optOut = declare(option{
		name: "out", kind: location, argument: "PATH", commands: only("export"),
		meaning:   "the folder to write into. For a tarball, it may also be the file's name",
		byDefault: "the current folder",
	})
	optNodes = declare(option{
		name: "nodes", kind: word, argument: "LIST", commands: only("cluster"),
		meaning: "the Slurm nodes to install on, such as gpu[01-04]. Give this, -partition or both",
	})
	optPartition = declare(option{
		name: "partition", kind: word, argument: "NAME", commands: only("cluster"),
		meaning: "the Slurm partition whose nodes to install on",
	})
	optSlurm = declare(option{
		name: "slurm", kind: commandLine, argument: "OPTIONS", commands: only("cluster"),
		meaning: `more options for srun, such as "--account=lab --gpus=1"`,
	})
	optDryRun = declare(option{
		name: "dryrun", kind: flag, commands: only("install rollback cluster clean"),
		meaning: "show what would be done, and change nothing",
		in: map[string]wording{
			"install": {meaning: "show what would be installed, and install nothing. NCCL is still built if that is needed"},
			"cluster": {meaning: "show what would be built and installed. Short jobs still run, to ask the nodes for their GPUs"},
		},
	})
	optRollback = declare(option{
		name: "rollback", kind: flag, commands: only("cluster"),
		meaning: "undo the latest install on each node, instead of installing",
	})
	optAge = declare(option{
		name: "age", kind: keyword, argument: "TIME", commands: only("clean"),
		meaning:   "remove what has not been used for this long, such as 30d or 12h",
		byDefault: "30d for the cache, unless -size is given",
	})
	optSize = declare(option{
		name: "size", kind: keyword, argument: "SIZE", commands: only("clean"),
		meaning: "remove the oldest entries until no more than this is left, such as 5GB or 500MiB",
	})
	optShell = declare(option{
		name: "shell", kind: keyword, argument: "NAME", commands: only("completion"),
		meaning:   "the shell to print the script for: bash, zsh or fish",
		byDefault: "the shell that the variable SHELL names",
		plainIn:   only("completion"),
		offers:    keywords(shells...),
	})
	_ = declare(option{
		name: "offline", kind: flag, commands: every,
		meaning: "do not use the network",
		in: map[string]wording{
			"detect gencode rollback status doctor explain inspect": noEffect,
		},
		forward: only("build install"),
		set:     setFlag(func(r *builder.Request) *bool { return &r.Offline }),
	})
	optForce = declare(option{
		name: "force", kind: flag, commands: every,
		meaning: "go on where a safety check would stop the command. The check's message says when -force applies",
		in: map[string]wording{
			"rollback": {meaning: "roll back even if that loses an edited file or a backup, or leaves a file unrestored"},
			"detect status doctor explain inspect list clean": noEffect,
		},
		forward: only("build install rollback"),
		set:     setFlag(func(r *builder.Request) *bool { return &r.Force }),
	})
	optJSON = declare(option{
		name: "json", kind: flag, commands: and(every, "survey completion"),
		meaning: "print the result, or the error, as one JSON object",
	})
)
