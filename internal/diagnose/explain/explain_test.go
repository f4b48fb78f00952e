package explain

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func explained(t *testing.T, log string) Report {
	t.Helper()
	report, err := Log(strings.NewReader(log))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func hardWrap(s string, width int) (wrapped string) {
	for runes := []rune(s); len(runes) > 0; runes = runes[min(width, len(runes)):] {
		wrapped += string(runes[:min(width, len(runes))]) + "\n"
	}
	return wrapped
}

func TestEverySampleHoweverItWasSaved(t *testing.T) {
	const before, after = "[12/300] Building CXX object a.o\n", "\nmake: *** [Makefile:25: src.build] Error 2\n"
	for _, e := range knowledge() {
		want := explained(t, e.sample).Findings
		if len(want) != 1 || want[0].Message != e.finding(e.match.FindStringSubmatch(clean([]byte(e.sample)))).Message || strings.Contains(want[0].Fix, "${") {
			t.Errorf("%s: its sample gives %+v", e.kind, want)
			continue
		}
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(before + e.sample + after)
		words := strings.Fields(e.sample)
		half := len(words) / 2
		for name, log := range map[string]string{
			"colour":      before + "\x1b[01m\x1b[K" + strings.ReplaceAll(e.sample, " ", "\x1b[m\x1b[K \x1b[31m") + after,
			"CRLF":        "\ufeff" + strings.ReplaceAll(before+e.sample+after, "\n", "\r\n"),
			"CR":          strings.ReplaceAll(before+e.sample+after, "\n", "\r"),
			"UTF-16":      utf16,
			"quotes":      before + strings.NewReplacer("'", "’", `"`, "“").Replace(e.sample) + after,
			"ranks":       before + "[rank1]: " + e.sample + after,
			"wrapped":     before + hardWrap(e.sample, 80) + after,
			"interleaved": before + strings.Join(words[:half], " ") + "\n" + before + "   " + strings.Join(words[half:], " ") + after,
			"block edge":  strings.Repeat("x\n", (blockSize-20)/2) + hardWrap(e.sample, 80),
		} {
			if got := explained(t, log).Findings; len(got) == 0 || got[0].Kind != e.kind {
				t.Errorf("%s, %s: %+v", e.kind, name, got)
			}
		}
	}
}

func TestKnownCases(t *testing.T) {
	for message, want := range map[string]string{
		"libtorch_cuda.so: undefined symbol: ncclRedOpDes\ntroy":                                     "came with NCCL 2.11.4",
		"undefined symbol: ncclCommResume":                                                           "install -tag=2.29.7",
		"undefined symbol: ncclCommRegister":                                                         "NCCL 2.19.1",
		"undefined symbol: cublasLtGetStatusString":                                                  "will not help",
		"no kernel image is available for execution on the device":                                   "no code for this GPU",
		`"__is_nothrow_new_constructible" is not a function or static data member`:                   "too new",
		"g++: fatal error: Killed signal terminated program cc1plus":                                 "out of memory",
		"./generate.py: Permission denied\nnvlink error : Undefined reference to 'ncclDevFuncTable'": "could not run",
	} {
		if got := explained(t, message).Findings; len(got) != 1 || !strings.Contains(got[0].Message+got[0].Fix, want) {
			t.Errorf("%q: %+v", message, got)
		}
	}
}

func TestNoMatchShowsTheFirstError(t *testing.T) {
	got := explained(t, "g++ -Werror -c error.cc\nwarning: unused\n"+strings.Repeat("y", 3*maxLine)+"\na.cc:1:2: error: boom\nb.cc:1:2: error: 'current' was not declared in this scope\n")
	if len(got.Findings) != 0 || got.FirstError != "a.cc:1:2: error: boom" || got.FirstErrorLine != 4 {
		t.Errorf("%+v", got)
	}
}

func BenchmarkLog(b *testing.B) {
	chunk := bytes.Repeat([]byte("[1234/7000] Building CUDA object caffe2/CMakeFiles/torch_cuda.dir/__/aten/src/ATen/native/cuda/Reduce.cu.o\n"), 10000)
	b.SetBytes(int64(16 * len(chunk)))
	for b.Loop() {
		var readers []io.Reader
		for range 16 {
			readers = append(readers, bytes.NewReader(chunk))
		}
		if _, err := Log(io.MultiReader(readers...)); err != nil {
			b.Fatal(err)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte("\x1b[31ma.cc:1:2: error: boom\r\n[rank0]: undefined symbol: ncclComm\nRegister\n"))
	f.Add([]byte("\xff\xfee\x00r\x00r\x00o\x00r\x00:\x00"))
	f.Fuzz(func(t *testing.T, log []byte) {
		report, err := Log(bytes.NewReader(log))
		if err != nil || slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.Fix == "" || f.Line < 1 }) {
			t.Errorf("%+v, %v", report, err)
		}
	})
}
