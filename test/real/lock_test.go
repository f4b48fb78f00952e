package real

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/parts"
)

func TestEachInputChangesTheKey(t *testing.T) {
	s := k80Shell(t)
	prefix, source := condaLike(s), mini(s, "new")
	base := []string{"-cuda=" + prefix, "-source=" + source, "-cxx=" + wrapCompiler(s, "")}
	seen := map[files.Digest]string{}
	differs := func(what string, args ...string) {
		t.Helper()
		key := *plan(s, append(slices.Clone(base), args...)...).Key
		if seen[key] != "" {
			t.Errorf("%s gives the same key as %s", what, seen[key])
		}
		seen[key] = what
	}
	differs("nothing")
	patch := s.Write("p", "--- /dev/null\n+++ b/src/extra.cc\n@@ -0,0 +1 @@\n+int extra = 1;\n")
	for _, option := range []string{"-arch=35", "-only=sendrecv", "-symbols", "-fast=on", "-patch=" + patch} {
		differs(option, option)
	}
	for _, change := range []struct{ what, path, content string }{
		{"the source", source + "/README", "more"},
		{"a CUDA header", prefix + "/include/cuda_new.h", "more"},
		{"ptxas", prefix + "/bin/ptxas", "#!/bin/sh\nexec /usr/bin/ptxas \"$@\"\n"},
		{"cudart", prefix + "/lib/libcudart.so.11.0", string(kit.Must(os.ReadFile(prefix+"/lib/libcudart.so.11.0"))(t)) + "more"},
		{"the compiler", "wrapped/g++", "#!/bin/sh\nexec /usr/bin/g++-11 -B" + s.Dir + "/own/ -isystem " + s.Dir + "/headers \"$@\"\n"},
		{"binutils", "own/as", "#!/bin/sh\nexec /usr/bin/as \"$@\"\n"},
		{"a system header", "headers/more.h", "more"},
	} {
		s.Write(change.path, change.content)
		differs(change.what)
	}
}

func TestLock(t *testing.T) {
	s := k80Shell(t)
	source := mini(s, "old")
	s.Run("lock", "-source="+source).Want(0, "wrote ncclbuild.lock")
	first := build(s, "-lock=ncclbuild.lock", "-source="+source)
	if lock := kit.Must(os.ReadFile(s.Path("ncclbuild.lock")))(t); !bytes.Contains(lock, []byte(first.SHA256)) {
		t.Fatalf("the lock lacks the library's hash:\n%s", lock)
	}
	lock := "-lock=" + s.Path("ncclbuild.lock")
	other := shell(t).GPUs(kit.H100).With("TORCH_CUDA_ARCH_LIST=9.0")
	other.Run("build", lock, "-source="+source, "-cuda="+condaLike(other)).Want(3, "- static-cudart on", "+ static-cudart off").Without("+ gencode")
	sameFiles(t, first, build(other, lock, "-source="+source))
}

func TestALockCarriesItsPatches(t *testing.T) {
	s := k80Shell(t)
	source := "-source=" + mini(s, "new")
	patch := s.Write("my fix.patch", string(kit.Must(os.ReadFile(method1+"extra.patch"))(t)))
	first := build(s, source, "-patch="+patch)
	s.Run("lock", source, "-patch="+patch).Want(0)
	kit.Check(t, os.Remove(patch))
	second := build(s.With("NCCLBUILD_HOME="+s.Path("other")), source, "-lock=ncclbuild.lock")
	if sameFiles(t, first, second); second.Cached || !slices.Equal(second.Origin.PatchNames, []string{"my fix.patch"}) {
		t.Errorf("%+v", second)
	}
}

func TestCILockRecreatesAProvidedToolchain(t *testing.T) {
	t.Parallel()
	s := shell(t)
	cuda(t, "12.6")
	source := "-source=" + mini(s, "new")
	s.With("NCCLBUILD_HOME="+string(parts.Home())).Run("lock", source, "-cuda=12.6", "-arch=70").Want(0)
	first := build(sharing(s.With()), "-lock=ncclbuild.lock", source, "-cuda="+cuda(t, "12.6").toolkit)
	s.Run("build", "-lock=ncclbuild.lock", source, "-offline").Want(3, "cannot be downloaded with -offline")
	online := *s
	online.Env = append(os.Environ(), "NCCLBUILD_HOME="+s.Home)
	result := online.Exec(kit.Binary(t), "build", "-json", "-lock=ncclbuild.lock", source).Want(0, "installing the locked toolchain", "about 1 GB", "License")
	sameFiles(t, first, kit.JSON[builder.Result](result))
}
