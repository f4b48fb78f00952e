package gencode

import (
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	const kepler = "-gencode=arch=compute_30,code=sm_30;-gencode=arch=compute_35,code=sm_35"
	for _, c := range []struct {
		dialect Dialect
		want    string
		inputs  []string
	}{
		{Usual, "sm_37", []string{"k80", "Tesla K80", " K80\r\n", "\ufeff3.7", "“k80”"}},
		{Usual, "sm_70", []string{"7.0", "70", "sm_70", "SM70", "Tesla V100", "v100", "Tesla V100-SXM2-32GB", "Volta"}},
		{Usual, "sm_70, compute_70", []string{"7.0+PTX", "v100+ptx", "sm_70,compute_70", "70-real;70-virtual", "-arch=sm_70"}},
		{Usual, "sm_70, sm_90, compute_90", []string{"v100,h100"}},
		{Usual, "sm_60, sm_61", []string{"pascal", "6.1,6.0", "p100 gtx 1080 ti", "[60, 61]"}},
		{Usual, "sm_70, sm_80, compute_80", []string{"7.0;8.0+PTX", "8.0 + ptx; 7.0"}},
		{Usual, "sm_70, sm_80", []string{"A100 80GB, V100", "70-real;80"}},
		{Usual, "sm_89", []string{"RTX 4090", "rtx4090", "L4", "ada"}},
		{Usual, "sm_70", []string{"70-real", "--generate-code arch=compute_70,code=sm_70"}},
		{Usual, "sm_90a, compute_90a", []string{"9.0a", `-gencode arch=compute_90a,code=\"sm_90a,compute_90a\"`, "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]"}},
		{Usual, "sm_120, compute_120", []string{"12.0", "120"}},
		// Case 6.
		{Usual, "sm_30, sm_35", []string{kepler, strings.ReplaceAll(kepler, "gencode=", "gencode;"), "‘" + kepler + "’", strings.ReplaceAll(kepler, "-", "–")}},
		{Torch, "sm_70, sm_80", []string{"7.0 8.0", "7.0;8.0+PTX"}},
		{Torch, "sm_60, sm_61", []string{"Pascal"}},
		{Torch, "sm_80, sm_90, compute_90", []string{"8.0+PTX 9.0+PTX"}},
		{CMake, "sm_70, sm_80, compute_90", []string{"70;80-real;90-virtual", "70-virtual;80;90-virtual"}},
		{Flags, "sm_75", []string{"-gencode=arch=compute_70,code=sm_75"}},
	} {
		for _, input := range c.inputs {
			if got, err := Parse(input, c.dialect); err != nil || got.Codes.Names() != c.want {
				t.Errorf("Parse(%q, %d) = %q, %v; want %q", input, c.dialect, got.Codes.Names(), err, c.want)
			}
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, input := range []string{
		"", ";", "7", "rtx", "GT 730", "70; rm -rf x", "$(id)", "sm_70 -Xcompiler -O0", "-gencode=arch=compute_80,code=sm_70", strings.Repeat("70;", MaxLength),
	} {
		if got, err := Parse(input, Usual); err == nil {
			t.Errorf("Parse(%.40q) = %v", input, got.Codes)
		}
	}
}

func TestFit(t *testing.T) {
	cuda114 := Abilities{Capabilities: []Capability{35, 37, 70, 72, 75, 80, 86, 87}}
	for input, want := range map[string]string{"89": "sm_86", "70+ptx": "sm_70, compute_70", "90": "", "30": "", "86a": "", "all-major": "sm_35, sm_70, sm_80",
		"all": "sm_35, sm_37, sm_70, sm_75, sm_80, sm_86"} {
		request, _ := Parse(input, Usual)
		if got, notes, err := request.Fit(cuda114, nil); got.Names() != want || (err != nil) != (want == "") || (len(notes) > 0) != (input == "89") {
			t.Errorf("%s: %q, %q, %v; want %q", input, got.Names(), notes, err, want)
		}
	}
}

func TestServes(t *testing.T) {
	for _, c := range []struct {
		targets string
		gpu     Capability
		want    Support
	}{
		{"80-real", 86, MachineCode}, {"86-real", 80, NoCode}, {"80-real", 90, NoCode}, {"80", 90, NoCode}, {"80+ptx", 90, OnlyPTX},
		{"80-real", 87, NoCode}, {"90a", 100, NoCode}, {"100f", 103, MachineCode}, {"100f", 120, NoCode},
	} {
		if request, _ := Parse(c.targets, Usual); request.Codes.Serves(c.gpu) != c.want {
			t.Errorf("%s on %s: %d, want %d", c.targets, c.gpu, request.Codes.Serves(c.gpu), c.want)
		}
	}
}

func TestEveryModelIsFoundByItsIDAndName(t *testing.T) {
	for _, m := range models() {
		if got := ByName(m.name); got != m.capability && len(lookUpName(m.name)) < 2 {
			t.Errorf("ByName(%q) = %s, want %s", m.name, got, m.capability)
		}
	}
	if ByName("NVIDIA A100-SXM4-80GB MIG 1g.10gb") != 80 {
		t.Error("a MIG device is not recognised")
	}
	for id, want := range map[uint16]Capability{0x102d: 37, 0x1df1: 70, 0x0001: 0} {
		if _, got := ByDeviceID(id); got != want {
			t.Errorf("ByDeviceID(%04x) = %s, want %s", id, got, want)
		}
	}
}

// FuzzParse holds that whatever is accepted becomes flags that are safe for make and mean the same when read again.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"7.0;8.0+PTX", "Tesla K80", "-gencode=arch=compute_70,code=[sm_75,compute_70]", "-arch=compute_70 -code=sm_70"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		first, err := Parse(input, Usual)
		if err != nil || len(first.Codes) == 0 {
			return
		}
		flags := first.Codes.String()
		if again, err := Parse(flags, Flags); err != nil || !slices.Equal(again.Codes, first.Codes) || strings.ContainsAny(flags, "$`;\"'\n") {
			t.Errorf("%q gives %q, which reads as %v, %v", input, flags, again.Codes, err)
		}
	})
}
