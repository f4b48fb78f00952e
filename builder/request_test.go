package builder

import (
	"io"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

func TestMain(m *testing.M) { kit.Main(m) }

// bare returns a builder on a machine that has no GPU and no toolkit, and on which no program can be found.
func bare(s *kit.Shell, variables ...string) *Builder {
	b := New(toolchain.Machine{Root: s.Path("root"), Env: variables, Home: cache.Dir(s.Home)}, io.Discard)
	s.T.Cleanup(b.Close)
	return b
}

func lockOf(s *kit.Shell, a artifact.Artifact, withHashes bool) string {
	lock := lockfile.File{Release: a.Tag, Spec: a.Spec}
	if withHashes {
		lock.Record(a.Manifest)
	}
	return s.Write("ncclbuild.lock", string(lock.Bytes()))
}

func TestTheRequestOutranksTheLockAndTheLockTheVariables(t *testing.T) {
	s := kit.NewShell(t)
	lock := lockOf(s, s.Artifact("2.29.7", 70, "only sendrecv", "make trace=1"), false)
	variables := []string{"TORCH_CUDA_ARCH_LIST=8.0", "CUDAARCHS=90", "CUDA_HOME=/cuda"}
	for _, c := range []struct {
		request Request
		want    string // the targets, the toolkit, the kernels and the make options
	}{
		{Request{}, "sm_80 /cuda  "},
		{Request{Arch: "v100", CUDA: "12.9", Only: " SendRecv | AllGather  RING * "}, "sm_70 12.9 sendrecv|allgather ring * "},
		{Request{For: &Destination{}}, " /cuda  "},
		{Request{Lock: lock}, "sm_70 12.6 sendrecv TRACE=1"},
		{Request{Lock: lock, Arch: "60", Make: "nvtx=0"}, "sm_60 12.6 sendrecv NVTX=0"},
	} {
		read := kit.Must(bare(s, variables...).read(t.Context(), c.request))(t)
		if got := strings.Join([]string{read.Targets.Codes.Names(), read.CUDA.Value, read.Only, strings.Join(spec.MakeWords(read.Make), ",")}, " "); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.request, got, c.want)
		}
	}
}

func TestWhatMayBeBuiltAndWhatMustBePublished(t *testing.T) {
	trust := []string{"key"}
	for _, c := range []struct {
		Request
		mayBuild, mustPublish bool
	}{
		{Request{}, true, false},
		{Request{Store: "s"}, true, true},
		{Request{Store: "s", NoBuild: true}, false, true},
		{Request{Store: "s", Trust: trust}, false, true},
		{Request{Store: "s", Trust: trust, Sign: "k"}, true, true},
		{Request{Store: "s", Trust: trust, Rebuild: true}, true, false},
		{Request{Store: "s", Trust: trust, Rebuild: true, SignedLater: true}, true, true},
		{Request{Store: "s", use: toInstall}, true, false},
		{Request{Store: "s", Trust: trust, use: toInstall}, false, false},
		{Request{Store: "s", Trust: trust, use: ToExport}, true, false},
		{Request{Store: "s", Sign: "k", use: ToExport}, true, true},
	} {
		if c.Request.mayBuild() != c.mayBuild || c.terms().Required != c.mustPublish {
			t.Errorf("%+v", c)
		}
	}
}

func TestALibraryFromElsewhereMustBeTheOneDescribed(t *testing.T) {
	s := kit.NewShell(t)
	a := s.Artifact("2.29.7", 70, "make trace=1")
	for _, c := range []struct {
		request Request
		refused string
	}{
		{Request{Tag: "2.29", Arch: "v100", CUDA: "12", Make: "TRACE=1", Fast: Off}, ""},
		{Request{Tag: "2.27.5"}, "-tag"},
		{Request{Arch: "a100"}, "-arch"},
		{Request{CUDA: "11.8"}, "-cuda"},
		{Request{Make: "NVTX=0"}, "-make"},
		{Request{Only: "SendRecv"}, "-only"},
		{Request{Symbols: true}, "-symbols"},
		{Request{PoolFallback: On}, "-poolfallback"},
	} {
		err := New(toolchain.Machine{}, io.Discard).checkPrebuilt(t.Context(), c.request, a)
		if (err == nil) != (c.refused == "") || err != nil && (StatusOf(err) != BadInput || !strings.Contains(err.Error(), c.refused)) {
			t.Errorf("%+v: %v", c.request, err)
		}
	}
}

func TestALockNeedsNoToolchainIfTheStoreHasItsArtifact(t *testing.T) {
	s := kit.NewShell(t)
	a, b := s.Artifact("2.29.7", 70), bare(s)
	request := Request{Lock: lockOf(s, a, false), Store: s.Path("store"), NoBuild: true}
	if _, err := b.Build(t.Context(), request); StatusOf(err) != Failed {
		t.Fatalf("with an empty store: %v", err)
	}
	shared := kit.Must(b.client.Open(t.Context(), repository.Options{Store: request.Store}))(t)
	kit.Check(t, shared.Publish(t.Context(), a, "", repository.Terms{Required: true}))
	if result := kit.Must(b.Build(t.Context(), request))(t); !result.Cached || result.SHA256 != a.SHA256() || !files.Within(result.Dir, s.Home) {
		t.Errorf("%+v", result)
	}
	if lock := kit.Must(lockfile.Read(request.Lock))(t); lock.Library != a.SHA256() {
		t.Errorf("the lock did not get the hashes: %+v", lock)
	}
}
