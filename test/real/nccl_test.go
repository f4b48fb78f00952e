package real

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact/compare"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/dev/plain"
	"ncclbuild/internal/system/elfx"
)

// fewKernels has a batch of several files with jump tables, a batch of empty files, and a file with a kernel.
const fewKernels = "-only=ReduceScatter Prod (f32|u32|f8e4m3|f8e5m2) PAT *|Reduce Sum f32 RING LL"

// oldGPUs returns the options of the few-kernel build that CI's tests share.
func oldGPUs(t *testing.T) []string {
	real := cuda(t, "12.6")
	return []string{"-arch=5.2;6.0", fewKernels, "-tag=2.29.7", "-cuda=" + real.toolkit, "-source=" + real.source}
}

func TestMaxwellAndPascalOnCUDA12(t *testing.T) {
	s := sharing(shell(t))
	result := build(s, oldGPUs(t)...)
	if !result.Pinned || !result.Reproducible || result.Gencode.Names() != "sm_52, sm_60, compute_60" {
		t.Fatalf("result: %+v", result)
	}
	// The shim refuses any header of Debian's CUDA 11.8. These show that its runtime is not there either.
	banner, library := kit.Must(elfx.ReadBanner(result.Library))(t), kit.Must(os.ReadFile(result.Library))(t)
	if banner.CUDA.String() != "12.6" || bytes.Contains(library, []byte("\xc7\x07\x48\x2b\x00\x00")) || !bytes.Contains(library, []byte("\xc7\x07\x1c\x2f\x00\x00")) {
		t.Errorf("the library is not of CUDA 12.6 alone: %+v", banner)
	}
	if bytes.Contains(library, []byte(s.Home)) || bytes.Contains(library, []byte(cuda(t, "12.6").toolkit)) {
		t.Error("the library holds a path of the build")
	}
	for _, need := range kit.Must(elfx.ReadVersions(result.Library))(t).Needed {
		if strings.HasPrefix(need.Version, "GLIBCXX") || strings.HasPrefix(need.Version, "GLIBC_2.3") && len(need.Version) == len("GLIBC_2.30") {
			t.Errorf("the library needs %s", need.Version)
		}
	}
	s.Run(append([]string{"selftest"}, oldGPUs(t)...)...).Want(0, "2.29.7", "skipped: there is no GPU")
}

func TestTwoTargetsAreReproducible(t *testing.T) {
	t.Parallel()
	s := sharing(shell(t))
	real := cuda(t, "12.6")
	buildElsewhere(t, build(s, oldGPUs(t)...), real.source, real.toolkit, oldGPUs(t)[:3]...)
}

// sameAsPlainMake builds the plan with make alone, and compares the machine code and the exports.
func sameAsPlainMake(t *testing.T, s *kit.Shell, real realParts, options ...string) {
	t.Helper()
	ours, peer := build(s, options...), plain.Build{Plan: plan(s, options...), Source: s.Path("plain")}
	kit.Check(t, os.CopyFS(peer.Source, os.DirFS(real.source)))
	kit.Finish(t, peer.Command(t.Context())).Want(0)
	report := kit.Must(compare.Code(t.Context(), real.toolkit+"/bin/cuobjdump", peer.Library(), ours.Library))(t)
	t.Logf("compared %d GPU functions and %d exports", report.Functions, report.Exports)
	if !peer.Plan.Fast || report.Functions < 50 || len(report.Differences) > 0 {
		t.Errorf("speed-ups %v:\n%s", peer.Plan.Fast, strings.Join(report.Differences, "\n"))
	}
}

func TestMachineCodeEqualsPlainMakes(t *testing.T) {
	t.Parallel()
	sameAsPlainMake(t, sharing(shell(t)), cuda(t, "12.6"), oldGPUs(t)...)
}

func TestCompareSeesAChangedFunction(t *testing.T) {
	s := k80Shell(t)
	var results []builder.Result
	for _, operator := range []string{"*=", "-="} {
		source := mini(s, "old")
		path := source + "/src/collectives/device/reduce.cu"
		s.Write(path, strings.Replace(string(kit.Must(os.ReadFile(path))(t)), "*=", operator, 1))
		results = append(results, build(s, "-source="+source))
	}
	report := kit.Must(compare.Code(t.Context(), "/usr/bin/cuobjdump", results[0].Library, results[1].Library))(t)
	if !slices.Equal(report.Differences, []string{"the machine code differs: sm_37 _Z7productPf"}) {
		t.Errorf("differences: %q", report.Differences)
	}
}

func blackwell(t *testing.T) []string {
	real := cuda(t, "13.0")
	return []string{"-arch=120", fewKernels, "-tag=2.29.7", "-cuda=" + real.toolkit, "-source=" + real.source}
}

func TestSlowMiniatureOnCUDA13IsReproducible(t *testing.T) {
	s := slowShell(t)
	toolkit, source := cuda(t, "13.0").toolkit, mini(s, "new")
	buildElsewhere(t, build(s, "-arch=90;120", "-symbols", "-cuda="+toolkit, "-source="+source), source, toolkit, "-arch=90;120", "-symbols")
}

func TestSlowBlackwellOnCUDA13IsReproducible(t *testing.T) {
	s := slowShell(t)
	real := cuda(t, "13.0")
	buildElsewhere(t, build(s, blackwell(t)...), real.source, real.toolkit, blackwell(t)[:3]...)
}

func TestSlowMachineCodeOnCUDA13(t *testing.T) {
	sameAsPlainMake(t, slowShell(t), cuda(t, "13.0"), blackwell(t)...)
}
