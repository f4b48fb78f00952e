package lockfile

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/toolchain"
)

// The sample is of format 1. It must open in every later release, and so is never changed.
func sample(t testing.TB) string {
	data, err := os.ReadFile("testdata/format-1.lock")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	written := strings.NewReplacer("format 1", "format 2", "[conda-forge]", "[toolkit from conda-forge]").Replace(clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, saved := range map[string]string{
		"clean": clean, "CRLF and BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": utf16, "no last newline": strings.TrimSpace(clean),
		"spaces": strings.NewReplacer(" ", " \t", "\n", "  \n\n  ").Replace(clean), "case": strings.NewReplacer("format", "Format", "[inputs]", "[INPUTS]", "sm_", "SM_").Replace(clean),
	} {
		if f, err := Parse([]byte(saved)); err != nil || string(f.Bytes()) != written || f.Toolkit.Empty() {
			t.Errorf("%s: %v\n%s", name, err, f.Bytes())
		}
	}
}

// This sample is of format 2, and is never changed either.
func TestTheHashesOfDownloads(t *testing.T) {
	const path = "testdata/format-2.lock"
	saved, _ := os.ReadFile(path)
	f, err := Read(path)
	if err != nil || !bytes.Equal(f.Bytes(), saved) {
		t.Fatalf("%v\n%s", err, f.Bytes())
	}
	toolkit, toolkitErr := toolchain.DownloadOf(f.Toolkit)
	compiler, compilerErr := toolchain.DownloadOf(f.Compiler)
	if err := errors.Join(toolkitErr, compilerErr); err != nil {
		t.Fatal(err)
	}
	if toolkit.From() != "NVIDIA" || toolkit.Size() != 33130468 || len(f.Compiler.Files) != 19 || !compiler.HasCompiler() {
		t.Errorf("the toolkit is %+v, and the compiler %+v", toolkit, compiler)
	}
}

// This sample is of format 3, and is never changed either.
func TestPatchesAreCarriedByteForByte(t *testing.T) {
	saved, err := os.ReadFile("testdata/format-3.lock")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(saved)
	const patch = "--- /dev/null\n+++ b/src/Note.h\n@@ -0,0 +1,3 @@\n+\t// \"Caf\xc3\xa9\"  \\n \n+\n+# [artifact]\n"
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n  ")} {
		f, err := Parse([]byte(text))
		if err != nil || string(f.Bytes()) != clean || len(f.Patches) != 1 || f.Patches[0].Name != "my fix.patch" || string(f.Patches[0].Text) != patch {
			t.Errorf("%v: %q", err, f.Patches)
		}
	}
	for _, damaged := range []string{strings.Replace(clean, "Note.h", "note.h", 1), clean[:strings.Index(clean, "[patch")], clean[:strings.Index(clean, `"+#`)]} {
		if _, err := Parse([]byte(damaged)); err == nil || !strings.Contains(err.Error(), "its patches were edited or cut short") {
			t.Error(err)
		}
	}
}

func TestRefused(t *testing.T) {
	clean := sample(t)
	for want, text := range map[string]string{
		"were edited":    strings.Replace(clean, "fast on", "fast off", 1),
		"64 KiB":         clean + strings.Repeat("#\n", 40000),
		"has format 4":   strings.Replace(clean, "format 1", "format 4", 1),
		"not a complete": clean[:strings.Index(clean, "[artifact]")],
		"not understood": strings.Replace(clean, "[conda-forge]", "[conda-forge]\n--channel=other", 1),
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample(f)))
	withPatch, _ := os.ReadFile("testdata/format-3.lock")
	f.Add(withPatch)
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := Parse(data)
		if err != nil {
			return
		}
		if again, err := Parse(first.Bytes()); err != nil || !bytes.Equal(again.Bytes(), first.Bytes()) {
			t.Errorf("it does not read back: %v", err)
		}
	})
}

func TestHashedTextKeepsItsLetterCase(t *testing.T) {
	f, err := Parse([]byte(sample(t)))
	if err != nil {
		t.Fatal(err)
	}
	f.Spec, _ = spec.Read(append(f.Spec.Lines(), "make TRACE=1"))
	if again, err := Parse(f.Bytes()); err != nil || again.Spec.Key() != f.Spec.Key() {
		t.Errorf("%v\n%s", err, again.Bytes())
	}
}
