package packages_test

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/dev/kit"
)

var formats = []packages.Format{packages.Deb, packages.RPM}

var longPath = "/usr/share/tool/" + strings.Repeat("long name ", 12) + "é"

func sample() packages.Package {
	return packages.Package{
		Name: "tool", Version: "1.2~rc1", Release: "1", Arch: cpu.Own, Maintainer: "the tests", Licence: "MIT",
		Summary: "A tool", Description: "First paragraph.\n\nSecond paragraph.\n",
		Files: []packages.File{
			{Path: "/usr/bin/tool", Data: []byte("#!/bin/sh\n"), Executable: true},
			{Path: "/usr/bin/alias", Link: "tool"},
			{Path: "/usr/share/tool/empty"},
			{Path: "/usr/share/tool.txt", Data: []byte("odd"), Licence: true},
			{Path: longPath, Data: []byte("long")},
		},
	}
}

func encode(t testing.TB, p packages.Package, format packages.Format) []byte {
	var data bytes.Buffer
	scratch := t.TempDir()
	kit.Check(t, p.Write(&data, format, scratch))
	if left := kit.Must(os.ReadDir(scratch))(t); len(left) > 0 {
		t.Errorf("%s is left behind", left[0].Name())
	}
	return data.Bytes()
}

func TestTheRealToolsReadThePackages(t *testing.T) {
	run := func(program string, args ...string) kit.Result {
		return kit.Finish(t, exec.Command(kit.Program(t, program), args...))
	}
	save := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "package")
		kit.Check(t, os.WriteFile(path, data, 0o644))
		return path
	}
	deb, root := save(encode(t, sample(), packages.Deb)), t.TempDir()
	run("dpkg-deb", "--field", deb).Want(0, "Version: 1.2~rc1-1\n", "Description: A tool\n First paragraph.\n .\n Second paragraph.")
	run("dpkg-deb", "--contents", deb).Want(0, "-rwxr-xr-x root/root", "./usr/bin/alias -> tool")
	run("dpkg-deb", "--extract", deb, root).Want(0)
	run("cat", root+longPath, root+"/usr/share/tool/empty", root+"/usr/share/tool.txt").Want(0, "longodd")

	data := encode(t, sample(), packages.RPM)
	rpm := func(args ...string) kit.Result { return run("rpm", append(args, "--dbpath", root+"/db")...) }
	rpm("-Kv", save(data)).Want(0, "Header SHA256 digest: OK", "Payload SHA256 digest: OK")
	rpm("-qip", save(data)).Want(0, "Version     : 1.2~rc1", "Packager    : the tests", "Second paragraph.")
	rpm("-qlvp", save(data)).Want(0, "/usr/bin/alias -> tool", "/usr/share/tool\n").Without("/usr/bin\n")
	rpm("-qp", "--licensefiles", save(data)).Want(0, "/usr/share/tool.txt")
	rpm("-qp", "--requires", save(data)).Want(0, "rpmlib(TildeInVersions)").Without("ldconfig")
	data[len(data)-20] ^= 1
	rpm("-Kv", save(data)).Want(1, "Payload SHA256 digest: BAD")
}

func TestTheOrderOfFilesDoesNotMatter(t *testing.T) {
	other := sample()
	other.Files = append(other.Files[2:], other.Files[:2]...)
	for _, format := range formats {
		if !bytes.Equal(encode(t, sample(), format), encode(t, other, format)) {
			t.Errorf("two %ss differ", format)
		}
	}
}

func TestALargeFileIsNotHeldInMemory(t *testing.T) {
	const size = 64 << 20
	large := filepath.Join(t.TempDir(), "large")
	f := kit.Must(os.Create(large))(t)
	kit.Must(io.CopyN(f, rand.NewChaCha8([32]byte{}), size))(t)
	kit.Check(t, f.Close())
	p := sample()
	p.Files = append(p.Files, packages.File{Path: "/usr/lib/large", From: large})
	for _, format := range formats {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		kit.Check(t, p.Write(io.Discard, format, t.TempDir()))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
			t.Errorf("writing a %s allocated %d MiB", format, allocated>>20)
		}
	}
}

func TestBadDescriptionsAreRefused(t *testing.T) {
	with := func(file packages.File) func(*packages.Package) {
		return func(p *packages.Package) { p.Files = append(p.Files, file) }
	}
	for want, spoil := range map[string]func(*packages.Package){
		"name of a package":    func(p *packages.Package) { p.Name = "My Tool" },
		"version of a package": func(p *packages.Package) { p.Version = "v1" },
		"processor":            func(p *packages.Package) { p.Arch = "vax" },
		"more than one line":   func(p *packages.Package) { p.Summary = "a\nEssential: yes" },
		"no files":             func(p *packages.Package) { p.Files = nil },
		"a file named":         with(packages.File{Path: "/usr/../etc/x"}),
		"twice":                with(packages.File{Path: "/usr/bin/tool"}),
		"as a folder":          with(packages.File{Path: "/usr/bin/tool/x"}),
		"no such file":         with(packages.File{Path: "/x", From: "absent"}),
	} {
		for _, format := range formats {
			p := sample()
			spoil(&p)
			if err := p.Write(io.Discard, format, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want an error with %q", format, err, want)
			}
		}
	}
}

// FuzzMaintainer cuts packages short and appends other bytes.
func FuzzMaintainer(f *testing.F) {
	whole := [][]byte{encode(f, sample(), packages.Deb), encode(f, sample(), packages.RPM)}
	for cut := 0; cut < 1500; cut += 37 {
		f.Add(uint16(cut), []byte("\xff\xff\xff\xff\xff\xff\xff\xff"))
	}
	f.Add(uint16(1<<16-1), []byte{})
	f.Fuzz(func(t *testing.T, cut uint16, tail []byte) {
		for _, data := range whole {
			kept := data[:min(int(cut), len(data))]
			got := packages.Maintainer(bufio.NewReader(io.MultiReader(bytes.NewReader(kept), bytes.NewReader(tail))))
			if len(kept) == len(data) && got != "the tests" {
				t.Errorf("the maintainer is %q", got)
			}
		}
	})
}
