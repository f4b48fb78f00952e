// Package shim is what make runs in place of nvcc, c++, ar and ld. It makes their output repeatable and caches it.
//
// NCCL's makefiles are left as they are. What keeps them from giving the same bytes twice lies in the tools: nvcc names its modules
// after the source's absolute path, a random number and its process id, compilers write folders into their output, ar writes
// times, and an old make lists files in the order of the file system. So the shim stands between make and each tool:
//
//   - args.go rewrites a command line so that it is the same in every workspace.
//   - nvcc.go asks the real nvcc what it would run (--dryrun, read by steps.go), and runs those steps itself, with a module id and
//     temporary names that follow from the output's name. A step that it does not understand is run by nvcc as usual, and the
//     artifact is then marked as not reproducible.
//   - host.go sorts the objects of a link, names the CUDA runtime by its path, and strips times and search paths.
//
// Once a step depends only on its command line and the files that it reads, it can be cached by those (object.go, cache.go). Objects
// are cached, and so are nvcc's slow steps for each target. That is why a patch recompiles only what it touches, a further target
// reuses the others, and a killed build loses nothing. A header that the key does not cover is recorded with the step, and reported
// to the builder (events.go). The objects of one build can serve another machine's (objects.go).
//
// The steps for different targets do not depend on one another, so they run side by side (schedule.go) when make has free slots (slots.go).
//
// Running nvcc's steps itself also lets the shim leave out work that cannot change the result. Those are the speed-ups: the host
// passes read a small twin of a kernel file (twin.go), and common headers are read once (includes.go, precompile.go).
//
// The shim is this same program, started through a link named for its role. Any program that imports the
// package can serve, so it works under Mage and in tests as it does in the ncclbuild binary.
package shim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/memo"
	"ncclbuild/internal/base/run"
)

// Tools is a toolchain as reached through links in one folder. nvcc and make hand paths to a shell, and nvlink
// writes them into its output, so they only ever see these.
type Tools struct {
	Home    string // CUDA_HOME
	NVCC    string
	Include string
	Lib     string // holds the chosen runtime and nothing else
	Runtime string
	CXX     string
}

// Config is what the shim knows of a build.
type Config struct {
	Tools    Tools
	Linker   string
	Archiver string
	Make     string
	// Salt stands for all that can change a step's output besides its arguments and the files of the workspace.
	Salt      files.Digest
	Cache     string   // the folder of finished steps
	FromStore string   // if set, a folder of another build's objects, which are used but never enter the cache
	PathMaps  []string // compiler flags that keep paths out of the output
	Standard  string   // if set, replaces -std=c++11
	HostFlags []string // added to each compile of a host source

	Symbols       bool // keep host debug information
	Fast          bool
	Precompile    bool
	TypeTwins     bool // host twins lie beside the objects, and hold only types
	ShareIncludes bool // preprocess a header of shared includes only once
	StaticStdlib  bool
	SharedRuntime bool
}

// rootVariable holds the workspace, and tells a starting process that it may be a shim.
const rootVariable = "_NCCLBUILD_WORKSPACE"

// The shim's own files in a workspace.
const (
	configFile  = "shim.json"
	headersFile = "headers.txt"
	eventsFile  = "events.jsonl"
)

// The names of the roles that others call.
const (
	NVCC  = "nvcc"
	CXX   = "c++"
	Guard = "guard"
	// NVPrune has a link only if the build method makes one.
	NVPrune = "nvprune"
)

var roles = map[string]func(*shim, []string) error{
	NVCC: (*shim).nvcc, CXX: (*shim).cxx, "ar": (*shim).ar, "ld": (*shim).ld, Guard: (*shim).guard, "which": (*shim).which,
	NVPrune: (*shim).nvprune,
}

// Install sets the shim up in a workspace, with links to it in root/bin, and returns the variable that make must pass on.
// Covered lists the headers outside the workspace that the key covers.
func Install(root string, config Config, covered []string) (string, error) {
	bin := filepath.Join(root, "bin")
	// A copy, because Mage may replace its compiled magefile while we run.
	err := errors.Join(os.MkdirAll(bin, 0o755), files.Copy("/proc/self/exe", filepath.Join(bin, "shim"), 0o755),
		files.WriteJSON(filepath.Join(root, configFile), config),
		os.WriteFile(filepath.Join(root, headersFile), []byte(strings.Join(covered, "\n")), 0o644))
	for role := range roles {
		if role != NVPrune {
			err = errors.Join(err, os.Symlink("shim", filepath.Join(bin, role)))
		}
	}
	return rootVariable + "=" + root, err
}

type shim struct {
	Config
	root, cwd string
	up        string // the way from the working folder to the root
	hashes    memo.Table[string, files.Digest]
	effort    Effort // of nvcc's steps so far
}

func init() {
	root, name := os.Getenv(rootVariable), filepath.Base(os.Args[0])
	role := roles[name]
	if root == "" || role == nil {
		return
	}
	s, err := load(root)
	if err == nil {
		err = role(s, os.Args[1:])
	}
	if err == nil {
		os.Exit(0)
	}
	if code := run.ExitCode(err); code > 0 {
		os.Exit(code) // the program has said why
	}
	fmt.Fprintf(os.Stderr, "ncclbuild %s: error: %v\n", name, err)
	os.Exit(1)
}

func load(root string) (*shim, error) {
	config, err := files.ReadJSON[Config](filepath.Join(root, configFile))
	if err != nil {
		return nil, err
	}
	s := &shim{Config: config, root: root}
	if s.cwd, err = syscall.Getwd(); err != nil {
		return nil, err
	}
	s.up, err = filepath.Rel(s.cwd, root)
	return s, err
}

// relative rewrites the workspace's path in a word, so that no tool learns where the workspace is.
func (s *shim) relative(word string) string { return strings.ReplaceAll(word, s.root, s.up) }

// execute runs a program in make's process group, with make's streams. Env may be nil.
func execute(env run.Env, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(program), err)
	}
	return nil
}

// which stands in for a program that the makefiles call and small systems lack.
func (*shim) which(args []string) error {
	for _, name := range args {
		path, err := exec.LookPath(name)
		if err != nil {
			os.Exit(1)
		}
		fmt.Println(path)
	}
	return nil
}

// nvprune stands in for the toolkit's, and removes nothing.
func (*shim) nvprune(args []string) error {
	var input, output string
	for i := 0; i < len(args); i++ {
		name, value, hasValue := strings.Cut(args[i], "=")
		switch isOutput := name == "-o" || name == "--output-file"; {
		case isOutput && hasValue:
			output = value
		case isOutput && i+1 < len(args):
			i++
			output = args[i]
		case !strings.HasPrefix(args[i], "-") && files.Exists(args[i]):
			input = args[i]
		}
	}
	if input == "" || output == "" { // as when it is asked for its version
		return nil
	}
	data, err := os.ReadFile(input)
	if err != nil {
		return err
	}
	return os.WriteFile(output, data, 0o644)
}

// guard runs make, and kills its whole process group when standard input closes. The builder holds the other
// end, so no compiler outlives it, however it dies.
func (s *shim) guard(args []string) error {
	syscall.Umask(0o022)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = syscall.Kill(0, syscall.SIGKILL)
	}()
	cmd := exec.Command(s.Make, args...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, inheritedSlots()
	err := cmd.Run()
	// make writes to the builder, so it may die of the builder's end before the reader above has seen that.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGPIPE || hasHungUp(os.Stdin) {
		_ = syscall.Kill(0, syscall.SIGKILL)
	}
	return err
}

func hasHungUp(pipe *os.File) bool {
	state := []unix.PollFd{{Fd: int32(pipe.Fd())}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents&unix.POLLHUP != 0
}
