package shim

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
)

// cxx stands in for the host compiler.
func (s *shim) cxx(given []string) error {
	a := args(given)
	switch {
	case a.asksDependencies():
		return answerDependencies(a)
	case a.has("-c") && a.source() != "" && a.value("-o") != "":
		return s.compileHost(append(s.normal(a), s.HostFlags...))
	case !a.has("-c", "-E", "-S") && a.value("-o") != "":
		return s.link(s.normal(a))
	}
	return execute(nil, s.Tools.CXX, a...)
}

func (s *shim) compileHost(a args) error {
	if s.Fast && !mentionsNVTX(a.source()) {
		// NVTX's headers define sixty weak functions, which cost a second in every file, and of which the linker keeps one copy.
		// Some files count on the system headers that come with them.
		a = append(a, "-DNVTX_NO_IMPL", "-include", "dlfcn.h", "-include", "fcntl.h", "-include", "unistd.h", "-include", "limits.h", "-include", "errno.h")
	}
	header := s.headerToPrecompile(a)
	return s.object(CXX+header, a, func(dir string) ([]string, error) {
		depFiles := []string{dir + "/host.d"}
		if header != "" {
			include, depFile, err := s.precompile(header, a)
			if err != nil {
				return nil, err
			}
			a, depFiles = append(args{"-include", include}, a...), append(depFiles, depFile)
		}
		return depFiles, s.runHost(append(a, "-MD", "-MF", depFiles[0]))
	})
}

func mentionsNVTX(source string) bool {
	data, _ := os.ReadFile(source)
	return bytes.Contains(bytes.ToLower(data), []byte("nvtx"))
}

func (s *shim) runHost(a args) error {
	return execute(nil, s.Tools.CXX, slices.Concat(a, s.PathMaps)...)
}

// link names the runtime by its path, so that no other CUDA's can be found instead, and has the compiler call our ld.
func (s *shim) link(a args) error {
	a = s.orderObjects(a)
	for i, word := range a {
		if word == "-lcudart_static" || word == "-lcudart" {
			a[i] = s.relative(s.Tools.Runtime)
		}
	}
	if s.StaticStdlib {
		a = append(a, "-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a")
	}
	return s.runHost(append(a, "-B"+filepath.Join(s.root, "bin")+"/"))
}

// orderObjects sorts each run of objects from one folder, since before GNU make 4.3 $(wildcard) gives the
// file system's order. With a shared runtime it also drops enhcompat.o, as the makefiles do from 2.15.1:
// its stubs would hide the real runtime.
func (s *shim) orderObjects(a args) args {
	a = slices.DeleteFunc(slices.Clone(a), func(word string) bool { return s.SharedRuntime && filepath.Base(word) == "enhcompat.o" })
	for start := 0; start < len(a); start++ {
		end := start
		for end < len(a) && strings.HasSuffix(a[end], ".o") && filepath.Dir(a[end]) == filepath.Dir(a[start]) {
			end++
		}
		if end > start && (start == 0 || a[start-1] != "-o") {
			slices.Sort(a[start:end])
			start = end - 1
		}
	}
	return a
}

// ar asks for an archive with no times or owners in it, which not every distribution's ar gives by default.
func (s *shim) ar(given []string) error {
	a := s.orderObjects(given)
	if len(a) > 0 && !strings.HasPrefix(a[0], "--") && strings.ContainsAny(a[0], "rqM") {
		a[0] = strings.NewReplacer("u", "", "U", "").Replace(a[0]) + "D"
	}
	return execute(nil, s.Archiver, a...)
}

// RunPath is where a library that is linked to the shared runtime looks for it. The places of conda's, pip's and torch's
// own come before our copy, so that it never hides a newer one.
var RunPath = []string{
	"$ORIGIN", "$ORIGIN/../../cuda_runtime/lib", "$ORIGIN/../../cu13/lib", "$ORIGIN/../../../torch/lib", "$ORIGIN/" + filepath.Base(artifact.RuntimeDir),
}

// ld drops the search paths that a compiler adds by itself, as conda's does with its own prefix.
// A program of the source's may still find the library beside it by $ORIGIN.
func (s *shim) ld(given []string) error {
	var a args
	for i := 0; i < len(given); i++ {
		switch word := given[i]; {
		case (word == "-rpath" || word == "--rpath") && i+1 < len(given) && !strings.HasPrefix(given[i+1], "$ORIGIN"):
			i++
		case !strings.HasPrefix(word, "-rpath=") && !strings.HasPrefix(word, "--rpath="):
			a = append(a, word)
		}
	}
	if s.SharedRuntime {
		path := strings.Join(RunPath, ":")
		if !a.has("-shared") {
			path = strings.ReplaceAll(path, "$ORIGIN", "$ORIGIN/../lib")
		}
		a = append(a, "--enable-new-dtags", "-rpath", path)
	}
	return execute(nil, s.Linker, a...)
}
