package export

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/system/elfx"
)

// The samples must open in every later release, and so are never changed. A tarball of version 1 held a plain artifact.
func TestEveryTarballVersionOpens(t *testing.T) {
	first, err := repository.OpenTarball("../artifact/testdata/format-1")
	if err != nil || first.Origin.URL != "" {
		t.Errorf("version 1: %+v, %v", first, err)
	}
	second, err := repository.OpenTarball("testdata/tarball-2")
	if err != nil || second.Key != first.Key || second.Origin.URL != "https://example.org/nccl.git" || second.Origin.Commit != strings.Repeat("ab", 20) {
		t.Errorf("version 2: %+v, %v", second, err)
	}
}

func TestAChangedTarballIsRefused(t *testing.T) {
	for _, c := range []struct{ path, content, want string }{
		{"lib/cmake/NCCL/NCCLConfig.cmake", "changed", "NCCLConfig.cmake does not match export.json"},
		{"share/doc/nccl/sbom.cdx.json", "{}", "sbom.cdx.json does not match export.json"},
		{"lib/libnccl.so.2.29.7", "changed", "does not match the manifest"},
		{"lib/stray", "added", "lib/stray does not match the manifest"},
		{repository.IndexFile, `{"format": 3}`, "has format 3"},
		{repository.IndexFile, `{"format": 2, "extras": [{"path": "../x"}]}`, "outside its folder"},
	} {
		dir := t.TempDir()
		if err := errors.Join(os.CopyFS(dir, os.DirFS("testdata/tarball-2")), os.WriteFile(filepath.Join(dir, c.path), []byte(c.content), 0o644)); err != nil {
			t.Fatal(err)
		}
		if _, err := repository.OpenTarball(dir); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", c.path, err, c.want)
		}
	}
}

func TestDebianDependencies(t *testing.T) {
	for given, want := range map[string]string{
		"libc.so.6:GLIBC_2.14 libpthread.so.0:GLIBC_2.18 ld-linux-x86-64.so.2": "libc6 (>= 2.18)",
		"libc.so.6:GLIBC_2.34 libc.so.6:GLIBC_ABI_DT_RELR":                     "libc6 (>= 2.36)",
		"libstdc++.so.6:GLIBCXX_3.4.21 libstdc++.so.6:CXXABI_1.3.13":           "libstdc++6 (>= 11)",
		"libstdc++.so.6:GLIBCXX_3.4.99":                                        "libstdc++6 (>= 16)",
		"libgcc_s.so.1:GCC_4.2.0":                                              "libgcc-s1 (>= 4.2) | libgcc1 (>= 1:4.2)",
		"libibverbs.so.1:IBVERBS_1.1 libmlx5.so.1 libasan.so.8 libpcre2.so.0":  "ibverbs-providers, libasan8, libibverbs1, libpcre2-0",
	} {
		n := needs{}
		for word := range strings.FieldsSeq(given) {
			library, version, _ := strings.Cut(word, ":")
			n[library] = append(n[library], elfx.Need{Library: library, Version: version})
		}
		if got := strings.Join(n.debianPackages(), ", "); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestVersions(t *testing.T) {
	build := func(tag string, revision uint, inputs ...string) Build {
		built := kit.Must(spec.Read(append(inputs, "cuda 12.6.85")))(t)
		m := artifact.Manifest{Tag: tag, Version: dotted.Find(tag), Pinned: tag[0] == 'v', Key: "0123456789abcdef", Spec: built}
		return Build{artifact.Artifact{Manifest: m}, revision}
	}
	for _, c := range []struct {
		Build
		system, wheel string
	}{
		{build("v2.29.7-1", 0), "1+ncclbuild.0.0.cuda12.6.k0123456789ab", "2.29.7+ncclbuild.k0123456789ab"},
		{build("v2.5.6-2", 0, "patch "+string(files.HashWords("a")), "patch "+string(files.HashWords("b"))), "2+ncclbuild.0.2.cuda12.6.k0123456789ab", "2.5.6+ncclbuild.0.2.k0123456789ab"},
		{build("2.31.0", 7, "make trace=1"), "1+ncclbuild.7.2.cuda12.6.k0123456789ab", "2.31.0+ncclbuild.7.2.k0123456789ab"},
		{build("v2.29.7-1", 0, "only sendrecv"), "1+cuda12.6~partial.0.0.k0123456789ab", "2.29.7+incomplete.k0123456789ab"},
	} {
		key, partial := artifact.ReadWheelVersion(c.wheelVersion())
		if c.release() != c.system || c.wheelVersion() != c.wheel || key != "0123456789ab" || partial != c.Partial() {
			t.Errorf("%s %s: got %s and %s, which reads as %s, partial %t", c.Tag, c.Spec.Lines(), c.release(), c.wheelVersion(), key, partial)
		}
	}
}
