package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
)

// Input is a file that a step read, and that the step's key does not cover.
type Input = artifact.Input

// entry describes a finished step. It is kept in <cache>/<key>/<hash of the entry>, with the outputs beside it,
// so one command line has an entry for each state of its inputs.
type entry struct {
	Inputs  []Input
	Outputs []files.Digest
	Flaw    string
}

const entryFile = "entry.json"

func (s *shim) key(words ...string) files.Digest {
	return files.HashWords(append([]string{string(s.Salt), s.up, s.relative(s.cwd)}, words...)...)
}

func (s *shim) hash(path string) files.Digest {
	if _, known := s.hashes[path]; !known {
		s.hashes[path], _ = files.Hash(path)
	}
	return s.hashes[path]
}

// restore writes a step's outputs from the cache, if it has them for the inputs as they are now.
func (s *shim) restore(key files.Digest, outputs ...string) (entry, bool) {
	for _, dir := range files.Glob(filepath.Join(s.Cache, string(key)), "[0-9a-f]*") {
		e, err := files.ReadJSON[entry](filepath.Join(dir, entryFile))
		if err == nil && (e.name() != filepath.Base(dir) || len(e.Outputs) != len(outputs)) {
			err = fmt.Errorf("%s was changed", entryFile)
		}
		if err == nil && slices.ContainsFunc(e.Inputs, func(in Input) bool { return s.hash(in.Path) != in.SHA256 }) {
			continue
		}
		for i := 0; err == nil && i < len(outputs); i++ {
			err = restoreFile(filepath.Join(dir, strconv.Itoa(i)), outputs[i], e.Outputs[i])
		}
		if err == nil {
			cache.Touch(filepath.Dir(dir))
			return e, true
		}
		if files.Unreadable(err) || errors.Is(err, errNotRestored) {
			fmt.Fprintf(os.Stderr, "ncclbuild: compiling %s again, as its cache entry cannot be used: %v\n", filepath.Base(outputs[0]), err)
			continue
		}
		fmt.Fprintf(os.Stderr, "ncclbuild: compiling %s again, as its cache entry is damaged: %v\n", filepath.Base(outputs[0]), err)
		_ = files.Discard(dir)
	}
	return entry{}, false
}

// errNotRestored marks a failure that is no fault of the cache entry, such as a full disk.
var errNotRestored = errors.New("the copy failed")

func restoreFile(from, to string, want files.Digest) error {
	got, err := files.Hash(from)
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%s does not have its recorded hash", from)
	}
	_ = os.Remove(to)
	if err := files.Copy(from, to, 0o644); err != nil {
		return fmt.Errorf("%w: %w", errNotRestored, err)
	}
	return nil
}

func (e entry) name() string { return string(files.HashWords(fmt.Sprint(e))) }

// save publishes a finished step by rename, so a killed build leaves either all of it or nothing.
func (s *shim) save(key files.Digest, e entry, outputs ...string) error {
	staged := files.TempName(filepath.Join(s.Cache, string(key)))
	err := errors.Join(files.MkdirShared(filepath.Dir(staged)), files.MkdirShared(staged))
	if errors.Is(err, fs.ErrPermission) {
		return nil // the folder is another user's, and the step's outputs are good without it
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	for i, output := range outputs {
		sum, err := files.Hash(output)
		if err != nil {
			return err
		}
		if err := files.Copy(output, filepath.Join(staged, strconv.Itoa(i)), 0o644); err != nil {
			return err
		}
		e.Outputs = append(e.Outputs, sum)
	}
	if err := files.WriteJSON(filepath.Join(staged, entryFile), e); err != nil {
		return err
	}
	return files.Publish(staged, filepath.Join(s.Cache, string(key), e.name()))
}
