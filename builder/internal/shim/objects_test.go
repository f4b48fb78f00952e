package shim_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/builder/internal/shim"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// writesFresh stands in for a compiler that reads only its source.
const writesFresh = `#!/bin/sh
for word; do
  case $previous in -o) echo fresh > "$word";; -MF) echo "a.o: a.cc" > "$word";; esac
  previous=$word
done
`

// TestObjectsOfFormat1 uses a sample that must never be changed. Its one object says "stored".
func TestObjectsOfFormat1(t *testing.T) {
	for name, c := range map[string]struct{ source, damaged, variable, want string }{
		"as it is":                           {want: "stored"},
		"another source":                     {source: "int patched;\n", want: "fresh"},
		"a variable that a makefile exports": {variable: "CPATH=mine", want: "fresh"},
		"a changed object":                   {damaged: "0", want: "fresh"},
		"a changed manifest":                 {damaged: "entry.json", want: "fresh"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &kit.Shell{T: t, Dir: files.Real(t.TempDir())}
			config := shim.Config{Salt: "salt", Cache: s.Path("cache"), FromStore: s.Path("objects")}
			config.Tools = shim.Tools{Home: s.Path("tools/home"), Include: s.Path("tools/include"), CXX: s.Write("tools/c++", writesFresh)}
			kit.Check(t, os.CopyFS(config.FromStore, os.DirFS("testdata/objects-1")))
			kit.Check(t, shim.CheckExported(config.FromStore))
			if c.damaged != "" {
				s.Write(files.Glob(config.FromStore, "*/*/"+c.damaged)[0], "{}")
			}
			s.Write("a.cc", "int a;\n"+c.source)
			s.Env = []string{kit.Must(shim.Install(s.Dir, config, nil))(t), "PATH=" + kit.SystemPath, cmp.Or(c.variable, "UNUSED=1")}
			s.Exec(filepath.Join(s.Dir, "bin", shim.CXX), "-c", "a.cc", "-o", "a.o").Want(0)

			events := shim.Events(s.Dir)
			isStored, isCached := events[0].FromStore, shim.ObjectsOf(events).AreIn(config.Cache)
			if got := strings.TrimSpace(string(kit.Must(os.ReadFile(s.Path("a.o")))(t))); got != c.want || isStored != (got == "stored") || isCached == isStored {
				t.Errorf("the object is %q, from the store: %t, in the cache: %t", got, isStored, isCached)
			}
		})
	}
	if shim.CheckExported(t.TempDir()) == nil {
		t.Error("a folder with no format is accepted")
	}
}
