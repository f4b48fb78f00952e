package export

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/repository/provenance"
)

const (
	maintainer = "ncclbuild"
	homepage   = "https://developer.nvidia.com/nccl"
	docFolder  = "/usr/share/doc"
)

// contents is an artifact laid out below /usr, and sorted as system packages divide it.
type contents struct {
	Build
	runtime, development, static []packages.File
	licences                     []packages.File // with plain names for paths, like the documents
	documents                    []packages.File
}

// layOut sorts the files of an artifact. Lib is the distribution's folder for libraries, below /usr.
func layOut(a Build, lib string) (contents, error) {
	if !a.Version.Known() {
		return contents{}, fault.Failed("a package needs a version, and this build's source states none").Fix("use -format=tarball")
	}
	c := contents{Build: a}
	for _, e := range a.Files {
		file, err := packageFile(a.Artifact, e, lib)
		if err != nil {
			return c, err
		}
		switch {
		case !strings.Contains(e.Path, "/"):
			c.licences = append(c.licences, packages.File{Path: e.Path, From: file.From, Licence: true})
		case e.Path == a.Library, e.Path == "lib/"+artifact.Soname, files.Within(e.Path, artifact.RuntimeDir):
			c.runtime = append(c.runtime, file)
		case e.Path == artifact.StaticLibrary:
			c.static = append(c.static, file)
		default:
			c.development = append(c.development, file)
		}
	}
	for _, f := range a.BuildFiles(artifact.Layout{Prefix: "/usr", Lib: lib}) {
		file := packages.File{Path: path.Join("/usr", f.Path), Data: f.Data, Link: f.Link}
		c.development = slices.DeleteFunc(c.development, func(own packages.File) bool { return own.Path == file.Path })
		if f.Link == path.Base(artifact.StaticLibrary) {
			c.static = append(c.static, file)
		} else {
			c.development = append(c.development, file)
		}
	}
	documents, err := provenance.Documents(a.Artifact)
	for _, d := range documents {
		c.documents = append(c.documents, packages.File{Path: d.Name, Data: d.Data})
	}
	c.documents = append(c.documents, packages.File{Path: artifact.ManifestFile, From: filepath.Join(a.Dir, artifact.ManifestFile)})
	return c, err
}

func packageFile(a artifact.Artifact, e files.Entry, lib string) (file packages.File, err error) {
	file.Path = path.Join("/usr", e.Path)
	if below, inLib := strings.CutPrefix(e.Path, "lib/"); inLib {
		file.Path = path.Join("/usr", lib, below)
	}
	if e.Kind == files.Link {
		file.Link, err = os.Readlink(filepath.Join(a.Dir, e.Path))
		return file, err
	}
	file.From, file.Executable = filepath.Join(a.Dir, e.Path), e.Kind == files.Executable
	return file, nil
}

// newPackage describes one of the packages. The licences and the documents go into a folder of its name.
func (c contents) newPackage(name, summary string, list []packages.File) packages.Package {
	p := packages.Package{
		Name: name, Source: "nccl", Version: c.Version.String(), Release: c.release(), Arch: c.CPU(),
		Summary: summary, Description: c.description(), Maintainer: maintainer, Homepage: homepage, Files: slices.Clone(list),
		Time: c.date(),
	}
	if c.Partial() {
		p.Summary += " (partial build)"
	} else {
		p.StandsInFor = p.Version + "-" + c.nvidiasRelease()
	}
	for _, file := range slices.Concat(c.licences, c.documents) {
		file.Path = path.Join(docFolder, name, file.Path)
		p.Files = append(p.Files, file)
	}
	return p
}

func (c contents) description() string {
	description := "NCCL moves and reduces data between NVIDIA GPUs, in one machine or many.\n" +
		"This package was built by ncclbuild, and not by NVIDIA.\n\n"
	if c.Partial() {
		description += "It was built with -only. The kernels that were left out do nothing, silently.\n\n"
	}
	return description + fmt.Sprintf("GPU code: %s\nPatches: %d\nKey: %s\n", c.Targets().Names(), len(c.Spec.Settings().Patches), c.Key)
}

// hasCUDARuntime reports whether the artifact carries a copy of the shared CUDA runtime.
func (c contents) hasCUDARuntime() bool {
	return slices.ContainsFunc(c.Files, func(e files.Entry) bool { return files.Within(e.Path, artifact.RuntimeDir) })
}

func prepare(format packages.Format, scratch string, list ...packages.Package) (prepared []File) {
	for _, p := range list {
		prepared = append(prepared, File{p.FileName(format), func(w io.Writer) error { return p.Write(w, format, scratch) }})
	}
	return prepared
}
