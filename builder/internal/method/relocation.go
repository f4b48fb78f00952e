package method

import (
	"path/filepath"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// asPackaged undoes, for hashing, what conda does to some programs, such as ld: it writes the prefix's path into them.
// It maps a prefix to the hashes of such files as installed there, and those to their hashes in the package.
type asPackaged map[string]map[files.Digest]files.Digest

// hash returns the hash of a file, or for an unchanged program of conda's the hash that it has in its package.
func (known asPackaged) hash(path string) (files.Digest, error) {
	sum, err := files.Hash(path)
	if err != nil || !run.IsProgram(path) {
		return sum, err
	}
	prefix := files.Real(path)
	for !files.IsDir(filepath.Join(prefix, "conda-meta")) {
		if prefix == filepath.Dir(prefix) {
			return sum, nil
		}
		prefix = filepath.Dir(prefix)
	}
	if known[prefix] == nil {
		known[prefix] = rewrittenIn(prefix)
	}
	if original := known[prefix][sum]; original != "" {
		return original, nil
	}
	return sum, nil
}

func rewrittenIn(prefix string) map[files.Digest]files.Digest {
	type record struct {
		PathsData struct {
			Paths []struct {
				Type      string       `json:"path_type"`
				Packaged  files.Digest `json:"sha256"`
				Installed files.Digest `json:"sha256_in_prefix"`
			} `json:"paths"`
		} `json:"paths_data"`
	}
	hashes := map[files.Digest]files.Digest{}
	for _, name := range []string{"binutils", "ld_impl", "gcc", "gxx", "clang", "cuda-nv"} {
		for _, path := range files.Glob(prefix, "conda-meta/"+name+"*.json") {
			r, _ := files.ReadJSON[record](path)
			for _, p := range r.PathsData.Paths {
				if p.Type == "hardlink" && p.Packaged.Valid() && p.Packaged != p.Installed {
					hashes[p.Installed] = p.Packaged
				}
			}
		}
	}
	return hashes
}
