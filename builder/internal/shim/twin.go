package shim

import (
	"errors"
	"os"
	"regexp"

	"ncclbuild/internal/base/files"
)

// HostTwin is the suffix of a file, beside a source, that has the same functions with empty bodies and fewer includes.
// The host's passes, two thirds of the fixed cost of a file, read that instead.
const HostTwin = ".host.cu"

var errNeedsHost = errors.New("the device code has something to register with the host")

func (s *shim) compileDevice(a args, dir string) ([]string, error) {
	if twin := a.source() + HostTwin; files.Exists(twin) {
		// If the headers bring a variable after all, the second try finds the device's steps in the cache.
		if depFiles, err := s.runSteps(a, dir, twin); !errors.Is(err, errNeedsHost) {
			return depFiles, err
		}
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
			return nil, err
		}
	}
	return s.runSteps(a, dir, "")
}

var (
	// tagObject matches the registration of one of libcu++'s empty, file-local objects, such as cuda::std::ranges::swap.
	// Registering only lets host code of the same file name a variable, and there is no such code.
	tagObject    = regexp.MustCompile(`__cudaRegisterVariable\(\w+, __shadow_var\(\w*_INTERNAL_\w+,::cuda::[\w:]+\), 0, 1UL, 0, 0\);`)
	registration = regexp.MustCompile(`__cudaRegister\w*(Variable|Texture|Surface)\(`)
)

// trimStubs fits the host stubs that cicc wrote to a host twin, or returns errNeedsHost.
func trimStubs(dir string) error {
	for _, path := range files.Glob(dir, "*.stub.c") {
		stub, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if stub = tagObject.ReplaceAll(stub, nil); registration.Match(stub) {
			return errNeedsHost
		}
		if err := os.WriteFile(path, stub, 0o644); err != nil {
			return err
		}
	}
	return nil
}
