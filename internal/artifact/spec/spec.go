// Package spec holds the complete description of one build. Its text is what the key hashes, and is stored in locks and manifests.
package spec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
)

// Spec is all that can change the files of an artifact. It cannot be changed once it is made.
type Spec struct {
	lines    []string // of the form "label value"
	settings Settings
}

// Settings is what a Spec says, as values. Files count by their content, and never by their place.
type Settings struct {
	Method   int    // the number of the build method
	Platform string // as in linux/amd64
	Source   files.Digest
	Patches  []files.Digest
	Targets  gencode.List
	Only     string
	Fast     bool
	Symbols  bool
	// PoolFallback links in the fallback for GPUs without memory pools.
	PoolFallback bool
	Make         []MakeOption
	Toolchain    Toolchain
	// Imported is the hash of a library that ncclbuild did not build. Little else is then known.
	Imported files.Digest
}

// CPU returns the processor of the platform. It is unknown for an imported library.
func (s Settings) CPU() cpu.Arch { return cpu.Arch(strings.TrimPrefix(s.Platform, "linux/")) }

// MakeOption is one of NCCL's own settings for make.
type MakeOption struct{ Name, Value string }

func (o MakeOption) String() string { return o.Name + "=" + o.Value }

// MakeWords writes each option as NAME=value.
func MakeWords(options []MakeOption) (words []string) {
	for _, o := range options {
		words = append(words, o.String())
	}
	return words
}

// Toolchain identifies a toolchain.
type Toolchain struct {
	CUDA     dotted.Version // with its build number, if nvcc gives one
	Compiler string         // the family and the version
	// SharedRuntime is set if the library needs libcudart.so, and StaticStdlib if it holds the C++ library.
	SharedRuntime, StaticStdlib bool
	Parts                       []Part
}

// Part is a piece of a toolchain, known by its content alone.
type Part struct {
	Name   string
	SHA256 files.Digest
}

// ClangPart is the name of the part that only a build with bitcode has. It changes nothing else of the artifact.
const ClangPart = "clang"

// Settings returns a copy of what the spec says.
func (s Spec) Settings() Settings { return s.settings.clone() }

func (s Settings) clone() Settings {
	s.Patches, s.Targets, s.Make = slices.Clone(s.Patches), slices.Clone(s.Targets), slices.Clone(s.Make)
	s.Toolchain.Parts = slices.Clone(s.Toolchain.Parts)
	return s
}

// Lines returns a copy of the lines of the spec's text.
func (s Spec) Lines() []string { return slices.Clone(s.lines) }

// Text returns the text that the key hashes.
func (s Spec) Text() string { return TextOf(s.lines) }

// TextOf returns the text of a spec that has those lines.
func TextOf(lines []string) string { return strings.Join(lines, "\n") + "\n" }

// Key returns the name of the spec's artifact.
func (s Spec) Key() files.Digest { return files.HashBytes([]byte(s.Text())) }

// Diff describes, label by label, how another spec differs from this one. It is empty if they say the same.
func (s Spec) Diff(other Spec) string {
	var seen, lines []string
	for _, line := range slices.Concat(s.lines, other.lines) {
		label, _, _ := strings.Cut(line, " ")
		if was, is := s.values(label), other.values(label); was != is && !slices.Contains(seen, label) {
			seen = append(seen, label)
			lines = append(lines, fmt.Sprintf("- %s %s\n+ %[1]s %[3]s", label, was, is))
		}
	}
	return strings.Join(lines, "\n")
}

func (s Spec) values(label string) string {
	var values []string
	for _, line := range s.lines {
		if value, has := strings.CutPrefix(line, label+" "); has {
			values = append(values, value)
		}
	}
	return strings.Join(values, " ")
}

// MarshalJSON writes the list of the lines.
func (s Spec) MarshalJSON() ([]byte, error) { return json.Marshal(s.lines) }

// UnmarshalJSON reads a list of lines.
func (s *Spec) UnmarshalJSON(data []byte) (err error) {
	var lines []string
	if err = json.Unmarshal(data, &lines); err == nil {
		*s, err = Read(lines)
	}
	return err
}
