// Package spec holds the complete description of one build. Its text is what the key hashes.
package spec

import (
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/toolchain"
)

// Spec is all that can change the files of an artifact. It cannot be changed once it is made.
type Spec struct{ lines artifact.Inputs }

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
	// PoolFallback links in the fallback for GPUs without memory pools, which method 1 lacks.
	PoolFallback bool
	Make         []MakeOption // which methods 1 and 2 lack
	Toolchain    Toolchain
}

// MakeOption is one of NCCL's own settings for make.
type MakeOption struct{ Name, Value string }

func (o MakeOption) String() string { return o.Name + "=" + o.Value }

// Toolchain identifies a toolchain.
type Toolchain struct {
	CUDA          dotted.Version // with its build number, if nvcc gives one
	Compiler      string         // the family and the version
	StaticRuntime bool
	StaticStdlib  bool
	Parts         []toolchain.Part
}

// Identify describes a toolchain that is on this machine.
func Identify(chain toolchain.Toolchain, fingerprint toolchain.Fingerprint) Toolchain {
	cuda := chain.Toolkit.Build
	if !cuda.Known() {
		cuda = chain.Toolkit.Version
	}
	return Toolchain{
		CUDA:          cuda,
		Compiler:      chain.Compiler.Name(),
		StaticRuntime: chain.Runtime.Static,
		StaticStdlib:  chain.Compiler.Private,
		Parts:         fingerprint.Parts,
	}
}

const on, off = "on", "off"

func onOff(isOn bool) string {
	if isOn {
		return on
	}
	return off
}

// New writes settings down. The labels and their order are part of every key, and so must never change.
func New(s Settings) Spec {
	var lines artifact.Inputs
	lines.Add(artifact.Method, strconv.Itoa(s.Method))
	lines.Add(artifact.Platform, s.Platform)
	lines.Add(artifact.Source, string(s.Source))
	for _, patch := range s.Patches {
		lines.Add(artifact.Patch, string(patch))
	}
	for _, code := range s.Targets {
		lines.Add(artifact.Gencode, gencode.List{code}.String())
	}
	if s.Only != "" {
		lines.Add(artifact.Only, s.Only)
	}
	lines.Add(artifact.Fast, onOff(s.Fast))
	lines.Add(artifact.Symbols, onOff(s.Symbols))
	if s.PoolFallback {
		lines.Add(artifact.PoolFallback, on)
	}
	for _, o := range s.Make {
		lines.Add(artifact.Make, strings.ToLower(o.Name)+"="+o.Value) // a lock can then be read in any letter case
	}
	return Spec{append(lines, s.Toolchain.Lines()...)}
}

// Lines returns the toolchain's lines of a key's text.
func (t Toolchain) Lines() (lines artifact.Inputs) {
	lines.Add(artifact.CUDA, t.CUDA.String())
	lines.Add(artifact.CXX, t.Compiler)
	lines.Add(artifact.StaticRuntime, onOff(t.StaticRuntime))
	lines.Add(artifact.StaticStdlib, onOff(t.StaticStdlib))
	for _, part := range t.Parts {
		lines.Add(artifact.Label(part.Name), string(part.SHA256))
	}
	return lines
}

// Decode takes the lines of a lock or a manifest as they are, so that the key stays the same.
func Decode(lines artifact.Inputs) Spec { return Spec{slices.Clone(lines)} }

// Settings reads the spec. A line that is missing or malformed gives a zero value.
func (s Spec) Settings() Settings {
	get := s.lines.Get
	settings := Settings{
		Platform:     get(artifact.Platform),
		Source:       files.Digest(get(artifact.Source)),
		Only:         get(artifact.Only),
		Fast:         get(artifact.Fast) == on,
		Symbols:      get(artifact.Symbols) == on,
		PoolFallback: get(artifact.PoolFallback) == on,
		Toolchain: Toolchain{
			CUDA:          dotted.Find(get(artifact.CUDA)),
			Compiler:      get(artifact.CXX),
			StaticRuntime: get(artifact.StaticRuntime) == on,
			StaticStdlib:  get(artifact.StaticStdlib) == on,
		},
	}
	settings.Method, _ = strconv.Atoi(get(artifact.Method))
	_ = settings.Targets.UnmarshalText([]byte(get(artifact.Gencode)))
	for _, line := range s.lines {
		name, value, _ := strings.Cut(line, " ")
		switch label, digest := artifact.Label(name), files.Digest(value); {
		case label == artifact.Patch:
			settings.Patches = append(settings.Patches, digest)
		case label == artifact.Make:
			name, value, _ := strings.Cut(value, "=")
			settings.Make = append(settings.Make, MakeOption{strings.ToUpper(name), value})
		case label != artifact.Source && label != artifact.Only && digest.Valid():
			settings.Toolchain.Parts = append(settings.Toolchain.Parts, toolchain.Part{Name: name, SHA256: digest})
		}
	}
	return settings
}

// Lines returns a copy of the lines of the spec's text.
func (s Spec) Lines() artifact.Inputs { return slices.Clone(s.lines) }

// Text returns the text that the key hashes.
func (s Spec) Text() string { return s.lines.Text() }

// Key returns the name of the spec's artifact.
func (s Spec) Key() files.Digest { return s.lines.Key() }
