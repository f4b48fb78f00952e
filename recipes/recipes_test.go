package recipes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
)

func TestEveryReleaseIsPinned(t *testing.T) {
	if len(Releases()) != 62 {
		t.Errorf("%d releases", len(Releases()))
	}
	for _, r := range Releases() {
		for _, name := range []string{r.Tag, strings.ToUpper(r.Commit)} {
			if found, err := Find(name); err != nil || found.Tree != r.Tree || !r.Tree.Valid() {
				t.Errorf("Find(%q) = %+v, %v", name, found, err)
			}
		}
	}
}

func TestFind(t *testing.T) {
	for name, want := range map[string]string{
		"2.21.5": "v2.21.5-1", " V2.21\r\n": "v2.21.5-1", "2.27": "v2.27.7-1", "2.5.6": "v2.5.6-2", "2.27.3.1": "v2.27.3-1", "2.31.2": "v2.31.2-1",
		"2.2": "", "master": "", "--upload-pack=x": "", "abc123": "",
	} {
		if got, err := Find(name); got.Tag != want || (err != nil) != (want == "") {
			t.Errorf("Find(%q) = %q, %v; want %q", name, got.Tag, err, want)
		}
	}
}

func TestChoose(t *testing.T) {
	for _, c := range []struct {
		cuda         string
		gpu          gencode.Capability
		torch, needs string
		want         string
	}{
		{"12.6", 80, "", "", "v2.29.7-1"},
		{"11.8", 37, "", "", "v2.21.5-1"},
		{"12.0", 80, "", "", "v2.28.9-1"},
		{"10.2", 30, "", "", "v2.4.8-1"},
		{"10.2", 37, "", "", "v2.16.5-1"},
		{"12.6", 52, "", "", "v2.22.3-1"}, // the last without memory pools
		{"12.6", 52, "2.27.5", "", "v2.27.5-1"},
		{"12.9", 120, "2.25.1", "", "v2.26.2-1"}, // torch's own is broken on this GPU
		{"12.6", 70, "2.21.5", "ncclCommSplit", "v2.21.5-1"},
		{"12.6", 70, "2.21.5", "ncclCommInitRankScalable", "v2.23.4-1"},
		{"13.0", 90, "2.21.5", "", "v2.27.3-1"},
		{"11.8", 37, "2.29.3", "", "v2.27.7-1"},
		{"11.8", 70, "2.14.3", "ncclCommSplit", "v2.18.6-1"}, // past the releases with a race
		{"11.8", 37, "", "ncclCommResume", ""},
		{"12.6", 80, "", "ncclSetEncryption", ""},
	} {
		got, err := Choose(Setup{CUDA: dotted.Find(c.cuda), Targets: gencode.ForGPUs(c.gpu)}, Wish{dotted.Find(c.torch), strings.Fields(c.needs)})
		if got.Tag != c.want || c.want == "" && !strings.Contains(err.Error(), c.needs) {
			t.Errorf("%+v: %q, %v", c, got.Tag, err)
		}
	}
}

func TestVersionCode(t *testing.T) {
	for version, want := range map[string]int{"2.8.4": 2804, "2.9.9": 20909, "2.29.7": 22907} {
		if got := VersionCode(dotted.Find(version)); got != want {
			t.Errorf("%s: %d", version, got)
		}
	}
}

func TestTheEmbeddedTablesAreSound(t *testing.T) {
	if _, err := Load(); err != nil {
		t.Error(err)
	}
}

func folderWith(name, content string) fstest.MapFS {
	return fstest.MapFS{name: {Data: []byte(content)}}
}

func TestABadRowIsAnError(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"faults.tsv", "nccl\teffect\twhat\n>> 2\tnote\tx", "faults.tsv, line 2: the column nccl"},
		{"faults.tsv", "# A comment.\nnccl\teffect\twhat\n2\tbad\tx", "line 3: the column effect"},
		{"faults.tsv", "nccl\teffect\n2\tnote", "the column what"},
		{"faults.tsv", "effect\twhat\nnote\tx\ty", "more cells"},
		{"releases.tsv", "tag\tcommit\n../../x\tabc", "the column tag"},
		{"releases.tsv", "tag\tcommit\nv2.99.1-1\t--upload-pack=x", "the column commit"},
		{"cuda.tsv", "cuda\n14.0", "the column max_gcc"},
		{"symbols.tsv", "symbol\tfirst_tag\nncclNew\tsoon", "the column first_tag"},
		{"faults.tsv", "gpu\teffect\twhat\n9.0\tnote\tx", `no column "gpu"`},
		{"faults.tsv", "sm\teffect\twhat\n>= 90\tnote\tx", "with a dot in it"},
		{"fault.tsv", "", "is not one of the tables"},
		{"README", "", "has none of the tables"},
		{"redist.tsv", fmt.Sprintf("cuda\tcomponent\trelative_path\tsha256\tsize\n11.8\tx\t../x.tar.xz\t%064d\t1", 0), "relative_path"},
		{"fast.tsv", strings.Repeat("#", maxTable+1), "larger than the limit"},
	} {
		if _, err := Load(folderWith(c.file, c.content)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}

func TestAFurtherTableAddsToOneCatalogOnly(t *testing.T) {
	const saved = "\ufeffEffect\t NCCL \twhat\r\nAVOID\t= 2.29.7\t\"it hangs, we found\"\r\n\t\t\r\n"
	catalog, err := Load(folderWith("faults.tsv", saved))
	if err != nil {
		t.Fatal(err)
	}
	setup := Setup{CUDA: dotted.Find("12.6"), Targets: gencode.ForGPUs(80)}
	ours, _ := catalog.Choose(setup, Requirements{})
	usual, _ := Choose(setup, Requirements{})
	if ours.Tag != "v2.30.3-1" || usual.Tag != "v2.29.7-1" {
		t.Errorf("the two catalogs choose %s and %s", ours.Tag, usual.Tag)
	}
}

func TestProblems(t *testing.T) {
	for _, c := range []struct {
		nccl, cuda, code string
		fallback         bool
		gpu              gencode.Capability
		driver, headers  string
		want             []ProblemKind
	}{
		{"2.29.7", "12.6", "7.0", false, 70, "550.54", "2.29.7", nil},
		{"2.29.7", "12.6", "7.0", false, 80, "", "", []ProblemKind{NoCode}},
		{"2.29.7", "12.6", "7.0+PTX", false, 80, "560.35", "", nil},
		{"2.29.7", "12.6", "7.0+PTX", false, 80, "550.54", "", []ProblemKind{NoCode}},
		{"2.29.7", "12.6", "8.0+PTX", false, 90, "580.65", "", []ProblemKind{BrokenOnGPU}},
		{"2.29.7", "12.6", "-gencode=arch=compute_80,code=sm_90", false, 90, "", "", []ProblemKind{BrokenOnGPU}},
		{"2.29.7", "12.6", "8.0+PTX;9.0", false, 90, "", "", nil},
		{"2.29.7", "12.6", "8.0+PTX;9.0+PTX", false, 120, "", "", nil},
		{"2.29.7", "12.6", "5.2;7.0", false, 52, "", "", []ProblemKind{BrokenOnGPU}},
		{"2.29.7", "12.6", "5.2;7.0", true, 52, "", "", nil},
		{"2.29.7", "12.6", "5.2;7.0", false, 70, "", "", nil},
		{"2.22.3", "12.6", "5.2", false, 52, "470.1", "", []ProblemKind{DriverTooOld}},
		{"2.25.1", "12.8", "12.0", false, 120, "", "", []ProblemKind{BrokenOnGPU}},
		{"2.27.7", "12.6", "7.0", false, 70, "", "2.28.9", []ProblemKind{OlderThanTorch}},
		{"2.20.5", "12.6", "7.0", false, 70, "", "2.21.5", nil},
	} {
		code, _ := gencode.Parse(c.code, gencode.Torch)
		library := Library{dotted.Find(c.nccl), dotted.Find(c.cuda), code.Codes, c.fallback}
		var got []ProblemKind
		for _, p := range (Catalog{}).Problems(library, Host{[]gencode.Capability{c.gpu}, dotted.Find(c.driver), dotted.Find(c.headers)}) {
			got = append(got, p.Kind)
		}
		if !slices.Equal(got, c.want) || len(code.Codes) == 0 {
			t.Errorf("%+v has the problems %v", c, got)
		}
	}
}

func TestWhetherATorchsCUDACanSuit(t *testing.T) {
	for _, c := range []struct {
		cuda, driver string
		gpu          gencode.Capability
		want         bool
	}{
		{"11.8", "470.239", 37, true}, {"12.6", "", 37, false}, {"12.6", "470.239", 70, false}, {"12.6", "", 70, true},
		{"13.0", "580.95", 52, false}, {"", "470.239", 37, true},
	} {
		if (Catalog{}).MajorSuits(dotted.Find(c.cuda), []gencode.Capability{c.gpu}, dotted.Find(c.driver)) != c.want {
			t.Errorf("%+v does not hold", c)
		}
	}
}
