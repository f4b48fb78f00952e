package install

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

// item is what should stand at a path. With no field but path set, nothing should.
type item struct {
	path string       // below the target's base
	from string       // a file or link to copy
	sum  files.Digest // that the copy must have, if it is known
	data []byte
	link string
}

func (it item) removes() bool { return it.from == "" && it.data == nil && it.link == "" }

// docDir is the folder of a prefix that gets the artifact's licences and its manifest.
const docDir = "share/doc/nccl"

// items lists what an install changes, in order.
func (t Target) items(a artifact.Artifact, withRuntime bool, cudaLib string) []item {
	list := t.written(a, withRuntime, cudaLib)
	for _, rel := range t.leftovers(a, withRuntime) {
		list = append(list, item{path: filepath.Join(t.Top, rel)})
	}
	if t.Kind == Wheel {
		list = append(list, t.recordItems(list)...)
	}
	return list
}

// written lists the files that an install writes. The name that the loader looks for comes after all that it needs.
func (t Target) written(a artifact.Artifact, withRuntime bool, cudaLib string) (list []item) {
	below := func(rel string) string { return filepath.Join(t.Top, rel) }
	for _, e := range a.Files {
		top, _, _ := strings.Cut(e.Path, "/")
		it := item{path: below(e.Path), from: filepath.Join(a.Dir, e.Path)}
		if e.Kind != files.Link {
			it.sum = e.SHA256
		}
		switch {
		case files.Within(e.Path, artifact.RuntimeDir):
			if withRuntime {
				list = append(list, it)
			}
		case top == "include" && t.Top != "torch", e.Path == artifact.Selftest, e.Path == artifact.DeviceBitcode:
			list = append(list, it)
		case t.Kind != Prefix, e.Path == "lib/"+artifact.Soname, e.Path == "lib/"+artifact.LinkName, e.Path == artifact.PkgConfig:
		case top == e.Path:
			list = append(list, item{path: filepath.Join(docDir, e.Path), from: it.from, sum: it.sum})
		default:
			list = append(list, it)
		}
	}
	list = append(list, t.buildItems(a, cudaLib)...)
	// In a Python environment the soname is the file itself, so that removing the package that owns it leaves nothing behind.
	soname := item{path: below("lib/" + artifact.Soname), from: a.LibraryPath(), sum: a.SHA256()}
	if t.Kind == Prefix && a.Library != "lib/"+artifact.Soname {
		soname = item{path: soname.path, link: filepath.Base(a.Library)}
	}
	return append(list, soname, item{path: below("lib/" + artifact.LinkName), link: artifact.Soname})
}

// buildItems lists the files by which CMake and pkg-config find NCCL in a prefix, and the manifest, from which
// `env -toolchain` learns what built it. They are of no use without headers.
func (t Target) buildItems(a artifact.Artifact, cudaLib string) (list []item) {
	if t.Kind != Prefix || !hasHeaders(a) && !t.keepsHeaders(a) {
		return nil
	}
	for _, f := range a.BuildFiles(artifact.Layout{Prefix: t.Base, CUDALib: cudaLib}) {
		list = append(list, item{path: f.Path, data: f.Data, link: f.Link})
	}
	return append(list, item{path: filepath.Join(docDir, artifact.ManifestFile), from: filepath.Join(a.Dir, artifact.ManifestFile)})
}

// hasBuildItems reports whether an install wrote each of them. An install of version 0.1 may not have.
func (t Target) hasBuildItems(r *record, a artifact.Artifact) bool {
	return !slices.ContainsFunc(t.buildItems(a, ""), func(it item) bool {
		// A record has the path with the links among its folders resolved.
		return !slices.ContainsFunc(r.Changes, func(c change) bool { return filepath.Base(c.Path) == filepath.Base(it.path) })
	})
}

// listsLibrary reports whether a row of a RECORD names NCCL itself. A package may have a like name and not own it.
func listsLibrary(row []string) bool {
	return strings.HasPrefix(row[0], wheelTop+"/lib/"+artifact.LinkName)
}

// recordItems rewrites the RECORD of each wheel that owns NCCL, so that `pip uninstall` removes our files with its own.
func (t Target) recordItems(ours []item) (list []item) {
	for _, p := range pyenv.NCCLPackages(t.Base) {
		rows, err := p.Rows()
		if err != nil || t.Top != wheelTop || !slices.ContainsFunc(rows, listsLibrary) {
			continue
		}
		for _, it := range ours {
			rows = slices.DeleteFunc(rows, func(row []string) bool { return row[0] == it.path })
			if info, err := os.Stat(it.from); err == nil {
				sum, _ := files.Hash(it.from)
				rows = append(rows, []string{it.path, pyenv.RecordHash(sum), strconv.FormatInt(info.Size(), 10)})
			} else if !it.removes() {
				rows = append(rows, []string{it.path, "", ""})
			}
		}
		var text bytes.Buffer
		if csv.NewWriter(&text).WriteAll(rows) == nil {
			list = append(list, item{path: strings.TrimPrefix(p.Record, t.Base+"/"), data: text.Bytes()})
		}
	}
	return list
}
