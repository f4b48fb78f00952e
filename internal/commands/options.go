package commands

import (
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/toolchain"
)

// option is all that is known of one option. Parsing, help, its variable, the Mage targets, and what cluster passes
// on to the nodes all come from it.
type option struct {
	name     string
	kind     kind
	argument string // stands for the value in help
	meaning  string
	commands []string
	// byDefault says what holds when the option is not given. It continues "Default: ".
	byDefault string
	// in has other words for the commands in which the option means something else.
	in map[string]wording
	// offers is what a shell completes the value to. A location with none gets files.
	offers offers
	// conventional are other tools' variables, which count when neither the option nor its own variable is set.
	conventional []string
	// takesURL is for a location that may be a URL. Every other option refuses one.
	takesURL bool
	// check refuses a value that is plainly of another kind. It may be nil.
	check func(value string) error
	// plainIn lists the commands that also take the value as a plain argument.
	plainIn []string
	// noVariable is for an option that is too risky to stay on in a shell.
	noVariable bool
	// forward lists the commands to which cluster passes the option when it runs them on nodes.
	forward []string
	// set puts the value into a request for a build.
	set setter
}

// wording replaces an option's meaning, its default or both, in the help of one command.
type wording struct{ meaning, byDefault string }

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
		meaning:      `GPU targets: v100, pascal, 7.0, sm_70, "7.0;8.0+PTX" or flags`,
		offers:       offers{words: gpuNames, isList: true},
		conventional: builder.ArchVariables,
		set:          setText(func(r *builder.Request) *string { return &r.Arch }),
	})
	optTag = declare(option{
		name: "tag", kind: phrase, argument: "RELEASE", commands: building,
		meaning: "v2.21.5-1, 2.21.5, 2.21 or a full commit hash; with -source, also a branch or a short hash",
		offers:  offers{words: releaseNames},
		check:   notAGPU,
		set:     setText(func(r *builder.Request) *string { return &r.Tag }),
	})
	optSource = declare(option{
		name: "source", kind: location, argument: "WHERE", commands: building,
		meaning:  "git URL, folder, tarball, zip or debian",
		offers:   keywords("debian").or(anyFile),
		takesURL: true,
		set:      setText(func(r *builder.Request) *string { return &r.Source }),
	})
	optCUDA = declare(option{
		name: "cuda", kind: tool, argument: "WHICH", commands: and(building, "detect gencode releases"),
		meaning:      "toolkit folder, path of nvcc, or version",
		offers:       offers{words: cudaVersions, paths: anyFile},
		conventional: toolchain.CUDAVariables,
		forward:      only("build"),
		set:          setText(func(r *builder.Request) *string { return &r.CUDA }),
	})
	optCXX = declare(option{
		name: "cxx", kind: tool, argument: "PROGRAM", commands: and(building, "detect"),
		meaning:      "host compiler",
		offers:       offers{paths: program},
		conventional: toolchain.CXXVariables,
		forward:      only("build"),
		set:          setText(func(r *builder.Request) *string { return &r.CXX }),
	})
	optPython = declare(option{
		name: "python", kind: location, argument: "PATH", commands: and(building, "detect releases rollback status doctor survey"),
		meaning:      "interpreter or environment folder",
		conventional: only("VIRTUAL_ENV CONDA_PREFIX"),
		set:          setText(func(r *builder.Request) *string { return &r.Python }),
	})
	optJobs = declare(option{
		name: "jobs", kind: phrase, argument: "N", commands: building,
		meaning:      "parallel compiles",
		conventional: only("MAX_JOBS"),
		forward:      only("build"),
		set:          setJobs,
	})
	optOnly = declare(option{
		name: "only", kind: phrase, argument: "PATTERN", commands: building,
		meaning: "build few kernels (NCCL's ONLY_FUNCS), for tests",
		set:     setText(func(r *builder.Request) *string { return &r.Only }),
	})
	optMake = declare(option{
		name: "make", kind: phrase, argument: "OPTIONS", commands: building,
		meaning: `NCCL's own make options, as in "TRACE=1 RDMA_CORE=1"`,
		set:     setText(func(r *builder.Request) *string { return &r.Make }),
	})
	optPartial = declare(option{
		name: "partial", kind: flag, commands: building,
		meaning:    "let an -only library be installed, exported or published",
		noVariable: true,
		forward:    only("build install"),
		set:        setFlag(func(r *builder.Request) *bool { return &r.Partial }),
	})
	optFast = declare(option{
		name: "fast", kind: phrase, argument: "WHEN", commands: building,
		meaning: "speed-ups: auto, on or off",
		offers:  keywords("auto", "on", "off"),
		set:     setFast,
	})
	optSymbols = declare(option{
		name: "symbols", kind: flag, commands: building,
		meaning: "keep host debug information",
		set:     setFlag(func(r *builder.Request) *bool { return &r.Symbols }),
	})
	optPatch = declare(option{
		name: "patch", kind: fileList, argument: "FILES", commands: building,
		meaning: "patches, separated by commas",
		set:     setList(func(r *builder.Request) *[]string { return &r.Patches }),
	})
	optLock = declare(option{
		name: "lock", kind: location, argument: "FILE", commands: building,
		meaning: "lock file",
		set:     setText(func(r *builder.Request) *string { return &r.Lock }),
	})
	_ = declare(option{
		name: "store", kind: location, argument: "WHERE", commands: building,
		meaning:  "shared store: a folder or oci://HOST/REPOSITORY",
		offers:   offers{paths: folder},
		takesURL: true,
		forward:  only("build install"),
		set:      setText(func(r *builder.Request) *string { return &r.Store }),
	})
	// A shell's NCCLBUILD_STORE is set for builds, and must not turn `clean` against a store that others share.
	optWhichStore = declare(option{
		name: "store", kind: location, argument: "WHERE", commands: only("list clean"),
		meaning:    "a store, in place of the cache: a folder or oci://HOST/REPOSITORY",
		offers:     offers{paths: folder},
		takesURL:   true,
		noVariable: true,
	})
	optKeep = declare(option{
		name: "lock", kind: fileList, argument: "FILES", commands: only("clean"),
		meaning: "lock files, separated by commas; what they name stays in the store",
	})
	optSign = declare(option{
		name: "sign", kind: location, argument: "KEY", commands: building,
		meaning: "file of a minisign secret key, to sign what is published or exported",
		set:     setText(func(r *builder.Request) *string { return &r.Sign }),
	})
	optTrust = declare(option{
		name: "trust", kind: fileList, argument: "KEYS", commands: building,
		meaning: "minisign public keys or their files; accept only what one of them signed",
		set:     setList(func(r *builder.Request) *[]string { return &r.Trust }),
	})
	optPrefix = declare(option{
		name: "prefix", kind: location, argument: "DIR", commands: only("install rollback status selftest doctor cluster survey"),
		meaning: "a plain prefix, in place of a Python environment",
		offers:  offers{paths: folder},
		check:   notAFile,
	})
	// A shell's NCCLBUILD_PREFIX and NCCLBUILD_FORMAT are set for install and export, so env does not read them.
	optEnvPrefix = declare(option{
		name: "prefix", kind: location, argument: "DIR", commands: only("env"),
		meaning:    "describe the NCCL that is installed in this prefix, and build nothing",
		offers:     offers{paths: folder},
		check:      notAFile,
		noVariable: true,
	})
	optEnvFormat = declare(option{
		name: "format", kind: keyword, argument: "KIND", commands: only("env"),
		meaning:    "sh, or module for a modulefile",
		offers:     keywords("sh", "module"),
		noVariable: true,
	})
	optToolchain = declare(option{
		name: "toolchain", kind: flag, commands: only("env"),
		meaning: "also set the toolkit, the compiler and the targets that built the library",
	})
	optAll = declare(option{
		name: "all", kind: flag, commands: only("rollback"),
		meaning:    "undo every install, and not only the latest",
		noVariable: true,
	})
	optFrom = declare(option{
		name: "from", kind: location, argument: "FILE", commands: only("install"),
		meaning: "install this exported tarball, wheel, prefix or library, and build nothing",
	})
	optVerbose = declare(option{
		name: "verbose", kind: flag, commands: only("plan"),
		meaning: "also print the key's text",
	})
	optPlain = declare(option{
		name: "plain", kind: flag, commands: only("verify"),
		meaning: "also build with plain make, and compare the two libraries",
	})
	optPath = declare(option{
		name: "path", kind: location, argument: "FILE", commands: only("selftest inspect"),
		meaning: "an NCCL library from anywhere; for inspect, also a wheel or a prefix",
		plainIn: only("inspect"),
	})
	optTimeout = declare(option{
		name: "timeout", kind: keyword, argument: "TIME", commands: only("selftest"),
		meaning: "how long the collectives may take, as in 90s; by default 15m",
	})
	optProgram = declare(option{
		name: "program", kind: tool, argument: "FILE", commands: only("doctor"),
		meaning: "an executable or a shared library, in place of a Python environment",
	})
	optLog = declare(option{
		name: "log", kind: location, argument: "FILE", commands: only("explain"),
		meaning: "log or traceback; - for standard input",
	})
	optFormat = declare(option{
		name: "format", kind: keyword, argument: "KIND", commands: only("export"),
		meaning: "tarball, wheel, deb or rpm",
		offers:  keywords("tarball", "wheel", "deb", "rpm"),
	})
	optOut = declare(option{
		name: "out", kind: location, argument: "PATH", commands: only("export"),
		meaning: "file or folder to write to",
	})
	optNodes = declare(option{
		name: "nodes", kind: word, argument: "LIST", commands: only("cluster"),
		meaning: "Slurm nodes, as in gpu[01-04]",
	})
	optPartition = declare(option{
		name: "partition", kind: word, argument: "NAME", commands: only("cluster"),
		meaning: "Slurm partition",
	})
	optSlurm = declare(option{
		name: "slurm", kind: commandLine, argument: "OPTIONS", commands: only("cluster"),
		meaning: `further srun options, as in "--account=lab --gpus=1"`,
	})
	optDryRun = declare(option{
		name: "dryrun", kind: flag, commands: only("install rollback cluster clean"),
		meaning: "say what would be done, and change nothing",
	})
	optRollback = declare(option{
		name: "rollback", kind: flag, commands: only("cluster"),
		meaning: "undo the latest install on each node",
	})
	optAge = declare(option{
		name: "age", kind: keyword, argument: "TIME", commands: only("clean"),
		meaning: "remove what was not used for so long, as in 30d or 12h",
	})
	optSize = declare(option{
		name: "size", kind: keyword, argument: "SIZE", commands: only("clean"),
		meaning: "trim to this size, as in 5GB",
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
		meaning: "use no network",
		forward: only("build install"),
		set:     setFlag(func(r *builder.Request) *bool { return &r.Offline }),
	})
	optForce = declare(option{
		name: "force", kind: flag, commands: every,
		meaning: "go on past a refusal that says it can be forced",
		forward: only("build install rollback"),
		set:     setFlag(func(r *builder.Request) *bool { return &r.Force }),
	})
	optJSON = declare(option{
		name: "json", kind: flag, commands: and(every, "survey completion"),
		meaning: "print one JSON object",
	})
)

func (o *option) variable() string { return "NCCLBUILD_" + strings.ToUpper(o.name) }

// argumentFor writes the option as one word of a command line.
func (o *option) argumentFor(value string) string {
	if o.kind == flag {
		return "-" + o.name
	}
	return "-" + o.name + "=" + value
}
