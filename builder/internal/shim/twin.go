package shim

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
)

// HostTwin is the suffix of a small file that nvcc's host passes read in place of a kernel file, since they are two thirds
// of its fixed cost. It has the same functions with empty bodies, or with Config.TypeTwins only their parameters' types.
const HostTwin = ".host.cu"

var errNeedsHost = errors.New("the device code has something to register with the host")

func (s *shim) compileDevice(a args, dir string) ([]string, error) {
	twin := a.source() + HostTwin
	if s.TypeTwins {
		twin = a.value("-o") + HostTwin // old releases compile one source many times
	}
	if files.Exists(twin) {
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

// withTwin makes a preprocessing step for the host read the twin, if there is one, in place of the source.
func (s *shim) withTwin(a args, source, twin string) args {
	i := slices.Index(a, source)
	if twin == "" || i < 0 || slices.ContainsFunc(a, definesDevice) {
		return a
	}
	a = slices.Clone(a)
	if a[i] = twin; s.TypeTwins {
		return a.withoutRuntimeHeader()
	}
	return a
}

func definesDevice(word string) bool { return strings.HasPrefix(word, "-D__CUDA_ARCH__=") }

var (
	// tagObject matches the registration of one of libcu++'s empty, file-local objects, such as cuda::std::ranges::swap.
	// Registering only lets host code of the same file name a variable, and there is no such code.
	tagObject    = regexp.MustCompile(`__cudaRegisterVariable\(\w+, __shadow_var\(\w*_INTERNAL_\w+,::cuda::[\w:]+\), 0, 1UL, 0, 0\);`)
	registration = regexp.MustCompile(`__cudaRegister\w*(Variable|Texture|Surface)\(`)
)

// fitStubs fits the host stubs that cicc wrote to a host twin, or returns errNeedsHost.
func (s *shim) fitStubs(dir, twin string) error {
	for _, path := range files.Glob(dir, "*.stub.c") {
		stub, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if stub = tagObject.ReplaceAll(stub, nil); registration.Match(stub) {
			return errNeedsHost
		}
		if s.TypeTwins {
			if stub, err = declareKernels(stub, twin); err != nil {
				return err
			}
		}
		if err := os.WriteFile(path, stub, 0o644); err != nil {
			return err
		}
	}
	return nil
}

var (
	// kernelDefinition matches the heading of a kernel's host function in a stub, and captures its parameters.
	kernelDefinition = regexp.MustCompile(`(?m)^void \w+\((.*__cuda_\d+)\)$`)
	typeName         = regexp.MustCompile(`\bnccl\w+`)
)

// declareKernels adds to a stub the declarations that it expects of the source, which a twin of types does not have.
func declareKernels(stub []byte, twin string) ([]byte, error) {
	types, err := os.ReadFile(twin)
	if err != nil {
		return nil, err
	}
	kernels, known := kernelDefinition.FindAllSubmatch(stub, -1), typeName.FindAllString(string(types), -1)
	if len(kernels) != bytes.Count(stub, []byte("__cudaRegisterEntry(")) {
		return nil, errNeedsHost
	}
	// This keeps out the host's versions of CUDA's mathematical functions, which no stub calls and which need <math.h>.
	declarations := []byte("#define __COMMON_FUNCTIONS_H__\n")
	for _, kernel := range kernels {
		for _, name := range typeName.FindAllString(string(kernel[1]), -1) {
			if !slices.Contains(known, name) {
				return nil, errNeedsHost
			}
		}
		declarations = fmt.Appendf(declarations, "%s;\n", kernel[0])
	}
	return append(declarations, stub...), nil
}
