package compare

import (
	"context"
	"debug/elf"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

const staticName = "libnccl_static.a"

//go:embed standin/recorder.cc
var recorderSource []byte

// tagObject matches libcu++'s empty objects, such as cuda::std::ranges::swap. Each file has its own, no host code names
// them, and the speed-ups do not register them.
var tagObject = regexp.MustCompile(`_INTERNAL_\w+4cuda\w+$`)

// addRegistrations describes the kernels and variables that a library's host code makes known to the CUDA runtime: how
// often each is registered, and under which symbol of the host's. A kernel that is not registered cannot be launched.
func (f facts) addRegistrations(ctx context.Context, cxx, static, dir string) error {
	if !files.Exists(static) {
		return fmt.Errorf("there is no %s", static)
	}
	program := filepath.Join(dir, "recorder")
	if err := os.WriteFile(program+".cc", recorderSource, 0o644); err != nil {
		return err
	}
	// The rest of the runtime is left undefined, since nothing calls it.
	link := run.Command(cxx, program+".cc", "-o", program, "-no-pie", "-static-libstdc++", "-Wl,--whole-archive", static,
		"-Wl,--no-whole-archive,--unresolved-symbols=ignore-all,--strip-debug,-z,lazy", "-pthread", "-lrt", "-ldl")
	link.Env = []string{"PATH=/usr/bin:/bin:" + filepath.Dir(cxx), "LC_ALL=C"}
	if _, err := link.Output(ctx); err != nil {
		return fmt.Errorf("%s cannot be linked to the stand-in for the runtime: %w", static, err)
	}
	out, err := run.Cmd{Path: program, Env: []string{}, Timeout: time.Minute}.Output(ctx)
	if err != nil {
		return fmt.Errorf("%s does not start with the stand-in for the runtime: %w", static, err)
	}
	hostNames, err := namesByAddress(program)
	if err != nil {
		return err
	}
	registered := map[string][]string{}
	for line := range strings.Lines(out.Stdout) {
		var kind, name string
		var address, size uint64
		if _, err := fmt.Sscan(line, &kind, &address, &name, &size); err != nil {
			return fmt.Errorf("the stand-in for the runtime printed %q", line)
		}
		if size != 1 || !tagObject.MatchString(name) {
			name = kind + " " + plainName(name)
			registered[name] = append(registered[name], fmt.Sprint(hostNames[address], size))
		}
	}
	for name, uses := range registered {
		f.add(Registrations, name, slices.Sorted(slices.Values(uses))...)
	}
	return nil
}

func namesByAddress(program string) (map[uint64]string, error) {
	f, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	symbols, err := f.Symbols()
	names := map[uint64]string{}
	for _, symbol := range symbols {
		if symbol.Size > 0 {
			names[symbol.Value] = max(names[symbol.Value], plainName(symbol.Name))
		}
	}
	return names, err
}
