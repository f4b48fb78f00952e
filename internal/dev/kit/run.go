// Package kit holds what the tests share: a way to run the binary, and small real environments to run it on.
package kit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/dev/parts"
)

// Shared is a folder that lasts for all the tests of a package, and that every user can reach. Main sets it.
var Shared string

// Main runs a package's tests.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "ncclbuild-test-")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		panic(err)
	}
	Shared = dir
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

var binary = sync.OnceValues(func() (string, error) {
	if Shared == "" {
		return "", errors.New("the package's TestMain must call kit.Main")
	}
	if err := DependOnModule(); err != nil {
		return "", err
	}
	path := filepath.Join(Shared, "bin", "ncclbuild")
	return path, parts.Binary(context.Background(), path)
})

// Binary returns the ncclbuild of this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	return Must(binary())(t)
}

// CompileMage makes a program of this checkout's magefile.
func CompileMage(t testing.TB, path string) {
	t.Helper()
	compile := exec.Command("go", "tool", "mage", "-compile", path)
	compile.Dir = Must(moduleRoot())(t)
	Finish(t, compile).Want(0)
}

// Must turns an error into the end of a test: Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check ends a test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Missing skips a test for want of something, or fails it where everything should be there.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("NCCLBUILD_TEST_STRICT") != "" {
		t.Fatal("missing:", what)
	}
	t.Skip("missing:", what)
}

// SystemPath has the system's programs, and none of a developer's own.
const SystemPath = "/usr/bin:/bin:/usr/sbin"

// Program returns one of the system's programs, or gives up on the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	path := run.Env{"PATH=" + SystemPath}.Find(name)
	if path == "" {
		Missing(t, name)
	}
	return path
}

// Shell runs programs in an environment that owes nothing to the developer's.
type Shell struct {
	T    testing.TB
	Dir  string
	Env  run.Env
	Home string
}

// NoUsableGPU is the variable with which selftest skips the fake GPUs, where it would otherwise fail on them.
const NoUsableGPU = "CUDA_VISIBLE_DEVICES="

// NewShell returns a shell with an empty cache, on a machine with no GPU and nothing in the well-known folders.
func NewShell(t testing.TB) *Shell {
	dir := files.Real(t.TempDir())
	s := &Shell{T: t, Dir: dir, Home: dir + "/cache"}
	s.Env = run.Env{
		"PATH=" + dir + "/bin:" + filepath.Dir(Binary(t)) + ":" + SystemPath, "HOME=" + dir, "NCCLBUILD_HOME=" + s.Home, "NCCLBUILD_ROOT=" + dir + "/root",
		"NCCLBUILD_UPSTREAM=file:///nonexistent", parts.NoNVIDIA, "PYTHONDONTWRITEBYTECODE=1",
		NoUsableGPU,
	}
	return s.GPUs()
}

// With returns a shell with more variables.
func (s *Shell) With(entries ...string) *Shell {
	other := *s
	other.Env = s.Env.With(entries...)
	return &other
}

// Path returns a path below the shell's folder.
func (s *Shell) Path(rel string) string { return filepath.Join(s.Dir, rel) }

// Write makes a file, relative to the shell's folder, executable if it starts with #!, and returns its path.
func (s *Shell) Write(path, content string) string {
	s.T.Helper()
	if !filepath.IsAbs(path) {
		path = s.Path(path)
	}
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	Check(s.T, os.MkdirAll(filepath.Dir(path), 0o755))
	_ = os.Remove(path)
	Check(s.T, files.Create(path, mode, strings.NewReader(content)))
	return path
}

// Rows that nvidia-smi prints, with the capability last.
const (
	K80  = "Tesla K80, 00000000:04:00.0, 0x102D10DE, 470.239.06, 3.7"
	M60  = "Tesla M60, 00000000:05:00.0, 0x13F210DE, 550.54.14, 5.2"
	P100 = "Tesla P100-PCIE-16GB, 00000000:06:00.0, 0x15F810DE, 550.54.14, 6.0"
	V100 = "Tesla V100-SXM2-16GB, 00000000:07:00.0, 0x1DB110DE, 550.54.14, 7.0"
	H100 = "NVIDIA H100 PCIe, 00000000:08:00.0, 0x233110DE, 550.54.14, 9.0"
)

// GPUs puts a fake nvidia-smi on PATH, and an empty libcuda below the root.
// With a K80 it acts as driver 470's, and with no rows as one that finds no GPU.
func (s *Shell) GPUs(rows ...string) *Shell {
	script := "#!/bin/sh\necho 'No devices were found'; exit 6\n"
	if len(rows) > 0 {
		script = fmt.Sprintf("#!/bin/sh\nprintf '%%s\\n' '%s'\n", strings.Join(rows, "' '"))
	}
	if len(rows) > 0 && rows[0] == K80 {
		script = "#!/bin/sh\ncase \"$*\" in *compute_cap*) echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2;; esac\n" +
			strings.ReplaceAll(script, ", 3.7", "")
	}
	s.Write("bin/nvidia-smi", script)
	if len(rows) > 0 {
		s.Library("root/usr/lib/libcuda.so.1", "")
	}
	return s
}

// Command prepares a program, which is looked for on the shell's PATH.
func (s *Shell) Command(program string, args ...string) *exec.Cmd {
	if found := s.Env.Find(program); !strings.Contains(program, "/") && found != "" {
		program = found
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.Dir, s.Env
	return cmd
}

// Result is how a program ended.
type Result struct {
	t       testing.TB
	Command string
	Code    int
	run.Result
}

// Finish runs a prepared program.
func Finish(t testing.TB, cmd *exec.Cmd) Result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Result{t, cmd.String(), cmd.ProcessState.ExitCode(), run.Result{Stdout: stdout.String(), Stderr: stderr.String()}}
}

// Exec runs a program.
func (s *Shell) Exec(program string, args ...string) Result {
	return Finish(s.T, s.Command(program, args...))
}

// Run runs ncclbuild.
func (s *Shell) Run(args ...string) Result { return s.Exec("ncclbuild", args...) }

// Want ends the test unless the exit status is that, and the output holds each text.
func (r Result) Want(code int, texts ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("%s: exit status %d, want %d\n%s", r.Command, r.Code, code, r.All())
	}
	for _, text := range texts {
		if !strings.Contains(r.All(), text) {
			r.t.Fatalf("%s: the output lacks %q\n%s", r.Command, text, r.All())
		}
	}
	return r
}

// Without ends the test if the output holds a text. It is for a test's own data and the words of other programs. With
// ncclbuild's wording it would pass for ever once that changed, unless the test also wants the same constant elsewhere.
func (r Result) Without(text string) Result {
	r.t.Helper()
	if strings.Contains(r.All(), text) {
		r.t.Fatalf("%s: the output holds %q\n%s", r.Command, text, r.All())
	}
	return r
}

// JSON decodes a result's standard output.
func JSON[T any](r Result) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		r.t.Fatalf("%s: %v\n%s", r.Command, err, r.All())
	}
	return value
}
