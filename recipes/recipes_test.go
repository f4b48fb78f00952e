package recipes

import (
	"strings"
	"testing"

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
		{"12.6", 52, "", "", "v2.29.7-1"},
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
