package spec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
)

// The labels of a spec's lines, and their order, are part of every key, and so must never change.

const on, off = "on", "off"

func onOff(isOn bool) string {
	if isOn {
		return on
	}
	return off
}

// New writes settings down.
func New(s Settings) Spec {
	var lines []string
	add := func(isSet bool, label, value string) {
		if isSet {
			lines = append(lines, label+" "+value)
		}
	}
	isBuilt := s.Imported == ""
	add(!isBuilt, "imported", string(s.Imported))
	add(!isBuilt, "cuda", s.Toolchain.CUDA.String())
	add(isBuilt, "method", strconv.Itoa(s.Method))
	add(isBuilt, "platform", s.Platform)
	add(isBuilt, "source", string(s.Source))
	for _, patch := range s.Patches {
		add(true, "patch", string(patch))
	}
	for _, code := range s.Targets {
		add(true, "gencode", gencode.List{code}.String())
	}
	add(s.Only != "", "only", s.Only)
	add(isBuilt, "fast", onOff(s.Fast))
	add(isBuilt, "symbols", onOff(s.Symbols))
	add(s.PoolFallback, "pool-fallback", on)
	for _, o := range s.Make {
		add(true, "make", strings.ToLower(o.Name)+"="+o.Value) // a lock can then be read in any letter case
	}
	if isBuilt {
		lines = append(lines, s.Toolchain.Lines()...)
	}
	return Spec{lines, s.clone()}
}

// Lines returns the toolchain's lines of a spec.
func (t Toolchain) Lines() []string {
	lines := []string{"cuda " + t.CUDA.String(), "cxx " + t.Compiler, "static-cudart " + onOff(!t.SharedRuntime), "static-stdlib " + onOff(t.StaticStdlib)}
	for _, part := range t.Parts {
		lines = append(lines, part.Name+" "+string(part.SHA256))
	}
	return lines
}

// Read takes the lines of a lock or a manifest as they are, so that the key stays the same. It refuses a malformed value. A
// label that it does not know is a later method's, and is kept.
func Read(lines []string) (Spec, error) {
	s := Spec{lines: slices.Clone(lines)}
	for _, line := range lines {
		label, value, _ := strings.Cut(line, " ")
		if err := s.settings.read(label, value); err != nil {
			return Spec{}, fmt.Errorf("the input %.100q is malformed: %w", line, err)
		}
	}
	if err := s.settings.Targets.UnmarshalText([]byte(s.values("gencode"))); err != nil {
		return Spec{}, fmt.Errorf("the GPU code among the inputs is malformed: %w", err)
	}
	return s, nil
}

func (s *Settings) read(label, value string) (err error) {
	digest, isOn := files.Digest(value), value == on
	switch label {
	case "source", "patch", "imported":
		if !digest.Valid() {
			return errors.New("it is no SHA-256")
		}
	case "fast", "symbols", "pool-fallback", "static-cudart", "static-stdlib":
		if !isOn && value != off {
			return errors.New("it is neither on nor off")
		}
	}
	switch label {
	case "method":
		s.Method, err = strconv.Atoi(value)
	case "platform":
		s.Platform = value
	case "source":
		s.Source = digest
	case "imported":
		s.Imported = digest
	case "patch":
		s.Patches = append(s.Patches, digest)
	case "only":
		s.Only = value
	case "fast":
		s.Fast = isOn
	case "symbols":
		s.Symbols = isOn
	case "pool-fallback":
		s.PoolFallback = isOn
	case "make":
		name, value, _ := strings.Cut(value, "=")
		s.Make = append(s.Make, MakeOption{strings.ToUpper(name), value})
	case "cuda":
		if value != "" { // an imported library may not say
			s.Toolchain.CUDA, err = dotted.Parse(value)
		}
	case "cxx":
		s.Toolchain.Compiler = value
	case "static-cudart":
		s.Toolchain.SharedRuntime = !isOn
	case "static-stdlib":
		s.Toolchain.StaticStdlib = isOn
	default:
		if digest.Valid() {
			s.Toolchain.Parts = append(s.Toolchain.Parts, Part{label, digest})
		}
	}
	return err
}
