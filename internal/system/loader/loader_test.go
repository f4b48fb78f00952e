package loader_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/system/loader"
)

func TestMain(m *testing.M) { kit.Main(m) }

var layouts = flag.Int("layouts", 20, "how many layouts to compare with the real loader")

// opener opens each argument, and prints the libraries that it then has, in their order.
const opener = `#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
static int show(struct dl_phdr_info* i, size_t size, void* data) { return puts(i->dlpi_name) < 0; }
int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) if (!dlopen(argv[i], RTLD_NOW)) return puts("FAILED") < 0;
  return dl_iterate_phdr(show, 0);
}`

// layout is a random arrangement of copies of a few libraries, with search paths, links and symbol versions.
type layout struct {
	*kit.Shell
	*rand.Rand
	stubs string
}

const libraries, folders = 4, 4

func name(i int) string { return fmt.Sprintf("libgen%d.so", i) }

func (l layout) searchPath(origin bool) string {
	var entries []string
	for range 1 + l.IntN(3) {
		forms := []string{l.Dir + "/d%d", l.Dir + "/d%d/", l.Dir + "/missing%d", l.Dir + "/linked%d", "$ORIGIN/../d%d", "${ORIGIN}/../d%d"}
		if !origin {
			forms = forms[:4]
		}
		entries = append(entries, fmt.Sprintf(forms[l.IntN(len(forms))], l.IntN(folders)))
	}
	return strings.Join(entries, ":")
}

func (l layout) pathFlag() string {
	return []string{"-O0", kit.RPath(l.searchPath(true)), kit.RPath(l.searchPath(true)), kit.RunPath(l.searchPath(true))}[l.IntN(4)]
}

func (l layout) generate() (program string, opened []string) {
	var paths []string
	for d := range folders {
		kit.Check(l.T, os.MkdirAll(l.Path(fmt.Sprint("d", d)), 0o755))
		kit.Check(l.T, os.Symlink(fmt.Sprint("d", d), l.Path(fmt.Sprint("linked", d))))
		for i := range libraries {
			path := l.Path(fmt.Sprintf("d%d/%s", d, name(i)))
			switch roll := l.IntN(20); {
			case roll < 5:
				continue
			case roll < 7 && d > 0:
				kit.Check(l.T, os.Symlink(fmt.Sprintf("../d%d/%s", l.IntN(d), name(i)), path))
			default:
				// One copy in twenty lacks the version that its users demand.
				source, flags := fmt.Sprintf("int f%d(void) { return 0; }\n", i), []string{l.pathFlag(), "-Wl,--version-script=" + l.stubs + "/" + map[bool]string{true: "old", false: "new"}[roll == 7]}
				for j := i + 1; j < libraries; j++ {
					if l.IntN(2) == 0 {
						source, flags = source+kit.Calls(fmt.Sprint("f", j)), append(flags, l.stubs+"/"+name(j))
					}
				}
				paths = append(paths, l.Library(path, source, flags...))
			}
		}
	}
	program = l.Path("bin/opener")
	l.Exec("gcc", l.stubs+"/opener.o", "-o", program, "-ldl", l.pathFlag()).Want(0)
	if l.IntN(3) > 0 {
		l.Env = l.Env.With("LD_LIBRARY_PATH=" + l.searchPath(false))
	}
	if last := l.Path(fmt.Sprintf("d%d/%s", l.IntN(folders), name(libraries-1))); l.IntN(5) == 0 {
		l.Env = l.Env.With("LD_PRELOAD=" + last)
	}
	for range 1 + l.IntN(2) {
		opened = append(opened, append(paths, name(0), name(1), name(2))[l.IntN(len(paths)+3)])
	}
	return program, opened
}

func generated(paths []string) (list []string) {
	for _, path := range paths {
		if strings.Contains(path, "libgen") {
			list = append(list, files.Real(path))
		}
	}
	return list
}

func TestTheModelAgreesWithTheRealLoader(t *testing.T) {
	base := kit.NewShell(t)
	kit.Program(t, "gcc")
	base.Write("stubs/new", "NEW { global: *; };")
	base.Write("stubs/old", "OLD { global: *; };")
	for i := range libraries {
		base.Library("stubs/"+name(i), fmt.Sprintf("int f%d(void) { return 0; }", i), "-Wl,--version-script="+base.Path("stubs/new"))
	}
	base.Exec("gcc", "-c", "-fPIC", base.Write("opener.c", opener), "-o", "stubs/opener.o").Want(0)
	system, loadable := loader.ReadSystem(t.Context(), "/"), 0
	for seed := range uint64(*layouts) {
		l := layout{kit.NewShell(t), rand.New(rand.NewPCG(seed, 1)), base.Path("stubs")}
		program, opened := l.generate()
		real := l.Exec(program, opened...).Want(0).Stdout

		process, fails := loader.Start(system, program, l.Env), false
		for _, name := range opened {
			_, failures := process.Open(name, process.Main, loader.Local)
			fails = fails || len(failures) > 0
		}
		var paths []string
		for _, o := range process.Objects {
			paths, fails = append(paths, o.Path), fails || len(kit.Must(o.UnmetVersions())(t)) > 0
		}
		if fails != strings.Contains(real, "FAILED") || !fails && !slices.Equal(generated(paths), generated(strings.Fields(real))) {
			t.Errorf("seed %d: the model (failure %v) loads %v, and the real loader:\n%s", seed, fails, generated(paths), real)
		}
		if !fails {
			loadable++
		}
	}
	t.Logf("%d layouts, of which %d load", *layouts, loadable)
	if loadable == 0 || loadable == *layouts {
		t.Error("the layouts do not cover both outcomes")
	}
}

func TestTheCacheAgreesWithLdconfig(t *testing.T) {
	listed := kit.NewShell(t).Exec(kit.Program(t, "ldconfig"), "-p").Want(0).Stdout
	cache := loader.ReadSystem(t.Context(), "/").Cache
	first := loader.Cache{}
	for _, m := range slices.Backward(regexp.MustCompile(`(\S+) \(libc6,(?:x86-64|AArch64)(?:, OS ABI[^)]*)?\) => (.*)`).FindAllStringSubmatch(listed, -1)) {
		first[m[1]] = m[2]
	}
	if len(first) == 0 || !maps.Equal(cache, first) {
		t.Errorf("the model has %v, and ldconfig lists:\n%s", cache, listed)
	}
}

func FuzzParseCache(f *testing.F) {
	header := "glibc-ld.so.cache1.1\x01\x00\x00\x00" + strings.Repeat("\x00", 24)
	f.Add([]byte(header + "\x03\x03\x00\x00\x49\x00\x00\x00\x48\x00\x00\x00" + strings.Repeat("\x00", 12) + "/a.so\x00"))
	f.Add([]byte("ld.so-1.7.0\x00\x00\x00\x00\x00" + header))
	f.Fuzz(func(t *testing.T, data []byte) {
		cache, _ := loader.ParseCache(data)
		for name, path := range cache {
			if !strings.Contains(string(data), name+"\x00") || !strings.Contains(string(data), path+"\x00") {
				t.Errorf("%q and %q are not in the file", name, path)
			}
		}
	})
}
