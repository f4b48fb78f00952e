// Package lockfile reads and writes the file that pins a build.
package lockfile

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/toolchain"
)

// Format is the version of the file.
const Format = 1

// MaxSize is the size of the largest file that is read.
const MaxSize = 64 << 10

// DefaultName is where lock writes unless it is told otherwise.
const DefaultName = "ncclbuild.lock"

// File is a lock.
type File struct {
	Release  string // a tag or a commit, to fetch the source by; "" for a source that has neither
	Inputs   artifact.Inputs
	Packages []toolchain.Package // of a provided toolchain
	// Library and Files are the hashes of the shared library and of the whole artifact, once it has been built.
	Library, Files files.Digest
}

// Record takes an artifact's hashes into the lock.
func (f *File) Record(m artifact.Manifest) { f.Library, f.Files = m.SHA256(), m.Files.Digest() }

// Check compares an artifact with the hashes in the lock, if it has any.
func (f File) Check(m artifact.Manifest) error {
	if m.Key != f.Inputs.Key() {
		return fault.Failed("the artifact is not the lock's (-) but another (+):\n%s", strings.Join(f.Inputs.Diff(m.Inputs), "\n")).
			Fix("use the lock that it was built from")
	}
	if f.Files == "" || f.Files == m.Files.Digest() && f.Library == m.SHA256() {
		return nil
	}
	return fault.Failed("the artifact has the lock's key but other bytes:\n- library %s\n+ library %s\n- files %s\n+ files %s",
		f.Library, m.SHA256(), f.Files, m.Files.Digest()).
		Fix("do not use it; `ncclbuild verify` with this lock rebuilds it and shows which side is wrong")
}

// Bytes returns the file's text.
func (f File) Bytes() []byte {
	var b strings.Builder
	fmt.Fprintf(&b, "# Pins one build of NCCL. Build it with `ncclbuild build -lock=FILE`; renew it with `ncclbuild lock`.\nformat %d\n", Format)
	if f.Release != "" {
		fmt.Fprintf(&b, "release %s\n", f.Release)
	}
	fmt.Fprintf(&b, "\n[inputs]\n%s", f.Inputs.Text())
	if len(f.Packages) > 0 {
		b.WriteString("\n[conda-forge]\n")
		for _, p := range f.Packages {
			fmt.Fprintln(&b, p)
		}
	}
	fmt.Fprintf(&b, "\n[artifact]\nkey %s\n", f.Inputs.Key())
	if f.Files != "" {
		fmt.Fprintf(&b, "library %s\nfiles %s\n", f.Library, f.Files)
	}
	return []byte(b.String())
}

// Read reads a lock file.
func Read(path string) (File, error) {
	data, err := text.ReadLimited(path, MaxSize)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return File{}, fault.Usage("cannot read the lock: %w", err).Fix("write one with `ncclbuild lock -lock=%s`", text.Quote(path))
	}
	if err != nil {
		return File{}, err
	}
	f, err := Parse(data)
	if err != nil {
		return File{}, fault.Usage("%s: %w", path, err).Fix("restore the file, or write it again with `ncclbuild lock`")
	}
	return f, nil
}

var (
	field       = regexp.MustCompile(`^([a-z-]+)\s*[\s=:]\s*(\S.*)$`)
	releaseForm = regexp.MustCompile(`^\w[\w.-]*$`)
)

// Parse reads a lock's text, however it was saved.
func Parse(data []byte) (File, error) {
	var f File
	var key files.Digest
	section, format, number := "", 0, 0
	for line := range strings.Lines(text.Decode(data)) {
		number++
		if line = strings.Join(strings.Fields(line), " "); line == "" || line[0] == '#' {
			continue
		}
		lower := strings.ToLower(line)
		m := field.FindStringSubmatch(lower)
		switch {
		case lower == "[inputs]" || lower == "[conda-forge]" || lower == "[artifact]":
			section = lower
		case section == "[conda-forge]" && toolchain.Package(line).Valid():
			f.Packages = append(f.Packages, toolchain.Package(line))
		case m != nil && section == "[inputs]":
			f.Inputs.Add(artifact.Label(m[1]), m[2])
		case m != nil && section == "" && m[1] == "format":
			if format, _ = strconv.Atoi(m[2]); format != Format {
				return File{}, fmt.Errorf("it has format %.20s, and this ncclbuild reads format %d; a newer one may read it", m[2], Format)
			}
		case m != nil && section == "" && m[1] == "release" && releaseForm.MatchString(m[2]):
			f.Release = m[2]
		default:
			hashes := map[string]*files.Digest{"key": &key, "library": &f.Library, "files": &f.Files}
			if m == nil || section != "[artifact]" || hashes[m[1]] == nil || !files.Digest(m[2]).Valid() {
				return File{}, fmt.Errorf("line %d is not understood: %.80q", number, line)
			}
			*hashes[m[1]] = files.Digest(m[2])
		}
	}
	switch {
	case format == 0 || key == "" || !files.Digest(f.Inputs.Get(artifact.Source)).Valid() || (f.Library == "") != (f.Files == ""):
		return File{}, errors.New("it is not a whole lock file")
	case key != f.Inputs.Key():
		return File{}, errors.New("its inputs were edited, and no longer give its key")
	}
	return f, nil
}
