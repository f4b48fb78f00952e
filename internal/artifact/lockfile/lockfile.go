// Package lockfile reads and writes the file that pins a build.
package lockfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// Format is the newest version of the file. It adds the hashes of a toolchain's downloads to version 1, in which a lock
// without any is still written, so that earlier releases can read it.
const Format = 2

// MaxSize is the size of the largest file that is read.
const MaxSize = 64 << 10

// DefaultName is where lock writes unless it is told otherwise.
const DefaultName = "ncclbuild.lock"

// File is a lock.
type File struct {
	Release string // a tag or a commit, to fetch the source by; "" for a source that has neither
	Spec    spec.Spec
	// Toolkit and Compiler are empty unless they were downloaded. A toolkit from conda-forge includes its compiler.
	Toolkit, Compiler toolchain.Receipt
	// Library and Files are the hashes of the shared library and of the whole artifact, once it has been built.
	Library, Files files.Digest
}

// Record takes an artifact's hashes into the lock.
func (f *File) Record(m artifact.Manifest) { f.Library, f.Files = m.SHA256(), m.Files.Digest() }

// Check compares an artifact with the hashes in the lock, if it has any.
func (f File) Check(m artifact.Manifest) error {
	if m.Key != f.Spec.Key() {
		return fault.Failed("the artifact was not built from this lock (- lock, + artifact):\n%s", strings.Join(f.Spec.Lines().Diff(m.Inputs), "\n")).
			Fix("use the lock that it was built from")
	}
	if f.Files == "" || f.Files == m.Files.Digest() && f.Library == m.SHA256() {
		return nil
	}
	return fault.Failed("the artifact was built from the lock's inputs, but its files differ (- lock, + artifact):\n- library %s\n+ library %s\n- files %s\n+ files %s",
		f.Library, m.SHA256(), f.Files, m.Files.Digest()).
		Fix("do not use it; `ncclbuild verify` with this lock rebuilds it and shows which side is wrong. " +
			"If the lock is wrong, remove it and write it again")
}

// Bytes returns the file's text.
func (f File) Bytes() []byte {
	var b strings.Builder
	fmt.Fprintf(&b, "# Pins one build of NCCL. Build it with `ncclbuild build -lock=FILE`; renew it with `ncclbuild lock`.\nformat %d\n", f.format())
	if f.Release != "" {
		fmt.Fprintf(&b, "release %s\n", f.Release)
	}
	fmt.Fprintf(&b, "\n[inputs]\n%s", f.Spec.Text())
	if f.format() > 1 {
		writeReceipt(&b, "toolkit", f.Toolkit)
		writeReceipt(&b, "compiler", f.Compiler)
	} else if !f.Toolkit.Empty() {
		b.WriteString("\n[conda-forge]\n")
		for _, p := range f.Toolkit.Files {
			fmt.Fprintln(&b, p.Name)
		}
	}
	fmt.Fprintf(&b, "\n[artifact]\nkey %s\n", f.Spec.Key())
	if f.Files != "" {
		fmt.Fprintf(&b, "library %s\nfiles %s\n", f.Library, f.Files)
	}
	return []byte(b.String())
}

func (f File) format() int {
	hasHash := func(file recipes.File) bool { return file.SHA256 != "" }
	if !f.Compiler.Empty() || slices.ContainsFunc(f.Toolkit.Files, hasHash) {
		return Format
	}
	return 1
}

func writeReceipt(w io.Writer, role string, r toolchain.Receipt) {
	if r.Empty() {
		return
	}
	fmt.Fprintf(w, "\n[%s from %s]\n", role, r.Provider)
	for _, file := range r.Files {
		if file.SHA256 == "" {
			fmt.Fprintln(w, file.Name)
		} else {
			fmt.Fprintln(w, file.Name, file.SHA256, file.Size)
		}
	}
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
		return File{}, fault.Usage("%s: %w", path, err).Fix("restore the file, or remove it and write it again with `ncclbuild lock -lock=%s`", text.Quote(path))
	}
	return f, nil
}

// CheckPlace makes sure that writing a lock to a path would replace nothing but a lock. One that cannot be read does not
// count, since it may hold hashes that would be lost.
func CheckPlace(path string) error {
	isLock := func(content io.Reader) bool {
		data, _ := io.ReadAll(io.LimitReader(content, MaxSize))
		_, err := Parse(data)
		return err == nil
	}
	if err := files.CheckReplaceable(path, "a lock that this ncclbuild can read", isLock); err != nil {
		return fault.Usage("%w", err).Fix("give -lock another name, or remove that file first")
	}
	return nil
}

// Write writes the lock to a path, or to the file that the path is a link to.
func (f File) Write(path string) error { return files.Write(files.Real(path), f.Bytes()) }
