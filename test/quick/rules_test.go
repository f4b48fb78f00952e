package quick

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/library"
)

const rtx5090 = "NVIDIA GeForce RTX 5090, 00000000:01:00.0, 0x2B8510DE, 580.65.06, 12.0"

// withTorch returns an environment whose torch pins a release, which is installed with code for one capability.
func withTorch(s *kit.Shell, release string, sm int) kit.Venv {
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	v := s.Venv("venv", false)
	s.NCCL(v.NCCL(), release, kit.GPUCode(sm))
	s.Record(v.Site, "nvidia", "nvidia-nccl-cu12", release)
	s.Extension(v.Site, "torch", "ncclAllReduce")
	s.Record(v.Site, "torch", "torch", "2.5.1", "nvidia-nccl-cu12=="+release)
	return v
}

func TestEveryCommandAppliesTheSameRules(t *testing.T) {
	for _, c := range []struct {
		gpu, release string
		sm           int
		fault        string
		field        string // of the plan, which has the value that avoids the fault
		value        any
	}{
		{kit.M60, "2.27.5", 52, "CUDA memory pool", "pool_fallback", true},
		{rtx5090, "2.25.1", 120, "more shared memory", "tag", "v2.26.2-1"},
	} {
		s := kit.NewShell(t).GPUs(c.gpu)
		v := withTorch(s, c.release, c.sm)
		diagnose(s, v, "broken-on-gpu", c.fault)
		s.Run("install", v.Option(), from(s, s.Artifact(c.release, c.sm))).Want(3, "does not work on", c.fault)
		s.Run("plan", "-json", v.Option()).Want(0, c.fault).Field(c.field, c.value).Field("existing.serves", false)
	}

	s := kit.NewShell(t).GPUs(rtx5090)
	v := withTorch(s, "2.29.7", 120)
	s.Run("releases", v.Option()).Want(0, "no: it asks for more shared memory", "no: it is older than the headers", "knows only its commit")
	s.Run("install", v.Option(), "-tag=2.25.1").Want(3, "more shared memory")
	s.Run("install", v.Option(), "-tag=2.28.9").Want(3, "older than the headers")
	s.Run("install", v.Option(), "-arch=8.0+PTX").Want(3, "FP8 reductions silently do nothing")
	s.NCCL(v.NCCL(), "2.28.9", kit.GPUCode(120))
	diagnose(s, v, "older-than-torch", "2.29.7")
}

func TestALibraryWithTheFallbackServesMaxwell(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.M60)
	v := withTorch(s, "2.27.5", 52)
	s.NCCL(v.NCCL(), "2.27.5", kit.GPUCode(52), `const char marker[] = "ncclbuild pool fallback 2";`)
	s.Run("doctor", v.Option()).Want(0)
	s.Run("install", "-prefix=p", from(s, s.Artifact("2.27.5", 52, "pool-fallback on"))).Want(0)
}

func TestTheOldFallbackIsReported(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.M60)
	v := withTorch(s, "2.27.5", 52)
	s.NCCL(v.NCCL(), "2.27.5", kit.GPUCode(52), `const char marker[] = "ncclbuild pool fallback 1";`)
	s.Run("doctor", v.Option()).Want(1, "destroys a CUDA graph", "ncclbuild install")
	s.Run("plan", "-json", v.Option()).Want(0, "destroys a CUDA graph").Field("existing.serves", false).Field("pool_fallback", true)
}

func TestPlanSaysWhetherABuildIsNeeded(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := withTorch(s, "2.21.5", 70)
	s.Run("plan", v.Option()).Want(0, "already supports these GPUs", "speed-ups  on", "the source of NCCL v2.21.5-1")
	s.Run("plan", "-tag=2.17.1").Want(0, "off, so compiling takes longer: they have not been checked")
	if e := kit.JSON[builder.Plan](s.Run("plan", "-json", v.Option(), "-arch=p100").Want(0)).Existing; e.Serves || e.Library != v.NCCL() {
		t.Errorf("for a P100: %+v", e)
	}
}

func TestAnInstallThatCannotTakeEffectIsRefusedFirst(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	v := s.Venv("venv", false)
	system := s.NCCL("root/usr/lib/libnccl.so.2", "2.21.5")
	s.Importer(v.Site, "torch", kit.Calls("ncclAllReduce"), system)
	before := kit.Snap(t, v.Dir)
	s.Run("install", v.Option()).Want(3, "torch 2.5.1 loads "+system, "would have no effect", "-prefix=DIR", "LD_PRELOAD=DIR/lib/libnccl.so.2")
	s.Run("install", v.Option(), from(s, s.Artifact("2.29.7", 70))).Want(3, "would have no effect")
	before.Unchanged(t)

	t.Log("what the refusal advises works")
	s.Run("install", "-prefix=p", from(s, s.Artifact("2.29.7", 70))).Want(0)
	s.With("LD_PRELOAD="+s.Path("p/lib/libnccl.so.2")).Exec(v.Python, "-c", "import torch; torch.library.ncclCommResume").Want(0)

	s.Extension(v.Site, "torch", "ncclAllReduce")
	s.With("LD_PRELOAD="+system).Run("install", v.Option()).Want(3, "take "+system+" out of LD_PRELOAD")
}

func TestBitcodeIsNotTakenFromAPackageThatNeedsIt(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	bitcode := s.Write(v.Site+"/nvidia/nccl/"+artifact.DeviceBitcode, "of 2.30.7")
	user := s.Write(v.Site+"/nccl/core/device/cute/link.py", "BITCODE = 'libnccl_device.bc'\n")
	before, a := kit.Snap(t, v.Dir), s.Artifact("2.29.7", 70)
	s.Run("install", v.Option(), from(s, a)).Want(3, user, "-make=EMIT_LLVM_IR=1")
	before.Unchanged(t)

	own := s.Write(a.Dir+"/"+artifact.DeviceBitcode, "of this build")
	s.Run("install", v.Option(), from(s, kit.Must(artifact.Seal(a.Dir, a.Manifest))(t))).Want(0)
	s.Exec("cmp", own, bitcode).Want(0)
}

func TestNoFileOfAnotherReleaseStaysBesideOurs(t *testing.T) {
	s := kit.NewShell(t)
	v := oldWheel(s)
	top := v.Site + "/nvidia/nccl/"
	others := []string{"lib/libnccl_device.bc", "include/nccl_device.h", "include/nccl_device/gin/new.h"}
	for _, name := range append(others, "include/nccl_notes.h") {
		s.Write(top+name, "of 2.30.7")
	}
	before := kit.Snap(t, v.Dir)
	s.Run("install", v.Option(), from(s, s.Artifact("2.29.7", 70))).Want(0, "removes lib/libnccl_device.bc", "LLVM bitcode", "will no longer compile")
	for _, name := range others {
		if files.Exists(top + name) {
			t.Errorf("%s is still there", name)
		}
	}
	if !files.Exists(top + "include/nccl_notes.h") {
		t.Error("a header that NCCL never had is gone")
	}
	s.Run("rollback", v.Option()).Want(0)
	before.Unchanged(t)

	t.Log("an install that is otherwise current, as the first release left it, is made again")
	install := []string{"install", v.Option(), from(s, s.Artifact("2.29.7", 70))}
	s.Run(install...).Want(0)
	s.Write(top+others[0], "of 2.30.7")
	s.Run(append(install, "-json")...).Want(0).Field("changed", true)
	if files.Exists(top + others[0]) {
		t.Errorf("%s is still there", others[0])
	}
	s.Run(install...).Want(0, "nothing changed")
}

func TestTheCatalogVariable(t *testing.T) {
	s := kit.NewShell(t).GPUs(kit.V100)
	s.Write("bin/micromamba", "#!/bin/sh\nexit 1\n")
	s.Write("site/faults.tsv", "nccl\tsm\teffect\twhat\r\n= 2.29.7\t= 7.0\tavoid\tit hangs on our fabric\r\n")
	s.Write("site/releases.tsv", "tag\tcommit\nv2.40.1-1\t0123456789012345678901234567890123456789\n")
	site := s.With("NCCLBUILD_CATALOG=site")
	site.Run("plan", "-cuda=12.6").Want(0, "v2.30.3-1")
	site.Run("plan", "-cuda=12.6", "-tag=2.40").Want(0, "v2.40.1-1", "checked only by its commit hash")
	site.Run("install", "-prefix=p", from(s, s.Artifact("2.29.7", 70))).Want(3, "it hangs on our fabric")

	s.Write("site/faults.tsv", "nccl\teffect\twhat\nabout 2\tavoid\tx\n")
	site.Run("plan").Want(2, "NCCLBUILD_CATALOG", "faults.tsv, line 2")
	s.With("NCCLBUILD_CATALOG=missing").Run("plan").Want(2, "NCCLBUILD_CATALOG names missing")
}

func TestAFaultIsNotReportedOfALibraryThatHasItsFix(t *testing.T) {
	const fix = "0123456789abcdef0123456789abcdef01234567"
	for place, put := range places {
		for _, commits := range [][]string{nil, {fix}} {
			t.Run(fmt.Sprint(place, commits), func(t *testing.T) {
				t.Parallel()
				f := flawed{gpu: kit.V100, release: "2.29.7", sm: 70, inputs: []string{"patch " + strings.Repeat("1", 64)}}
				if commits == nil {
					f.says = "-patch=" + fix
				}
				s, v := f.machine(t)
				s.Write("site/faults.tsv", "sm\teffect\tfixed_by\twhat\n= 7.0\tavoid\t"+strings.ToUpper(fix)+"\tit hangs on our fabric\n")
				s = s.With("NCCLBUILD_CATALOG=site")
				a := f.artifact(s)
				a.Origin.PatchCommits = commits
				exported := from(s, a)
				if place != "deb" && place != "wheel" {
					s.Exec("sh", "-c", `mkdir unpacked && tar -xf "$0" -C unpacked --strip-components=1`, strings.TrimPrefix(exported, "-from=")).Want(0)
					a.Dir = s.Path("unpacked")
				}
				top, lib := put(s, v, a)
				f.addTorch(s, v, top+"/"+lib)
				f.want(t, s.Run("install", exported, "-prefix=other"))
				inspected := s.Run("inspect", "-json", "-path="+top+"/"+lib+"/libnccl.so.2")
				if f.want(t, inspected); commits != nil && len(kit.JSON[library.Report](inspected).Faults) > 0 {
					t.Errorf("inspect still lists the fault:\n%s", inspected.Stdout)
				}
				report := s.Run("doctor", "-json")
				if f.want(t, report); commits == nil && !regexp.MustCompile(`"fix": *"[^"]*install[^"]* -patch=`+fix).MatchString(report.Stdout) {
					t.Errorf("doctor's fix lacks the patch:\n%s", report.Stdout)
				}
			})
		}
	}
}
