package lockfile

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ncclbuild/internal/artifact/spec"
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
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, saved := range map[string]string{
		"clean": clean, "CRLF and BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": utf16, "no last newline": strings.TrimSpace(clean),
		"spaces": strings.NewReplacer(" ", " \t", "\n", "  \n\n  ").Replace(clean), "case": strings.NewReplacer("format", "Format", "[inputs]", "[INPUTS]", "sm_", "SM_").Replace(clean),
	} {
		if f, err := Parse([]byte(saved)); err != nil || string(f.Bytes()) != clean || f.Toolkit.Empty() {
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
	toolkit, toolkitErr := f.Toolkit.Download()
	compiler, compilerErr := f.Compiler.Download()
	if err := errors.Join(toolkitErr, compilerErr); err != nil {
		t.Fatal(err)
	}
	if toolkit.From() != "NVIDIA" || toolkit.Size() != 33130468 || len(f.Compiler.Files) != 19 || !compiler.HasCompiler() {
		t.Errorf("the toolkit is %+v, and the compiler %+v", toolkit, compiler)
	}
}

func TestRefused(t *testing.T) {
	clean := sample(t)
	for want, text := range map[string]string{
		"were edited":    strings.Replace(clean, "fast on", "fast off", 1),
		"has format 3":   strings.Replace(clean, "format 1", "format 3", 1),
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
	f.Spec = spec.Decode(append(f.Spec.Lines(), "make TRACE=1"))
	if again, err := Parse(f.Bytes()); err != nil || again.Spec.Key() != f.Spec.Key() {
		t.Errorf("%v\n%s", err, again.Bytes())
	}
}
