package provenance_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository/provenance"
)

// sample is an artifact's manifest with the documents of version 1. It is never changed.
const sample = "testdata/origin-1"

var sampleOrigin = artifact.Origin{URL: "https://example.com/lab/nccl.git", Commit: strings.Repeat("c0", 20), PatchNames: []string{"timeout.patch"}}

func sampleArtifact(t *testing.T) artifact.Artifact {
	a := kit.Must(artifact.ReadManifest(sample))(t)
	a.Origin = sampleOrigin
	return a
}

// cycloneDX compiles the schema that comes with CycloneDX's own module.
func cycloneDX(t *testing.T) *jsonschema.Schema {
	module := kit.Must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output())(t)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	const base = "http://cyclonedx.org/schema/"
	for _, file := range []string{"bom-1.6.schema.json", "spdx.schema.json", "jsf-0.82.schemax.json"} {
		name := strings.Replace(file, "schemax", "schema", 1)
		data := kit.Must(os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "schema", file)))(t)
		kit.Check(t, compiler.AddResource(base+name, kit.Must(jsonschema.UnmarshalJSON(bytes.NewReader(data)))(t)))
	}
	return kit.Must(compiler.Compile(base + "bom-1.6.schema.json"))(t)
}

func TestTheSBOMIsValid(t *testing.T) {
	schema := cycloneDX(t)
	validate := func(data []byte) error {
		return schema.Validate(kit.Must(jsonschema.UnmarshalJSON(bytes.NewReader(data)))(t))
	}
	full := sampleArtifact(t)
	bare := full
	bare.Origin, bare.Spec = artifact.Origin{}, kit.Must(spec.Read([]string{"method 1"}))(t)
	for _, a := range []artifact.Artifact{full, bare} {
		sbom := kit.Must(provenance.Documents(a))(t)[1].Data
		kit.Check(t, validate(sbom))
		if validate(bytes.Replace(sbom, []byte("SHA-256"), []byte("SHA256"), 1)) == nil {
			t.Error("the schema accepts a wrong name of a hash")
		}
	}
}

func TestTheDocumentsNameWhatWentIn(t *testing.T) {
	a := sampleArtifact(t)
	parts := a.Spec.Settings().Toolchain.Parts
	runtime := parts[slices.IndexFunc(parts, func(p spec.Part) bool { return p.Name == "cudart" })]
	for _, d := range kit.Must(provenance.Documents(a))(t) {
		for _, want := range []string{a.Origin.URL, a.Origin.Commit, "timeout.patch", string(a.Spec.Settings().Patches[0]), "12.6.85", "gcc 13.4.0", string(runtime.SHA256), string(a.SHA256())} {
			if !bytes.Contains(d.Data, []byte(want)) {
				t.Errorf("%s lacks %s", d.Name, want)
			}
		}
		// Signing compares a store's documents with freshly made ones, so they must not change within a version.
		kit.Golden(t, filepath.Join(sample, d.Name), string(d.Data))
	}
}

func TestRead(t *testing.T) {
	a := sampleArtifact(t)
	if diff := cmp.Diff(sampleOrigin, kit.Must(provenance.Read(sample, a.Manifest))(t)); diff != "" {
		t.Error(diff)
	}
	if !provenance.Says(sample, sampleOrigin) || provenance.Says(sample, artifact.Origin{}) {
		t.Error("Says does not tell the sample's origin from another")
	}
	a.Files = a.Files[1:]
	if _, err := provenance.Read(sample, a.Manifest); err == nil {
		t.Error("the provenance of other files was accepted")
	}
}
