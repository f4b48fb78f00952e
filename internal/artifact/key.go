package artifact

import (
	"fmt"
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
)

// Label names a line of a key's text.
type Label string

// The labels that are read back from a key. The toolchain's parts add more.
const (
	Method   Label = "method"
	Platform Label = "platform"
	Source   Label = "source"
	Patch    Label = "patch"
	Gencode  Label = "gencode"
	Only     Label = "only"
	Fast     Label = "fast"
	Symbols  Label = "symbols"
	CUDA     Label = "cuda"
	CXX      Label = "cxx"

	Make          Label = "make"
	PoolFallback  Label = "pool-fallback"
	Imported      Label = "imported" // the hash of a library that ncclbuild did not build
	StaticRuntime Label = "static-cudart"
	StaticStdlib  Label = "static-stdlib"
)

// Inputs is everything that can change an artifact's bytes, as lines of the form "label value".
type Inputs []string

// Add appends a line.
func (in *Inputs) Add(label Label, value string) { *in = append(*in, string(label)+" "+value) }

// Text returns the key's text.
func (in Inputs) Text() string { return strings.Join(in, "\n") + "\n" }

// Key returns the hash of the text.
func (in Inputs) Key() files.Digest { return files.HashBytes([]byte(in.Text())) }

// All returns the values of a label.
func (in Inputs) All(label Label) (values []string) {
	for _, line := range in {
		if value, ok := strings.CutPrefix(line, string(label)+" "); ok {
			values = append(values, value)
		}
	}
	return values
}

// Get returns the values of a label, joined by spaces.
func (in Inputs) Get(label Label) string { return strings.Join(in.All(label), " ") }

// Diff describes, label by label, how here differs from in.
func (in Inputs) Diff(here Inputs) (lines []string) {
	var seen []Label
	for _, line := range slices.Concat(in, here) {
		name, _, _ := strings.Cut(line, " ")
		if label := Label(name); !slices.Contains(seen, label) && in.Get(label) != here.Get(label) {
			seen = append(seen, label)
			lines = append(lines, fmt.Sprintf("- %s %s", label, in.Get(label)), fmt.Sprintf("+ %s %s", label, here.Get(label)))
		}
	}
	return lines
}
