package real

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/elfx"
)

// fewKernels has a batch of several files with jump tables, a batch of empty files, and a file with a kernel.
const fewKernels = "-only=ReduceScatter Prod (f32|u32|f8e4m3|f8e5m2) PAT *|Reduce Sum f32 RING LL"

// oldGPUs returns the options of the few-kernel build that the tests of old GPUs share.
func oldGPUs(t *testing.T) []string {
	real := cuda(t, "12.6")
	return []string{"-arch=5.2;6.0+PTX", fewKernels, "-tag=2.29.7", "-cuda=" + real.toolkit, "-source=" + real.source}
}

func TestSlowMaxwellAndPascalOnCUDA12(t *testing.T) {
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

// sameAsPlainMake demands that `verify -plain` found something to compare in each of its checks, and no difference.
func sameAsPlainMake(t *testing.T, verified kit.Result) {
	t.Helper()
	for _, check := range kit.JSON[builder.Verification](verified.Want(0)).Plain.Checks {
		t.Logf("%s: %s", check.Check, check.Summary())
		if check.Compared == 0 {
			t.Errorf("%s: nothing was compared", check.Check)
		}
	}
}

// verifyElsewhere builds with the speed-ups. It then has `verify -plain` build again, with everything varied that must
// not matter, and compare all the files with the first build's by way of a lock.
func verifyElsewhere(t *testing.T, s *kit.Shell, real realParts, options []string) {
	t.Helper()
	if p := plan(s, options...); !p.Fast {
		t.Fatal("the speed-ups are off:", p.WhyNotFast)
	}
	lock := filepath.Join(kit.Shared, t.Name()+".lock")
	build(s, options...)
	s.Run(append([]string{"lock", "-lock=" + lock}, options...)...).Want(0)
	verified := runElsewhere(t, real.source, real.toolkit, "verify", "-plain", "-json", "-lock="+lock)
	sameAsPlainMake(t, verified)
	if against := kit.JSON[builder.Verification](verified).Against; !slices.Equal(against, []string{lock}) {
		t.Errorf("the rebuild was compared with %q", against)
	}
}

// One target and one build of ours keep this within CI's time. The slow tests below also vary the machine.
func TestCIAFewKernelsEqualPlainMakes(t *testing.T) {
	s, real := sharing(shell(t)), cuda(t, "12.6")
	sameAsPlainMake(t, s.Run("verify", "-plain", "-json", "-fast=on", "-arch=7.0+PTX", fewKernels, "-tag=2.29.7", "-cuda="+real.toolkit, "-source="+real.source))
}

func TestSlowTwoTargetsAreReproducibleAndEqualPlainMakes(t *testing.T) {
	t.Parallel()
	verifyElsewhere(t, sharing(shell(t)), cuda(t, "12.6"), oldGPUs(t))
}

func TestSlowAnNVLSFunctionForHopperEqualsPlainMakes(t *testing.T) {
	t.Parallel()
	s, real := sharing(shell(t)), cuda(t, "12.6")
	// These two files are neighbours, and the first would get other machine code if they shared a batch.
	const only = "-only=ReduceScatter MinMax i64 NVLS SIMPLE|ReduceScatter MinMax u8 * *"
	sameAsPlainMake(t, s.Run("verify", "-plain", "-json", "-fast=on", "-arch=90", only, "-tag=2.29.7", "-cuda="+real.toolkit, "-source="+real.source))
}

func blackwell(t *testing.T) []string {
	real := cuda(t, "13.0")
	return []string{"-arch=120", fewKernels, "-tag=2.29.7", "-cuda=" + real.toolkit, "-source=" + real.source}
}

func TestSlowMiniatureOnCUDA13IsReproducible(t *testing.T) {
	s := sharing(shell(t))
	toolkit, source := cuda(t, "13.0").toolkit, mini(s, "new")
	options := []string{"-arch=90;120", "-symbols", "-force"} // the miniature calls itself a release from before Blackwell
	buildElsewhere(t, build(s, append(options, "-cuda="+toolkit, "-source="+source)...), source, toolkit, options...)
}

func TestSlowBlackwellOnCUDA13IsReproducibleAndEqualsPlainMakes(t *testing.T) {
	verifyElsewhere(t, sharing(shell(t)), cuda(t, "13.0"), blackwell(t))
}
