package provenance

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
)

// buildType carries the version of the parameters below, which docs/reference/origin.md describes.
const buildType = "urn:ncclbuild:build:1"

// statement is an in-toto statement with version 1 of SLSA's provenance.
type statement struct {
	Type          string     `json:"_type"`
	Subject       []resource `json:"subject"`
	PredicateType string     `json:"predicateType"`
	Predicate     predicate  `json:"predicate"`
}

type predicate struct {
	BuildDefinition definition `json:"buildDefinition"`
	RunDetails      runDetails `json:"runDetails"`
}

type definition struct {
	BuildType            string     `json:"buildType"`
	ExternalParameters   parameters `json:"externalParameters"`
	ResolvedDependencies []resource `json:"resolvedDependencies"`
}

type parameters struct {
	Source       resource     `json:"source"`
	Patches      []resource   `json:"patches,omitempty"`
	PatchCommits []string     `json:"patchCommits,omitempty"`
	Key          files.Digest `json:"key"`
	Inputs       []string     `json:"inputs"`
}

type runDetails struct {
	Builder builderID `json:"builder"`
}

type builderID struct {
	ID string `json:"id"`
}

type resource struct {
	Name        string       `json:"name,omitempty"`
	URI         string       `json:"uri,omitempty"`
	Digest      digests      `json:"digest"`
	Annotations *annotations `json:"annotations,omitempty"`
}

type digests struct {
	SHA256    files.Digest `json:"sha256,omitempty"`
	GitCommit string       `json:"gitCommit,omitempty"`
	// Tree is ncclbuild's own hash of a set of files.
	Tree files.Digest `json:"ncclbuildTree,omitempty"`
}

type annotations struct {
	Version          string `json:"version,omitempty"`
	LinkedStatically bool   `json:"linkedStatically,omitempty"`
}

func subjects(m artifact.Manifest) (list []resource) {
	for _, e := range m.Files {
		if e.Kind != files.Link {
			list = append(list, resource{Name: e.Path, Digest: digests{SHA256: e.SHA256}})
		}
	}
	return list
}

func patchesOf(a artifact.Artifact) (list []resource) {
	for i, sum := range a.Spec.Settings().Patches {
		patch := resource{Digest: digests{SHA256: sum}}
		if i < len(a.Origin.PatchNames) {
			patch.Name = a.Origin.PatchNames[i]
		}
		list = append(list, patch)
	}
	return list
}

func statementOf(a artifact.Artifact) statement {
	settings := a.Spec.Settings()
	source := resource{Name: "nccl", URI: a.Origin.URL, Digest: digests{GitCommit: a.Origin.Commit, Tree: settings.Source}}
	patches := patchesOf(a)
	dependencies := append([]resource{source}, patches...)
	for _, part := range settings.Toolchain.Parts {
		dependencies = append(dependencies, resource{Name: part.Name, Digest: digests{Tree: part.SHA256}, Annotations: annotate(part.Name, settings.Toolchain)})
	}
	return statement{
		Type:          "https://in-toto.io/Statement/v1",
		Subject:       subjects(a.Manifest),
		PredicateType: "https://slsa.dev/provenance/v1",
		Predicate: predicate{
			BuildDefinition: definition{buildType, parameters{source, patches, a.Origin.PatchCommits, a.Key, a.Spec.Lines()}, dependencies},
			RunDetails:      runDetails{builderID{fmt.Sprint("urn:ncclbuild:method:", settings.Method)}},
		},
	}
}

// The parts of a toolchain of which more than the hash is known.
const (
	partNVCC            = "nvcc"
	partRuntime         = "cudart"
	partCompiler        = "compiler"
	partSystemLibraries = "system-libraries" // which include the C++ library
)

func annotate(part string, t spec.Toolchain) *annotations {
	switch {
	case part == partNVCC:
		return &annotations{Version: t.CUDA.String()}
	case part == partRuntime:
		return &annotations{Version: t.CUDA.Series().String(), LinkedStatically: !t.SharedRuntime}
	case part == partCompiler:
		return &annotations{Version: t.Compiler}
	case part == partSystemLibraries && t.StaticStdlib:
		return &annotations{LinkedStatically: true}
	}
	return nil
}

func (s statement) isAbout(m artifact.Manifest) bool {
	return s.Predicate.BuildDefinition.ExternalParameters.Key == m.Key && slices.Equal(s.Subject, subjects(m))
}

// origin drops control characters, since the statement may come from anywhere and what it says is printed.
func (s statement) origin() artifact.Origin {
	printable := func(value string) string {
		return strings.Join(strings.FieldsFunc(value, unicode.IsControl), " ")
	}
	p := s.Predicate.BuildDefinition.ExternalParameters
	o := artifact.Origin{URL: printable(p.Source.URI), Commit: printable(p.Source.Digest.GitCommit)}
	for _, patch := range p.Patches {
		if patch.Name != "" {
			o.PatchNames = append(o.PatchNames, printable(patch.Name))
		}
	}
	for _, commit := range p.PatchCommits {
		o.PatchCommits = append(o.PatchCommits, printable(commit))
	}
	return o
}
