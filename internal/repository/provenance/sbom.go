package provenance

import (
	"cmp"
	"slices"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
)

const ncclRef = "nccl"

// billOfMaterials describes NCCL as the main component. What the artifact holds of other projects are its components,
// and the toolchain is its formulation.
func billOfMaterials(a artifact.Artifact) cdx.BOM {
	settings := a.Spec.Settings()
	included := includedLibraries(a, settings)
	refs := []string{}
	for _, c := range included {
		refs = append(refs, c.BOMRef)
	}
	return cdx.BOM{
		JSONSchema:  "http://cyclonedx.org/schema/bom-1.6.schema.json",
		BOMFormat:   cdx.BOMFormat,
		SpecVersion: cdx.SpecVersion1_6,
		Version:     1,
		Metadata: &cdx.Metadata{
			Tools:     &cdx.ToolsChoice{Components: &[]cdx.Component{{Type: cdx.ComponentTypeApplication, Name: "ncclbuild"}}},
			Component: new(nccl(a, settings)),
		},
		Components:   &included,
		Dependencies: &[]cdx.Dependency{{Ref: ncclRef, Dependencies: &refs}},
		Formulation:  &[]cdx.Formula{{BOMRef: "toolchain", Components: new(tools(settings.Toolchain))}},
	}
}

func property(name, value string) cdx.Property {
	return cdx.Property{Name: "ncclbuild:" + name, Value: value}
}

func sha256Of(sum files.Digest) *[]cdx.Hash {
	return &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: string(sum)}}
}

func nccl(a artifact.Artifact, settings spec.Settings) cdx.Component {
	properties := []cdx.Property{property("key", string(a.Key))}
	for _, line := range a.Spec.Lines() {
		label, value, _ := strings.Cut(line, " ")
		properties = append(properties, property("input:"+label, value))
	}
	c := cdx.Component{
		BOMRef:     ncclRef,
		Type:       cdx.ComponentTypeLibrary,
		Name:       "nccl",
		Version:    a.Version.String(),
		PackageURL: "pkg:generic/nccl@" + a.Version.String(),
		Hashes:     sha256Of(a.SHA256()),
		Properties: &properties,
		Pedigree:   &cdx.Pedigree{},
	}
	if a.Origin.URL != "" {
		c.ExternalReferences = &[]cdx.ExternalReference{{Type: cdx.ERTypeVCS, URL: a.Origin.URL}}
	}
	if a.Origin.Commit != "" {
		c.Pedigree.Commits = &[]cdx.Commit{{UID: a.Origin.Commit}}
	}
	if len(settings.Patches) == 0 {
		return c
	}
	var patches []cdx.Patch
	var names []string
	for _, p := range patchesOf(a) {
		patches = append(patches, cdx.Patch{Type: cdx.PatchTypeUnofficial, Diff: &cdx.Diff{URL: "urn:sha256:" + string(p.Digest.SHA256)}})
		names = append(names, cmp.Or(p.Name, p.Digest.SHA256.Short()))
	}
	c.Pedigree.Patches = &patches
	c.Pedigree.Notes = "The patches, in order: " + strings.Join(names, ", ")
	return c
}

// includedLibraries lists what is linked in statically, and a shared CUDA runtime of which the artifact holds a copy.
func includedLibraries(a artifact.Artifact, settings spec.Settings) []cdx.Component {
	included := []cdx.Component{}
	add := func(name, version, linkage string) {
		included = append(included, cdx.Component{
			BOMRef: name, Type: cdx.ComponentTypeLibrary, Name: name, Version: version, Properties: &[]cdx.Property{property("linkage", linkage)},
		})
	}
	t := settings.Toolchain
	if !t.SharedRuntime {
		add("cuda-cudart", t.CUDA.Series().String(), "static")
	} else if slices.ContainsFunc(a.Files, func(e files.Entry) bool { return files.Within(e.Path, artifact.RuntimeDir) }) {
		add("cuda-cudart", t.CUDA.Series().String(), "shared")
	}
	if _, version, _ := strings.Cut(t.Compiler, " "); t.StaticStdlib {
		add("libstdc++", version, "static")
	}
	if settings.PoolFallback {
		add("ncclbuild-pool-fallback", "", "static")
	}
	return included
}

func tools(t spec.Toolchain) []cdx.Component {
	list := []cdx.Component{}
	for _, part := range t.Parts {
		c := cdx.Component{Type: cdx.ComponentTypeApplication, Name: part.Name, Properties: &[]cdx.Property{property("tree", string(part.SHA256))}}
		if known := annotate(part.Name, t); known != nil {
			c.Version = known.Version
		}
		list = append(list, c)
	}
	return list
}
