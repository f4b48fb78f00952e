package commands

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// Option is the name of an option.
type Option string

// The options.
const (
	optArch      Option = "arch"
	optTag       Option = "tag"
	optSource    Option = "source"
	optCUDA      Option = "cuda"
	optCXX       Option = "cxx"
	optPython    Option = "python"
	optPrefix    Option = "prefix"
	optJobs      Option = "jobs"
	optOnly      Option = "only"
	optPartial   Option = "partial"
	optFast      Option = "fast"
	optSymbols   Option = "symbols"
	optPatch     Option = "patch"
	optLock      Option = "lock"
	optStore     Option = "store"
	optOffline   Option = "offline"
	optForce     Option = "force"
	optJSON      Option = "json"
	optVerbose   Option = "verbose"
	optFrom      Option = "from"
	optLog       Option = "log"
	optFormat    Option = "format"
	optOut       Option = "out"
	optNodes     Option = "nodes"
	optPartition Option = "partition"
	optSlurm     Option = "slurm"
	optDryRun    Option = "dryrun"
	optRollback  Option = "rollback"
	optAge       Option = "age"
	optSize      Option = "size"
)

// optionHelp gives each option's argument, "" for one that takes none, and its meaning.
var optionHelp = map[Option]struct{ argument, meaning string }{
	optArch:      {"LIST", `GPU targets: v100, pascal, 7.0, sm_70, "7.0;8.0+PTX" or flags`},
	optTag:       {"RELEASE", "v2.21.5-1, 2.21.5, 2.21 or a full commit hash"},
	optSource:    {"WHERE", "git URL, folder, tarball or debian"},
	optCUDA:      {"WHICH", "toolkit folder, path of nvcc, or version"},
	optCXX:       {"PROGRAM", "host compiler"},
	optPython:    {"PATH", "interpreter or environment folder"},
	optPrefix:    {"DIR", "a plain prefix, in place of a Python environment"},
	optJobs:      {"N", "parallel compiles"},
	optOnly:      {"PATTERN", "build few kernels (NCCL's ONLY_FUNCS), for tests"},
	optPartial:   {"", "let an -only library be installed, exported or published"},
	optFast:      {"WHEN", "speed-ups: auto, on or off"},
	optSymbols:   {"", "keep host debug information"},
	optPatch:     {"FILES", "patches, separated by commas"},
	optLock:      {"FILE", "lock file"},
	optStore:     {"WHERE", "shared store: a folder or oci://HOST/REPOSITORY"},
	optOffline:   {"", "use no network"},
	optForce:     {"", "go on past a refusal that says it can be forced"},
	optJSON:      {"", "print one JSON object"},
	optVerbose:   {"", "also print the key's text"},
	optFrom:      {"FILE", "install this exported tarball, or an artifact's folder"},
	optLog:       {"FILE", "log or traceback; - for standard input"},
	optFormat:    {"KIND", "tarball or wheel"},
	optOut:       {"PATH", "file or folder to write to"},
	optNodes:     {"LIST", "Slurm nodes, as in gpu[01-04]"},
	optPartition: {"NAME", "Slurm partition"},
	optSlurm:     {"OPTIONS", `further srun options, as in "--account=lab --gpus=1"`},
	optDryRun:    {"", "say what would be done, and change nothing"},
	optRollback:  {"", "undo the latest install on each node"},
	optAge:       {"TIME", "remove what was not used for so long, as in 30d or 12h"},
	optSize:      {"SIZE", "trim to this size, as in 5GB"},
}

func (o Option) isFlag() bool { return optionHelp[o].argument == "" }

func (o Option) variable() string { return "NCCLBUILD_" + strings.ToUpper(string(o)) }

// values holds the options of one command, cleaned.
type values map[Option]string

// parseArguments reads -name=value, -name value and the same with two dashes. After an error it reads on, so that -json is seen.
func (c command) parseArguments(args []string) (given values, err error) {
	given = values{}
	for i := 0; i < len(args); i++ {
		name, value, hasValue := strings.Cut(args[i], "=")
		name = text.Plain(name)
		o := Option(strings.ReplaceAll(strings.ToLower(name), "-", ""))
		var problem error
		switch {
		case !strings.HasPrefix(name, "-") || o == "":
			problem = fmt.Errorf("%s takes options only, and %q is not one", c.name, run.Redact(args[i]))
		case !slices.Contains(c.options, o):
			problem = fmt.Errorf("%s has no option %s", c.name, name)
		case hasValue:
		case o.isFlag():
			value = "true"
		case i+1 < len(args):
			i++
			value = args[i]
		default:
			problem = fmt.Errorf("%s needs a value", name)
		}
		if problem == nil && o == optPatch && given[o] != "" {
			value = given[o] + "\x00" + value
		}
		if problem == nil {
			given[o] = value
		} else if err == nil {
			err = fault.Usage("%w", problem).Fix("see `ncclbuild %s --help`", c.name)
		}
	}
	return given, err
}

// settle adds the options that variables set, and cleans every value.
func (c command) settle(given values, env run.Env) (v values, err error) {
	v = values{}
	for _, o := range c.options {
		value, isGiven := given[o]
		from := "-" + string(o)
		if !isGiven && o != optPartial {
			value, from = env.Get(o.variable()), o.variable()
		}
		// A shell does not expand the ~ in -python=~/env.
		if value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff")); strings.HasPrefix(value, "~/") {
			value = filepath.Join(env.Get("HOME"), value[2:])
		}
		if o.isFlag() && value != "" {
			state, bad := builder.ParseSwitch(value)
			if (bad != nil || state == builder.Auto) && err == nil {
				err = fault.Usage("%s is %q, which is neither true nor false", from, value).Fix("use true or false")
			}
			value = map[builder.Switch]string{builder.On: "true"}[state]
		}
		v[o] = value
	}
	return v, err
}

func (v values) flag(o Option) bool { return v[o] != "" }

// maxJobs is above the number of files in any release.
const maxJobs = 4096

func (v values) request(env run.Env) (builder.Request, error) {
	r := builder.Request{
		Arch: v[optArch], Tag: v[optTag], Source: v[optSource], CUDA: v[optCUDA], CXX: v[optCXX], Python: v[optPython], Only: v[optOnly],
		Lock: v[optLock], Store: v[optStore], Symbols: v.flag(optSymbols), Partial: v.flag(optPartial), Offline: v.flag(optOffline), Force: v.flag(optForce),
	}
	var err error
	if r.Fast, err = builder.ParseSwitch(v[optFast]); err != nil {
		return r, fmt.Errorf("-fast: %w", err)
	}
	for group := range strings.SplitSeq(v[optPatch], "\x00") {
		if files.Exists(group) {
			r.Patches = append(r.Patches, group)
			continue
		}
		for path := range strings.FieldsFuncSeq(group, func(c rune) bool { return strings.ContainsRune(",;:\n", c) }) {
			r.Patches = append(r.Patches, strings.TrimSpace(path))
		}
	}
	jobs, from := v[optJobs], "-jobs"
	if jobs == "" {
		jobs, from = strings.TrimSpace(env.Get("MAX_JOBS")), "MAX_JOBS"
	}
	if jobs != "" {
		if r.Jobs, err = strconv.Atoi(jobs); err != nil || r.Jobs < 1 || r.Jobs > maxJobs {
			return r, fault.Usage("%s is %q, not a number from 1 to %d", from, jobs, maxJobs).Fix("give such a number, or leave it out")
		}
	}
	return r, nil
}
