package recipes

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
)

func TestEveryReleaseIsPinned(t *testing.T) {
	if len((Catalog{}).Releases()) != 62 {
		t.Errorf("%d releases", len((Catalog{}).Releases()))
	}
	for _, r := range (Catalog{}).Releases() {
		for _, name := range []string{r.Tag, strings.ToUpper(r.Commit)} {
			if found, err := (Catalog{}).Find(name); err != nil || found.Tree != r.Tree || !r.Tree.Valid() {
				t.Errorf("(Catalog{}).Find(%q) = %+v, %v", name, found, err)
			}
		}
	}
}

func TestFind(t *testing.T) {
	for name, want := range map[string]string{
		"2.21.5": "v2.21.5-1", " V2.21\r\n": "v2.21.5-1", "2.27": "v2.27.7-1", "2.5.6": "v2.5.6-2", "2.27.3.1": "v2.27.3-1", "2.31.2": "v2.31.2-1",
		"2.2": "", "master": "", "--upload-pack=x": "", "abc123": "",
	} {
		if got, err := (Catalog{}).Find(name); got.Tag != want || (err != nil) != (want == "") {
			t.Errorf("(Catalog{}).Find(%q) = %q, %v; want %q", name, got.Tag, err, want)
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
		got, err := (Catalog{}).Choose(Setup{CUDA: dotted.Find(c.cuda), Targets: gencode.ForGPUs(c.gpu)}, Requirements{Version: dotted.Find(c.torch), Symbols: strings.Fields(c.needs)})
		if got.Tag != c.want || c.want == "" && !strings.Contains(err.Error(), c.needs) {
			t.Errorf("%+v: %q, %v", c, got.Tag, err)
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
		{"faults.tsv", "card\teffect\twhat\n9.0\tnote\tx", `no column "card"`},
		{"faults.tsv", "= 2.29.7\tavoid\tx", "line 1: the first line that is no comment must name the columns"},
		{"faults.tsv", "# nccl\teffect\twhat\n= 2.29.7\tavoid\tx", "line 2: the first line"},
		{"faults.tsv", "nccl,effect,what\n", "with tabs between them"},
		{"faults.tsv", "nccl\tnccl\teffect\twhat\n>= 2\t\tnote\tx", `"nccl" is named twice`},
		{"faults.tsv", "effect\twhat\nnote\t\"two\nlines\"", "line 3: the column effect"},
		{"faults.tsv", "cuda\teffect\twhat\n= 12.6.85\tnote\tx", "at most 2 numbers"},
		{"faults.tsv", "nccl\teffect\twhat\n!= 2.29\tnote\tx", "3 numbers after !="},
		{"faults.tsv", "sm\teffect\twhat\n>= 7.0, < 90\tnote\tx", "with a dot in it"},
		{"faults.tsv", "make\teffect\twhat\nTRACE=on\tnote\tx", "the column make"},
		{"faults.tsv", "undeclared\teffect\twhat\nx in ../../etc/x.h\tfails\tx", "the column undeclared"},
		{"faults.tsv", "undeclared\teffect\twhat\nx in x.h\tavoid\tx", "only before a build"},
		{"faults.csv", "nccl,effect,what", "must be named faults.tsv"},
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
	usual, _ := (Catalog{}).Choose(setup, Requirements{})
	if ours.Tag != "v2.30.3-1" || usual.Tag != "v2.29.7-1" {
		t.Errorf("the two catalogs choose %s and %s", ours.Tag, usual.Tag)
	}
}

func TestTheTorchThatIsAdvised(t *testing.T) {
	for _, c := range []struct {
		arch   cpu.Arch
		gpus   []gencode.Capability
		driver string
		want   string
	}{
		{cpu.AMD64, []gencode.Capability{37}, "470.239", "(cu118), torch 2.3.1"},
		{cpu.AMD64, []gencode.Capability{70}, "470.239", "(cu118), torch 2.2 to 2.6"},
		{cpu.AMD64, []gencode.Capability{70}, "580.95", "(cu126), torch 2.6 to 2.14"},
		{cpu.AMD64, []gencode.Capability{70, 120}, "580.95", "(cu128), torch 2.8 to 2.10"},
		{cpu.AMD64, []gencode.Capability{120}, "580.95", "(cu130), torch 2.9 to 2.15"},
		{cpu.AMD64, []gencode.Capability{120}, "570.26", "(cu128), torch 2.7 to 2.11"},
		{cpu.ARM64, []gencode.Capability{121}, "580.95", "(cu130), torch 2.11 to 2.15"},
		{cpu.ARM64, []gencode.Capability{87}, "", ""},
	} {
		got, found := (Catalog{}).TorchFor(c.gpus, dotted.Find(c.driver))
		if c.arch == cpu.Own && (found != (c.want != "") || !strings.HasSuffix(got.String(), c.want)) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestEveryCUDARunsOnItsOwnDriver(t *testing.T) {
	for _, cuda := range (Catalog{}).CUDAs() {
		if !cuda.RunsOn(cuda.DriverForPTX) {
			t.Errorf("CUDA %s is refused on driver %s", cuda.Version, cuda.DriverForPTX)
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

func TestEveryRowOfASitesFaultsApplies(t *testing.T) {
	release, _ := Catalog{}.Find("2.29.7")
	setup := Setup{
		CUDA: dotted.Find("12.6"), GCC: dotted.Find("12.2.0"), Driver: dotted.Find("535.104.05"), Targets: gencode.ForGPUs(86), Make: []string{"TRACE=1"},
	}
	const last = "= 2.29.7\tavoid\tit hangs\n"
	for table, want := range map[string]bool{
		"nccl\teffect\twhat\n= 2.29.3\tavoid\t\"Xid 79\" after an hour\n" + last:      true,
		"nccl\teffect\twhat\tnote\n= 2.29.3\tavoid\tslow\t“urgent” they say\n" + last: true,
		"nccl\teffect\twhat\r= 2.29.7\tavoid\tit hangs\r":                             true,
		"nccl\teffect\twhat\nv2.29.7-1\tavoid\tit hangs":                              true,
		"nccl\teffect\twhat\n= 2.29\tavoid\tit hangs":                                 true,
		"nccl\teffect\twhat\n= 2.28\tavoid\tit hangs":                                 false,
		"cuda\tgcc\tsm\teffect\twhat\n12\t= 12\t= 8\tavoid\tit hangs":                 true,
		"driver\teffect\twhat\n= 535\tavoid\tit hangs":                                true,
		"driver\teffect\twhat\n< 535\tavoid\tit hangs":                                false,
		"make\teffect\twhat\ntrace = 1, NVTX!=0\tavoid\tit hangs":                     true,
		"make\teffect\twhat\nTRACE!=1\tavoid\tit hangs":                               false,
		"gpu\teffect\twhat\nvirtual\tavoid\tit hangs":                                 false,
	} {
		catalog, err := Load(folderWith("faults.tsv", table))
		if f, _ := catalog.Obstacle(release, setup, Avoid); err != nil || (f.What == "it hangs") != want {
			t.Errorf("%q gives %+v, %v", table, f, err)
		}
	}
}
