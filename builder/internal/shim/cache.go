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

// compilerVariables change what a compiler makes. ncclbuild sets none of them, but a patch to the makefiles may.
var compilerVariables = []string{
	"NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "PTXAS_FLAGS", "INCLUDES", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "GCC_EXEC_PREFIX", "COMPILER_PATH",
}

func (s *shim) key(words ...string) files.Digest {
	for _, name := range compilerVariables {
		if value := os.Getenv(name); value != "" {
			words = append(slices.Clip(words), name+"="+s.relative(value))
		}
	}
	return files.HashWords(append([]string{string(s.Salt), s.up, s.relative(s.cwd)}, words...)...)
}

func (s *shim) hash(path string) files.Digest {
	return s.hashes.Get(path, func() files.Digest {
		sum, _ := files.Hash(path)
		return sum
	})
}

// readEntry reads the entry in a folder, which is named by its hash.
func readEntry(dir string, outputs int) (entry, error) {
	e, err := files.ReadJSON[entry](filepath.Join(dir, entryFile))
	if err == nil && (string(e.name()) != filepath.Base(dir) || len(e.Outputs) != outputs) {
		err = fmt.Errorf("%s was changed", entryFile)
	}
	return e, err
}

// restore writes a step's outputs from a folder of finished steps, if that has them for the inputs as they are now.
func (s *shim) restore(from string, key files.Digest, outputs ...string) (entry, bool) {
	if from == "" {
		return entry{}, false
	}
	for _, dir := range files.Glob(filepath.Join(from, string(key)), "[0-9a-f]*") {
		e, err := readEntry(dir, len(outputs))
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

func (e entry) name() files.Digest { return files.HashWords(fmt.Sprint(e)) }

// save publishes a finished step by rename, so a killed build leaves either all of it or nothing. It returns the entry with its outputs.
func (s *shim) save(key files.Digest, e entry, outputs ...string) (entry, error) {
	for _, output := range outputs {
		sum, err := files.Hash(output)
		if err != nil {
			return e, err
		}
		e.Outputs = append(e.Outputs, sum)
	}
	staged := files.TempName(filepath.Join(s.Cache, string(key)))
	err := errors.Join(files.MkdirShared(filepath.Dir(staged)), files.MkdirShared(staged))
	if errors.Is(err, fs.ErrPermission) {
		return e, nil // the folder is another user's, and the step's outputs are good without it
	}
	if err != nil {
		return e, err
	}
	defer os.RemoveAll(staged)
	for i, output := range outputs {
		if err := files.Copy(output, filepath.Join(staged, strconv.Itoa(i)), 0o644); err != nil {
			return e, err
		}
	}
	if err := files.WriteJSON(filepath.Join(staged, entryFile), e); err != nil {
		return e, err
	}
	return e, files.Publish(staged, filepath.Join(s.Cache, string(key), string(e.name())))
}
