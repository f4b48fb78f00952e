package resolve

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"ncclbuild/builder/internal/method"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact/lockfile"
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
	noGPU := usual().with(func(w *world) { w.gpus = nil })
	checkDecisions(t, []decision{
		{"the machine's own", usual().with(func(w *world) { w.gpus = gpus(80, 60, 80) }), request(), list("for sm_60, sm_80, compute_80 with")},
		{"named", usual(), request(arch("75-real")), list("for sm_75 with")},
		{"native and more", usual(), request(arch("native;60-real")), list("for sm_60, sm_70, compute_70 with")},
		{"assumed", noGPU, request(), list("for sm_80, compute_80", "ASSUMING")},
		{"not guessed", noGPU, Request{NoGuess: true}, list("status 3", "will not be guessed")},
		{"native with no GPU", noGPU, request(arch("native")), list("status 3", "-arch=v100")},
		{"an unknown card", usual().with(func(w *world) { w.gpus = gpus(0) }), request(), list("status 3", "no GPU was recognised")},
		{"a lower minor version", world{toolkits: list("11.4"), compilers: list("11.3")}, request(arch("l40")), list("for sm_86", "does not know sm_89")},
	})
}

func TestToolkits(t *testing.T) {
	two := world{gpus: gpus(70), driver: "550.54", toolkits: list("11.8", "12.4"), compilers: list("11.3")}
	oldDriver := two.with(func(w *world) { w.driver = "470.239" })
	bare := world{gpus: gpus(70), driver: "550.54"}
	checkDecisions(t, []decision{
		{"the one that builds the default release", two, request(), list("v2.29.7-1", "CUDA 12.4")},
		{"torch's major", two.with(func(w *world) { w.torchCUDA = "11.8" }), request(), list("v2.21.5-1", "CUDA 11.8")},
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
		{"no one toolkit", bare, request(arch("37;120")), list("status 3", "no one toolkit")},
	})
}

func TestCompilers(t *testing.T) {
	k80 := world{gpus: gpus(37), driver: "470.239", toolkits: list("11.8"), compilers: list("12.2", "8.5", "11.3"), noConda: true}
	checkDecisions(t, []decision{
		{"the first that passes", k80, request(), list("and gcc 8.5", "since gcc 12.2 fails the probe")},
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
		{"torch's", torch, request(withSource), list("v2.21.5-1 for", "downloads [v2.21.5-1]", "fast false")},
		{"one with every symbol", torch.with(func(w *world) { w.symbols = list("ncclCommInitRankScalable") }), request(), list("v2.23.4-1")},
		{"named", torch, request(tag("2.19.3")), list("v2.19.3-1", "known fault")},
		{"named, and known to fail", cuda11, request(tag("2.29.7")), list("status 3", "need CUDA 12.1", "leave out -tag")},
		{"named, and forced", cuda11, request(tag("2.29.7"), force), list("v2.29.7-1 for sm_37")},
		{"a fork, which must be read", usual(), request(fork), list("2.22.3 for", "downloads [2.22.3]", "unpinned")},
		{"Debian's stands in", unreachable, request(withSource), list("v2.29.7-1 for", "downloads [v2.29.7-1]")},
		{"but not for a named one", unreachable, request(withSource, tag("2.21.5")), list("status 3", "v2.21.5-1 cannot be had")},
		{"nor for a plan that was made", unreachable, Request{WithSource: true, KeepRelease: true}, list("v2.21.5-1 cannot be had")},
		{"nor where it does not build", cuda11.with(func(w *world) { w.onlyDebian = true }), request(withSource), list("v2.21.5-1 cannot be had")},
		{"-only before 2.19", usual(), request(tag("2.14.3"), func(r *Request) { r.Only = "sendrecv" }), list("status 2", "no ONLY_FUNCS")},
		{"-fast=on before 2.19", usual(), request(tag("2.14.3"), func(r *Request) { r.Fast = new(true) }), list("status 2", "-fast=on")},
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
		r.Lock.Method, _ = method.Find(first.Spec.Settings().Method)
	}
	patched := func(r *Request) { r.Patches = list[recipes.Digest]("patch") }
	same := list(arch("70"), tag("2.29.7"), locked)
	checkDecisions(t, []decision{
		{"its own compiler", w.with(func(w *world) { w.compilers = list("11.3", "12.2") }), request(same...), list("and gcc 12.2")},
		{"without its compiler", w.with(func(w *world) { w.compilers = list("11.3") }), request(append(same, cuda("12.6"), offline)...), list("install gcc 12.2")},
		{"another target", w, request(append(same, arch("80"))...), list("status 3", "differ from the lock the.lock", "+ gencode")},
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
	w := world{gpus: gpus(37), driver: "470.239", toolkits: list("11.8"), symbols: list("ncclCommSplit")}
	judgements, err := Releases(request(), w.facts().WithToolkits(w.findToolkits()), w.catalog)
	got := map[string]string{}
	for _, j := range judgements {
		got[j.Release.Tag] = cmp.Or(j.Refusal, "suits")
	}
	for tag, want := range map[string]string{"v2.14.3-1": "needs ncclCommSplit", "v2.21.5-1": "suits", "v2.29.7-1": "need CUDA 12.1"} {
		if !strings.Contains(got[tag], want) {
			t.Errorf("%s: %q, %v", tag, got[tag], err)
		}
	}
}
