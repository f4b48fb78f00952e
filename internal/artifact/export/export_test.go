package export

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/system/elfx"
)

// The samples must open in every later release, and so are never changed. A tarball of version 1 held a plain artifact.
func TestEveryTarballVersionOpens(t *testing.T) {
	first, err := Open("../testdata/format-1")
	if err != nil || first.Origin.URL != "" {
		t.Errorf("version 1: %+v, %v", first, err)
	}
	second, err := Open("testdata/tarball-2")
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
		{indexFile, `{"format": 3}`, "has format 3"},
		{indexFile, `{"format": 2, "extras": [{"path": "../x"}]}`, "outside its folder"},
	} {
		dir := t.TempDir()
		if err := errors.Join(os.CopyFS(dir, os.DirFS("testdata/tarball-2")), os.WriteFile(filepath.Join(dir, c.path), []byte(c.content), 0o644)); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), c.want) {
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

func TestPackagesHaveTheRevisionOfTheTag(t *testing.T) {
	for tag, want := range map[string]string{"v2.29.7-1": "1+cuda12.6", "v2.5.6-2": "2+cuda12.6", "2.31.0": "1+cuda12.6"} {
		c := contents{Artifact: artifact.Artifact{Manifest: artifact.Manifest{Tag: tag, Inputs: artifact.Inputs{"cuda 12.6.85"}}}}
		if got := c.release(); got != want {
			t.Errorf("%s: got %s, want %s", tag, got, want)
		}
	}
}
