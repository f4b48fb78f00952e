package dist

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/system/wheel"
)

const (
	project     = "ncclbuild"
	summary     = "Builds NVIDIA's NCCL for your GPUs and installs it for Python"
	description = "ncclbuild builds NCCL for the GPUs that you have, gets the same bytes every\n" +
		"time, and installs the library where your Python loads it.\n\n" +
		"It is under the Apache License 2.0. The Go modules in it have their own\n" +
		"licences, whose texts are in this package.\n\n"

	licenceFile    = "LICENSE.txt"
	thirdPartyFile = "THIRD-PARTY-LICENSES.txt"

	// Where programs look for these, below /usr or the top of a Python environment.
	manFolder           = "share/man/man1/"
	bashCompletion      = "share/bash-completion/completions/ncclbuild"
	fishCompletion      = "share/fish/vendor_completions.d/ncclbuild.fish"
	zshCompletion       = "share/zsh/site-functions/_ncclbuild"
	debianZshCompletion = "share/zsh/vendor-completions/_ncclbuild"
)

// wheel puts the binary itself into the environment's bin, with no Python launcher, so that it runs even when that
// environment's Python is broken. A static binary needs no C library, so one wheel serves both glibc and musl.
func (c contents) wheel(arch cpu.Arch, binary string) output {
	w := wheel.Wheel{Name: project, Version: c.revision.version(), Summary: summary, Description: c.description()}
	for _, platform := range []string{"manylinux2014", "manylinux_2_17", "musllinux_1_1"} {
		w.Platforms = append(w.Platforms, platform+"_"+arch.GNU())
	}
	w.Files = []wheel.File{{Path: w.Data() + "scripts/" + project, Kind: files.Executable, From: binary}}
	add := func(path string, data []byte) {
		w.Files = append(w.Files, wheel.File{Path: path, Kind: files.Regular, Data: data})
	}
	top := w.Data() + "data/"
	for _, name := range slices.Sorted(maps.Keys(c.manPages)) {
		add(top+manFolder+name, c.manPages[name])
	}
	add(top+bashCompletion, c.completions["bash"])
	add(top+fishCompletion, c.completions["fish"])
	add(top+zshCompletion, c.completions["zsh"])
	add(w.Licences()+licenceFile, c.licence)
	add(w.Licences()+thirdPartyFile, c.thirdParty)
	return output{w.FileName(), w.Write}
}

func (c contents) deb(arch cpu.Arch, binary string) output {
	p := c.systemPackage(arch, binary)
	p.Section = "devel"
	p.Files = append(p.Files,
		packages.File{Path: "/usr/" + debianZshCompletion, Data: c.completions["zsh"]},
		// Slim images keep only the file of this name, so it holds every licence.
		packages.File{Path: "/usr/share/doc/ncclbuild/copyright", Data: slices.Concat(c.licence, []byte("\n"), c.thirdParty)})
	return prepare(p, packages.Deb, filepath.Dir(binary))
}

func (c contents) rpm(arch cpu.Arch, binary string) output {
	p := c.systemPackage(arch, binary)
	p.Files = append(p.Files,
		packages.File{Path: "/usr/" + zshCompletion, Data: c.completions["zsh"]},
		packages.File{Path: "/usr/share/licenses/ncclbuild/" + licenceFile, Data: c.licence, Licence: true},
		packages.File{Path: "/usr/share/licenses/ncclbuild/" + thirdPartyFile, Data: c.thirdParty, Licence: true})
	return prepare(p, packages.RPM, filepath.Dir(binary))
}

// systemPackage describes what a deb and an rpm share. It requires nothing, since a node that only installs needs no compiler.
func (c contents) systemPackage(arch cpu.Arch, binary string) packages.Package {
	p := packages.Package{
		Name: project, Version: c.revision.version(), Release: "1", Arch: arch, Time: c.revision.Time,
		Summary: summary, Description: c.description(), Maintainer: project, Licence: "Apache-2.0",
		Files: []packages.File{
			{Path: "/usr/bin/" + project, From: binary, Executable: true},
			{Path: "/usr/" + bashCompletion, Data: c.completions["bash"]},
			{Path: "/usr/" + fishCompletion, Data: c.completions["fish"]},
		},
	}
	for name, page := range c.manPages {
		p.Files = append(p.Files, packages.File{Path: "/usr/" + manFolder + name + ".gz", Data: compress(page)})
	}
	return p
}

func prepare(p packages.Package, format packages.Format, scratch string) output {
	return output{p.FileName(format), func(w io.Writer) error { return p.Write(w, format, scratch) }}
}

// looseLicences go with the bare binaries.
func (c contents) looseLicences() []output {
	text := func(name string, data []byte) output {
		return output{project + "-" + name, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		}}
	}
	return []output{text(licenceFile, c.licence), text(thirdPartyFile, c.thirdParty)}
}

func (c contents) description() string { return description + c.revision.sentence() + "\n" }

func compress(data []byte) []byte {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(data) // writing to memory cannot fail
	_ = packer.Close()
	return packed.Bytes()
}
