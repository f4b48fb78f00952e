package pyenv

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/files"
)

// Package is an installed package of pip's or conda's.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Record is the file that lists its files: RECORD, or conda's JSON.
	Record string `json:"record"`
}

// Conda reports whether conda installed the package.
func (p Package) Conda() bool { return strings.HasSuffix(p.Record, ".json") }

func (p Package) String() string { return p.Name + " " + p.Version }

// WheelsIn returns the packages of a site-packages folder whose folder names match a pattern such as "torch-*".
func WheelsIn(site, pattern string) (packages []Package) {
	for _, dir := range files.Glob(site, pattern+".dist-info") {
		name, version, _ := strings.Cut(strings.TrimSuffix(filepath.Base(dir), ".dist-info"), "-")
		packages = append(packages, Package{strings.ReplaceAll(strings.ToLower(name), "_", "-"), version, filepath.Join(dir, "RECORD")})
	}
	return packages
}

var condaRecordName = regexp.MustCompile(`^(.+)-([^-]+)-[^-]+\.json$`)

// CondaPackagesIn returns every package of a conda prefix.
func CondaPackagesIn(prefix string) []Package { return condaPackages(prefix, "*") }

func condaPackages(prefix, name string) (packages []Package) {
	for _, path := range files.Glob(prefix, "conda-meta/"+name+"-[0-9]*.json") {
		if m := condaRecordName.FindStringSubmatch(filepath.Base(path)); m != nil {
			packages = append(packages, Package{m[1], m[2], path})
		}
	}
	return packages
}

// Source returns the URL of the file or the folder from which a wheel was installed, or "" if it came from an index.
func (p Package) Source() string {
	direct, _ := files.ReadJSON[struct{ URL string }](filepath.Join(filepath.Dir(p.Record), "direct_url.json"))
	return direct.URL
}

// NCCLPackages returns the packages that may own an NCCL in a site-packages folder or a conda prefix.
// The wheels for each CUDA, and the old one with no suffix, all own the same files.
func NCCLPackages(base string) []Package {
	return append(WheelsIn(base, "nvidia[_.]nccl*"), condaPackages(base, "nccl")...)
}

// Rows returns the lines of a wheel's RECORD: path, hash and size.
func (p Package) Rows() ([][]string, error) {
	data, err := files.Read(p.Record)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(data))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	return reader.ReadAll()
}

// RecordHash writes a digest as RECORD does.
func RecordHash(sum files.Digest) string {
	raw, _ := hex.DecodeString(string(sum))
	return "sha256=" + base64.RawURLEncoding.EncodeToString(raw)
}

// Files returns the hash, in RECORD's form, that the package recorded for each of its files. The paths are
// relative to site-packages or to conda's prefix, and the hash may be empty.
func (p Package) Files() map[string]string {
	hashes := map[string]string{}
	if !p.Conda() {
		rows, _ := p.Rows()
		for _, row := range rows {
			hashes[row[0]] = append(row, "")[1]
		}
		return hashes
	}
	meta, _ := files.ReadJSON[condaRecord](p.Record)
	for _, path := range meta.Files {
		hashes[path] = ""
	}
	for _, path := range meta.PathsData.Paths {
		if sum := path.SHA256; sum != "" {
			hashes[path.Path] = RecordHash(sum)
		}
	}
	return hashes
}

type condaRecord struct {
	Files     []string `json:"files"`
	PathsData struct {
		Paths []struct {
			Path   string       `json:"_path"`
			SHA256 files.Digest `json:"sha256"`
		} `json:"paths"`
	} `json:"paths_data"`
}
