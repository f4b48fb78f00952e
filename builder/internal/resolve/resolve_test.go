package resolve

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/recipes"
)

type decision struct {
	name    string
	world   world
	request Request
	want    []string // parts of the summary
}

func list[T any](elements ...T) []T { return elements }

func gpus(capabilities ...gencode.Capability) []gencode.Capability { return capabilities }

func checkDecisions(t *testing.T, decisions []decision) {
	for _, d := range decisions {
		t.Run(d.name, func(t *testing.T) {
			got := d.world.summary(d.request)
			for _, want := range d.want {
				if !strings.Contains(got, want) {
					t.Errorf("the outcome lacks %q:\n%s", want, got)
				}
			}
		})
	}
}

// usual is a machine with one toolkit that suits its GPU.
func usual() world {
	return world{gpus: gpus(70), driver: "550.54", toolkits: list("12.6"), compilers: list("12.2")}
}

func (w world) with(change func(*world)) world {
	change(&w)
	return w
}

func TestTargets(t *testing.T) {
	h100 := usual().with(func(w *world) { w.gpus, w.driver = gpus(90), "580.65" })
	torchs := func(list string) asking { return variable("TORCH_CUDA_ARCH_LIST", list, gencode.Torch) }
	noGPU := usual().with(func(w *world) { w.gpus = nil })
	checkDecisions(t, []decision{
		{"the machine's own", usual().with(func(w *world) { w.gpus = gpus(80, 60, 80) }), request(), list("for sm_60, sm_80 with")},
		{"named", usual(), request(arch("75-real")), list("for sm_75 with")},
		{"native and more", usual(), request(arch("native;60-real")), list("for sm_60, sm_70 with")},
		{"assumed", noGPU, request(), list("for sm_80 with", "ASSUMING")},
		{"not guessed", noGPU, Request{NoGuess: true}, list("status 3", "cannot tell what to build for")},
		{"native with no GPU", noGPU, request(arch("native")), list("status 3", "-arch=v100")},
		{"an unknown card", usual().with(func(w *world) { w.gpus = gpus(70, 0) }), request(), list("status 3", "is unknown")},
		{"PTX from Hopper on", h100, request(), list("for sm_90, compute_90 with")},
		{"old PTX on request", usual(), request(arch("7.0+PTX")), list("for sm_70, compute_70 with")},
		{"but not on torch's", usual(), request(torchs("7.0+PTX")), list("for sm_70 with")},
		{"a variable for other GPUs", usual(), request(torchs("9.0")), list("status 3", "variable TORCH_CUDA_ARCH_LIST", "no code for GPU 7.0")},
		{"one that torch's PTX would serve", h100, request(torchs("8.0+PTX")), list("status 3", "variable TORCH_CUDA_ARCH_LIST")},
		{"flags whose PTX would be wrong", h100, request(variable("NVCC_GENCODE", "-arch=sm_80", gencode.Flags)), list("status 3", "variable NVCC_GENCODE", "FP8")},
		{"a variable that the driver cannot follow", usual().with(func(w *world) { w.driver = "470.239" }), request(torchs("7.0 12.0")),
			list("status 3", "that TORCH_CUDA_ARCH_LIST names")},
		{"a variable with no GPU at hand", noGPU, request(torchs("9.0")), list("for sm_90 with")},
		{"those of the earlier install too", usual(), request(keeping(90)), list("for sm_70, sm_90, compute_90 with", "keeping the code for sm_90")},
		{"the same from the other machine", h100, request(keeping(70, 90)), list("for sm_70, sm_90, compute_90 with")},
		{"unless no toolkit has both", usual().with(func(w *world) { w.gpus = gpus(120) }), request(keeping(37)), list("status 3", "-arch=native to drop those")},
		{"a lower minor version", world{toolkits: list("11.4"), compilers: list("11.3")}, request(arch("l40")), list("for sm_86", "does not know sm_89")},
	})
}

func TestEachKindOfMachineCodeIsCompiledOnce(t *testing.T) {
	cuda13 := world{toolkits: list("13.0"), compilers: list("12.2")}
	k80 := world{toolkits: list("11.8"), compilers: list("11.3")}
	const flags = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=sm_86"
	checkDecisions(t, []decision{
		{"six cards", usual(), request(arch("v100,t4,a100,a10,l40s,h100")), list("for sm_70, sm_80, sm_90, compute_90 with", "sm_75 is not compiled", "sm_89 is not")},
		{"torch's list", usual(), request(variable("TORCH_CUDA_ARCH_LIST", "7.0 7.5 8.0 8.6 9.0+PTX", gencode.Torch)), list("for sm_70, sm_80, sm_90, compute_90 with")},
		{"one machine's cards", usual().with(func(w *world) { w.gpus = gpus(80, 86) }), request(), list("for sm_80 with")},
		{"a single GPU", usual(), request(arch("a10")), list("for sm_86 with")},
		{"with upstream's target not in the list", usual(), request(arch("a10,l40s")), list("for sm_86, sm_89 with")},
		{"what upstream keeps apart", usual(), request(arch("pascal")), list("for sm_60, sm_61 with")},
		{"flags", usual(), request(arch(flags)), list("for sm_80, sm_86 with")},
		{"flags that fall to another target", world{toolkits: list("11.4"), compilers: list("10.2")}, request(arch(strings.ReplaceAll(flags, "86", "89"))), list("for sm_80, sm_86 with")},
		{"those of an earlier install", usual().with(func(w *world) { w.gpus = gpus(80) }), request(keeping(80, 86)), list("for sm_80, sm_86 with")},
		{"a Jetson", usual(), request(arch("8.0,8.7")), list("for sm_80, sm_87 with")},
		{"the PTX follows", cuda13, request(arch("rtx5090,gb10")), list("for sm_120, compute_120 with")},
		{"a target for one architecture", cuda13, request(arch("10.0,10.3a")), list("for sm_100, sm_103a, compute_103a with")},
		{"Kepler", k80, request(arch("k40,k80")), list("for sm_35 with")},
		{"Maxwell, which 2.28 does not list", usual(), request(arch("5.0,5.2"), tag("2.28.9")), list("for sm_50, sm_52 with")},
		{"upstream's list", usual(), request(arch("default")), list("v2.29.7-1", "for sm_60, sm_61, sm_70, sm_80, sm_90, compute_90 with")},
		{"that of the release", usual(), request(arch("default"), tag("2.22.3")), list("for sm_50, sm_60, sm_61, sm_70, sm_80, sm_90, compute_90 with")},
		{"that of the toolkit", cuda13, request(arch("default")), list("for sm_75, sm_80, sm_90, sm_100, sm_110, sm_120, compute_120 with")},
		{"without its old PTX", k80, request(arch("default"), tag("2.14.3")), list("for sm_35, sm_50, sm_60, sm_61, sm_70, sm_80 with")},
	})
	unmerged := kit.Must(new(usual()).settle(request(arch(flags))))(t)
	locked := request(arch("a100,a10"))
	locked.Lock = &Lock{File: lockfile.File{Spec: *unmerged.Spec}}
	checkDecisions(t, []decision{{"a lock keeps its targets", usual(), locked, list("for sm_80, sm_86 with")}})
}

func TestAFaultEndsWithTheCommitThatFixesIt(t *testing.T) {
	const fix = "4365458757e4107ecbf629b2fd6e0e19a5d237c2"
	patched := func(commit string) asking { return func(r *Request) { r.PatchCommits = list(commit) } }
	checkDecisions(t, []decision{
		{"without it", usual(), request(tag("2.18.1")), list("status 3", "race condition", "-patch="+fix)},
		{"with another", usual(), request(tag("2.18.1"), patched(strings.Repeat("a", 40))), list("status 3", "race condition")},
		{"with it", usual(), request(tag("2.18.1"), patched(fix)), list("v2.18.1-1", "for sm_70 with")},
	})
}

func TestToolkits(t *testing.T) {
	two := world{gpus: gpus(70), driver: "550.54", toolkits: list("11.8", "12.4"), compilers: list("11.3")}
	oldDriver := two.with(func(w *world) { w.driver = "470.239" })
	bare := world{gpus: gpus(70), driver: "550.54"}
	checkDecisions(t, []decision{
		{"the one that builds the default release", two, request(), list("v2.29.7-1", "CUDA 12.4")},
		{"torch's major", two.with(func(w *world) { w.torchCUDA = "11.8" }), request(), list("v2.21.5-1", "CUDA 11.8")},
		{"one with NVLS for Hopper", two, request(arch("h100"), tag("2.27.7")), list("CUDA 12.4")},
		{"unless torch has the other", two.with(func(w *world) { w.torchCUDA = "11.8" }), request(arch("h100"), tag("2.27.7")), list("CUDA 11.8", "leaves out NVLS")},
		{"one that the driver runs", oldDriver, request(), list("CUDA 11.8", "not used: CUDA 12.4")},
		{"named, and too new for the driver", oldDriver, request(cuda("12.4")), list("status 3", "needs driver 525", "-force")},
		{"named, and forced", oldDriver, request(cuda("12.4"), force), list("CUDA 12.4", "warning: the library will need driver 525")},
		{"for other GPUs the driver does not bind", oldDriver, request(cuda("12.4"), arch("90")), list("sm_90", "CUDA 12.4")},
		{"named by its major", two, request(cuda("11")), list("CUDA 11.8")},
		{"named, and nowhere", two, request(cuda("10.2")), list("status 3", "-cuda asks for CUDA 10.2")},
		{"downloaded after the source", bare, request(), list("CUDA 12.6", "downloads [v2.29.7-1 cuda-12.6]")},
		{"with a store, the source can wait", bare, Request{HasStore: true}, list("downloads [cuda-12.6]")},
		{"downloaded as torch's version", bare.with(func(w *world) { w.torchCUDA = "12.8" }), request(), list("CUDA 12.8")},
		{"downloaded for a newer GPU", usual(), request(arch("120")), list("CUDA 12.9", "cannot compile for sm_120")},
		{"downloaded, so that nodes can get it", usual(), Request{ForOthers: true}, list("cuda-12.6]")},
		{"offline", bare, request(offline), list("status 3", "with -offline")},
		{"GPUs that are too far apart", bare, request(arch("37;120")), list("status 3", "so far apart")},
		{"a GPU that no toolkit supports", bare.with(func(w *world) { w.gpus = gpus(20, 70) }), request(), list("status 3", "can build NCCL for capability 2.0")},
		{"a driver that is too old", bare.with(func(w *world) { w.gpus, w.driver = gpus(37), "361.77" }), request(), list("status 3", "driver 361.77 is too old")},
		{"only PTX", usual(), request(arch("compute_60")), list("status 3", "use -arch=sm_60")},
	})
}

func TestCompilers(t *testing.T) {
	k80 := world{gpus: gpus(37), driver: "470.239", toolkits: list("11.8"), compilers: list("12.2", "8.5", "11.3"), noConda: true}
	checkDecisions(t, []decision{
		{"the first that passes", k80, request(), list("and gcc 8.5", "because gcc 12.2 (12.2) is too new for CUDA 11.8")},
		{"one that the release has no fault with", k80, request(tag("2.17.1")), list("and gcc 11.3")},
		{"none passes", k80.with(func(w *world) { w.compilers = list("12.2") }), request(), list("status 3", "install g++ 11 or older")},
		{"there is none", k80.with(func(w *world) { w.compilers = nil }), request(), list("status 3", "there is no C++ compiler")},
	})
}

func TestReleases(t *testing.T) {
	torch := usual().with(func(w *world) { w.torchCUDA, w.torchNCCL = "12.4", "2.21.5" })
	unreachable := torch.with(func(w *world) { w.onlyDebian = true })
	cuda11 := world{gpus: gpus(37), toolkits: list("11.8"), compilers: list("11.3"), noConda: true}
	checkDecisions(t, []decision{
		{"the default, whose key needs no source", usual(), request(), list("v2.29.7-1", "downloads []", "fast true")},
		{"torch's", torch, request(withSource), list("v2.21.5-1 for", "downloads [v2.21.5-1]", "fast true")},
		{"one with every symbol", torch.with(func(w *world) { w.symbols = list("ncclCommInitRankScalable") }), request(), list("v2.23.4-1")},
		{"named", torch, request(tag("2.19.3")), list("v2.19.3-1", "known fault")},
		{"named, and known to fail", cuda11, request(tag("2.29.7")), list("status 3", "need CUDA 12.1", "leave out -tag")},
		{"named, and forced", cuda11, request(tag("2.29.7"), force), list("v2.29.7-1 for sm_37")},
		{"a fork, which must be read", usual(), request(fork), list("2.22.3 for", "downloads [2.22.3]", "unpinned")},
		{"Debian's stands in", unreachable, request(withSource), list("v2.29.7-1 for", "downloads [v2.29.7-1]")},
		{"but not for the one that torch pins", unreachable.with(func(w *world) { w.torchPins = true }), request(withSource), list("v2.21.5-1 cannot be had")},
		{"nor for a named one", unreachable, request(withSource, tag("2.21.5")), list("status 3", "v2.21.5-1 cannot be had")},
		{"nor for a plan that was made", unreachable, Request{WithSource: true, KeepRelease: true}, list("v2.21.5-1 cannot be had")},
		{"nor where it does not build", cuda11.with(func(w *world) { w.onlyDebian = true }), request(withSource), list("v2.21.5-1 cannot be had")},
		{"-only before 2.19", usual(), request(tag("2.14.3"), func(r *Request) { r.Only = "sendrecv" }), list("status 2", "no ONLY_FUNCS")},
		{"-fast=on before 2.4", usual(), request(tag("2.3.7"), func(r *Request) { r.Fast = new(true) }), list("status 2", "-fast=on")},
	})
}

func TestLocks(t *testing.T) {
	w := usual()
	first, err := w.settle(request(arch("70"), tag("2.29.7")))
	if err != nil {
		t.Fatal(err)
	}
	locked := func(r *Request) {
		r.Lock = &Lock{File: lockfile.File{Spec: *first.Spec}, Path: "the.lock"}
	}
	patched := func(r *Request) { r.Patches = list[recipes.Digest]("patch") }
	same := list(arch("70"), tag("2.29.7"), locked)
	old := kit.Must(w.settle(request(arch("70+ptx"), tag("2.29.7"))))(t)
	withPTX := func(r *Request) { r.Lock.Spec = *old.Spec }
	later := kit.Must(recipes.Load(fstest.MapFS{"faults.tsv": {Data: []byte("nccl\teffect\twhat\n2.29.7\tavoid\tit hangs\n2.29.7\tfails\tit breaks")}}))(t)
	for name, option := range map[string]asking{
		"gencode": arch("80"), "source": tag("2.28.9"), "cuda": cuda("12.9"), "make": makeOptions("TRACE=1"), "pool-fallback": poolFallback(true), "patch": patched,
	} {
		bare := world{gpus: gpus(70)}
		if got := bare.summary(request(append(same, option)...)); !strings.Contains(got, "+ "+name) || len(bare.downloads) > 0 {
			t.Errorf("another %s than the lock's gives the downloads %v, and: %s", name, bare.downloads, got)
		}
	}
	checkDecisions(t, []decision{
		{"its own compiler", w.with(func(w *world) { w.compilers = list("11.3", "12.2") }), request(same...), list("and gcc 12.2")},
		{"without its compiler", w.with(func(w *world) { w.compilers = list("11.3") }), request(append(same, cuda("12.6"), offline)...), list("install gcc 12.2")},
		{"another target", w, request(append(same, arch("80"))...), list("status 3", "differ from the lock the.lock", "+ gencode")},
		{"the PTX that earlier versions added", w, request(append(same, withPTX)...), list("for sm_70, compute_70 with")},
		{"a fault that was found later", w.with(func(w *world) { w.catalog = later }), request(same...), list("for sm_70 with", "warning", "it hangs")},
		{"another patch", w, request(append(same, patched)...), list("status 3", "give the lock's patches")},
	})
}

func TestResolvingChangesNothing(t *testing.T) {
	w := usual()
	facts := w.facts().WithToolkits(w.findToolkits())
	first, _ := Resolve(request(), facts, w.catalog)
	w.meet(first.Need, facts)
	if second, _ := Resolve(request(), facts, w.catalog); !reflect.DeepEqual(first, second) || first.Need == nil {
		t.Errorf("the same facts give %+v and then %+v", first, second)
	}
}

func TestJudgingReleases(t *testing.T) {
	w := world{gpus: gpus(37), driver: "470.239", symbols: list("ncclCommSplit")}
	judgements, err := Releases(request(), w.facts().WithToolkits(w.findToolkits()), w.catalog)
	got := map[string]string{}
	for _, j := range judgements {
		got[j.Tag] = cmp.Or(j.Why, "suits")
	}
	for tag, want := range map[string]string{"v2.14.3-1": "needs ncclCommSplit", "v2.21.5-1": "suits", "v2.29.7-1": "need CUDA 12.1"} {
		if !strings.Contains(got[tag], want) {
			t.Errorf("%s: %q, %v", tag, got[tag], err)
		}
	}
}

func TestNoReleaseSuitsATorchThatCannotRun(t *testing.T) {
	w := world{gpus: gpus(37), driver: "470.239", torchCUDA: "12.6", torchNCCL: "2.26.2"}
	judgements, err := Releases(request(), w.facts().WithToolkits(w.findToolkits()), w.catalog)
	if len(judgements) == 0 || slices.ContainsFunc(judgements, func(j Suitability) bool { return j.Why == "" }) {
		t.Errorf("a release suits, or none was judged: %v", err)
	}
}

func TestDownloads(t *testing.T) {
	k80 := world{gpus: gpus(37), driver: "470.239", compilers: list("12.2")}
	v100 := world{gpus: gpus(70), driver: "550.54", compilers: list("12.2")}
	ownToolkit := k80.with(func(w *world) { w.toolkits = list("11.8") })
	checkDecisions(t, []decision{
		{"all that a K80 needs", k80, request(), list("v2.21.5-1 for sm_37", "gcc 11.4", "[v2.21.5-1 nvidia-11.8 gxx-11]")},
		{"its own compiler will do", k80.with(func(w *world) { w.compilers = list("12.2", "10.2") }), request(), list("gcc 10.2", "nvidia-11.8]")},
		{"a compiler for the user's toolkit", ownToolkit, request(), list("gcc 11.4", "[v2.21.5-1 gxx-11]")},
		{"an older compiler for an older toolkit", k80.with(func(w *world) { w.toolkits = list("11.2") }), request(), list("CUDA 11.2", "gxx-10]")},
		{"a named compiler is never replaced", ownToolkit, Request{CXX: Named{"g++-12", "CXX"}, CUDA: Named{"11.8", "-cuda"}}, list("status 3", "leave out CXX")},
		{"nothing for a named compiler that is too new", ownToolkit.with(func(w *world) { w.down = "NVIDIA" }), Request{CXX: Named{"g++-12", "-cxx"}},
			list("status 3", "too new for CUDA", "fix: leave out -cxx")},
		{"none, if another toolkit works", v100.with(func(w *world) { w.toolkits, w.compilers = list("12.2", "12.4"), list("13.2") }), request(), list("CUDA 12.4", "downloads []")},
		{"no compiler can be had", k80.with(func(w *world) { w.noConda = true }), request(), list("status 3", "too new for CUDA", "install micromamba")},
		{"NVIDIA's, with no conda client", v100.with(func(w *world) { w.noConda = true }), request(), list("gcc 12.2", "nvidia-12.6]")},
		{"NVIDIA's, on an old glibc", v100.with(func(w *world) { w.oldGlibc, w.compilers = true, nil }), request(), list("nvidia-12.6 gxx-11]")},
		{"NVIDIA's, when conda fails", v100.with(func(w *world) { w.down = "conda-forge" }), request(), list("nvidia-12.6]")},
		{"nothing can be reached", k80.with(func(w *world) { w.down = "NVIDIA" }), request(), list("status 3", "fix: check the network")},
		{"a compiler that the nodes can get too", k80.with(func(w *world) { w.compilers = list("11.3") }), Request{ForOthers: true}, list("gcc 11.4")},
		{"an installed CUDA 11 serves nodes", ownToolkit.with(func(w *world) { w.compilers = list("11.3") }), Request{ForOthers: true}, list("downloads []")},
	})
}

func TestALibraryThatWorks(t *testing.T) {
	m40 := usual().with(func(w *world) { w.gpus = gpus(52) })
	h100 := usual().with(func(w *world) { w.gpus, w.driver = gpus(90), "580.65" })
	torch := func(w world, cuda, nccl string) world {
		w.torchCUDA, w.torchNCCL = cuda, nccl
		return w
	}
	only118 := h100.with(func(w *world) { w.toolkits, w.compilers = list("11.8"), list("11.3") })
	checkDecisions(t, []decision{
		{"advice for torch's CUDA", torch(h100.with(func(w *world) { w.gpus = gpus(121) }), "13.0", "2.28.9"), request(cuda("12.6")), list("use -cuda=13.")},
		{"a release without pools", m40, request(), list("v2.22.3-1", "fallback false")},
		{"torch's, with the fallback", torch(m40, "12.6", "2.27.5"), request(), list("v2.27.5-1", "fallback true", "never been run")},
		{"a named one, with the fallback", m40, request(tag("2.29.7")), list("fallback true")},
		{"one with a needed symbol, with the fallback", m40.with(func(w *world) { w.symbols = list("ncclCommShrink") }), request(), list("v2.29.7-1", "fallback true")},
		{"Debian's stands in, with the fallback", m40.with(func(w *world) { w.onlyDebian = true }), request(withSource), list("v2.29.7-1", "fallback true")},
		{"Maxwell beside Blackwell", m40, request(arch("52;120")), list("v2.29.7-1", "fallback true")},
		{"the fallback decides the method", m40, request(tag("2.29.7"), func(r *Request) { r.Fast = new(false) }), list("method 5")},
		{"the oldest method", usual(), request(func(r *Request) { r.Fast = new(false) }), list("method 1")},
		{"the method of the speed-ups", usual(), request(func(r *Request) { r.Fast = new(true) }), list("method 4")},
		{"Pascal needs none", usual().with(func(w *world) { w.gpus = gpus(60) }), request(), list("v2.29.7-1", "fallback false")},
		{"old PTX on Hopper", h100, request(arch("8.0+PTX")), list("do not use the library on this machine", "FP8")},
		{"torch's release is broken on the GPU", torch(h100, "12.6", "2.28.3"), request(), list("v2.28.7-1")},
		{"and kept on another", torch(usual(), "12.6", "2.28.3"), request(), list("v2.28.3-1")},
		{"torch's major beats an installed toolkit", torch(only118, "13.0", "2.28.9"), request(), list("v2.28.9-1", "CUDA 13.0")},
		{"so does its release", torch(usual().with(func(w *world) { w.toolkits = list("12.0") }), "12.6", "2.29.3"), request(), list("v2.29.3-1", "CUDA 12.6")},
		{"never older than torch's", torch(only118, "13.0", "2.29.7"), request(offline), list("status 3", "older than the 2.29.7")},
		{"even if it is named", torch(h100, "12.6", "2.29.3"), request(tag("2.27.7")), list("status 3", "device API refuses")},
		{"unless that is forced", torch(h100, "12.6", "2.29.3"), request(tag("2.27.7"), force), list("v2.27.7-1 for", "warning", "device API refuses")},
		{"nor as a stand-in", torch(h100, "12.6", "2.30.7").with(func(w *world) { w.onlyDebian = true }), request(withSource), list("cannot be had")},
		{"what the toolkit leaves out", only118, request(), list("leaves out NVLS")},
		{"a torch that cannot run", torch(usual(), "13.0", "2.28.9"), request(), list("status 3", "CUDA 13 cannot compile for sm_70", "(cu126)")},
	})
}

func TestStayingCurrent(t *testing.T) {
	b200 := world{gpus: gpus(100), driver: "615.1", toolkits: list("13.4"), compilers: list("16.1")}
	const commit = "12df1a11afad322be5a204a2db890161cbf8131d"
	checkDecisions(t, []decision{
		{"a release pinned by commit", b200, request(tag("2.32.3")), list("v2.32.3-1 for", "downloads ["+commit+"]", "not been tested")},
		{"chosen only for a torch that pins it", b200.with(func(w *world) { w.torchNCCL = "2.32.3" }), request(), list("v2.32.3-1 for", commit)},
		{"sm_107", b200, request(arch("107")), list("v2.29.7-1 for sm_107", "gcc 16.1")},
		{"a newer CUDA", b200.with(func(w *world) { w.toolkits = list("13.10") }), request(cuda("13.10")), list("treated like CUDA 13.5")},
		{"11.22 is not 11.8", usual().with(func(w *world) { w.toolkits = list("11.8") }), request(cuda("11.22")), list("status 3", "CUDA 11.22")},
	})
}

func TestWhyTheSpeedUpsAreOff(t *testing.T) {
	checkDecisions(t, []decision{
		{"asked", usual(), Request{Fast: new(false)}, list("fast false as -fast asks")},
		{"not compared", usual(), request(tag("2.17.1")), list("have not been checked")},
		{"an old layout", usual(), request(tag("2.3.7")), list("2.4 or later")},
	})
}

func TestTheMachineCountsAsWellAsTheCapability(t *testing.T) {
	virtual := usual().with(func(w *world) { w.gpus, w.virtual = gpus(80), true })
	m40 := usual().with(func(w *world) { w.gpus = gpus(52) })
	driver460 := world{gpus: gpus(70), driver: "460.91.03", toolkits: list("11.8"), compilers: list("11.3")}
	debian12 := usual().with(func(w *world) { w.undeclared = w.catalog.Declarations() })
	rdma := makeOptions("RDMA_CORE=1")
	checkDecisions(t, []decision{
		{"a virtual GPU gets the fallback", virtual, request(), list("v2.29.7-1", "fallback true")},
		{"not for a release without pools", virtual, request(tag("2.21.5")), list("fallback false")},
		{"nor for another machine", virtual, request(arch("v100")), list("fallback false")},
		{"unless it is asked for", usual(), request(poolFallback(true)), list("v2.29.7-1", "fallback true")},
		{"not before 2.19", usual(), request(poolFallback(true), tag("2.18.6")), list("status 2", "leave out -poolfallback")},
		{"Maxwell cannot do without it", m40, request(poolFallback(false), tag("2.29.7")), list("status 3", "memory pool")},
		{"a release for driver 460", driver460.with(func(w *world) { w.symbols = list("ncclCommSplit") }), request(), list("v2.21.5-1 for")},
		{"a named one that crashes on it", driver460, request(tag("2.27.7")), list("status 3", "drivers before 465")},
		{"torch's, which crashes on it", driver460.with(func(w *world) { w.torchNCCL = "2.26.2" }), request(), list("status 3", "2.21.5")},
		{"a named one for other GPUs", driver460, request(tag("2.27.7"), arch("a100")), list("v2.27.7-1 for")},
		{"RDMA with a new rdma-core", usual(), request(rdma), list("v2.29.7-1 for")},
		{"RDMA with an old one", debian12, request(rdma), list("v2.27.5-1 for", "v2.29.7-1 is not used", "active_speed_ex")},
		{"and a named release", debian12, request(rdma, tag("2.29.7")), list("status 3", "active_speed_ex")},
		{"a release that never compiles with it", usual(), request(rdma, tag("2.27.7")), list("status 3", "ibv_query_port_ex")},
		{"a release with a race", usual(), request(tag("2.18.1")), list("status 3", "race condition")},
		{"which torch has lived with", usual().with(func(w *world) { w.torchNCCL = "2.18.1" }), request(), list("v2.18.1-1 for", "known fault")},
	})
}

func TestArmMachines(t *testing.T) {
	spark := world{cpu: cpu.ARM64, gpus: gpus(121), driver: "580.95", toolkits: list("13.0"), compilers: list("13.3")}
	cabled := spark.with(func(w *world) { w.rdma = true })
	const fence = "-patch=05d026f4685c1c15f53f8f76af91766e3e0eb4b6"
	checkDecisions(t, []decision{
		{"a GB10 gets the routing for a ring", spark, request(), list("v2.30.7-1 for sm_121")},
		{"unless torch pins a release", spark.with(func(w *world) { w.torchCUDA, w.torchNCCL, w.torchCode = "13.0", "2.28.9", "12.0" }), request(), list("v2.28.9-1", "the cost", "ring")},
		{"or only Debian's can be had", spark.with(func(w *world) { w.onlyDebian = true }), request(withSource), list("v2.29.7-1", "ring")},
		{"with RoCE", cabled, request(), list("v2.30.7-1", "could not fetch or try", fence)},
		{"a build for it on x86-64", usual().with(func(w *world) { w.gpus = nil }), request(arch("gb10")), list("v2.30.7-1", "come only with Arm processors")},
		{"a Thor", spark.with(func(w *world) { w.gpus = gpus(110) }), request(tag("2.28.9")), list("-patch=9553ae2db7307f7f44537c970400912654dbd2bc")},
		{"an Orin", spark.with(func(w *world) { w.gpus = gpus(87) }), request(), list("jetson-containers")},
		{"no provider can be reached", world{cpu: cpu.ARM64, noConda: true, down: "NVIDIA", compilers: list("12.2")}, request(arch("h100")), list("status 3", "cuda-minimal-build-12-6")},
	})
	patched := func(r *Request) { r.PatchCommits = list(strings.TrimPrefix(fence, "-patch=")) }
	onX86 := cabled.with(func(w *world) { w.cpu = cpu.AMD64 })
	for _, got := range []string{spark.summary(request()), cabled.summary(request(patched)), onX86.summary(request())} {
		if strings.Contains(got, fence) {
			t.Errorf("the fix is offered where it is not needed: %s", got)
		}
	}
}
