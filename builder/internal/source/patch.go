package source

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
)

// maxPatch is the size of the largest patch that is read.
const maxPatch = 16 << 20

// Patch is a change of the user's to the source.
type Patch struct {
	Path string
	data []byte
}

// ReadPatch reads a unified diff. How it was saved (CRLF, a BOM, no last newline) makes no difference.
func ReadPatch(path string) (Patch, error) {
	data, err := text.ReadLimited(path, maxPatch)
	if err == nil {
		data, err = io.ReadAll(text.NewReader(bytes.NewReader(data)))
	}
	if err != nil {
		return Patch{}, fault.Usage("cannot read the patch: %w", err).Fix("give -patch the output of `git diff`")
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	if !bytes.HasSuffix(data, []byte("\n")) {
		data = append(data, '\n')
	}
	return Patch{path, data}, nil
}

// Digest hashes the patch's content.
func (p Patch) Digest() files.Digest { return files.HashBytes(p.data) }

// Digests hashes each of several patches.
func Digests(patches []Patch) (digests []files.Digest) {
	for _, p := range patches {
		digests = append(digests, p.Digest())
	}
	return digests
}

// Apply patches a private copy of the source, and leaves a file beside that folder.
func (p Patch) Apply(ctx context.Context, env run.Env, dir string) error {
	file := filepath.Join(filepath.Dir(dir), "change.patch")
	if err := os.WriteFile(file, p.data, 0o644); err != nil {
		return err
	}
	out, err := git(ctx, env, dir, "apply", file)
	if out.Stderr != "" && err != nil {
		return fault.Usage("%s does not apply: %s", p.Path, strings.TrimSpace(out.Stderr)).
			Fix("make it again with `git diff` against this release, with paths from the source's top (a/src/…)")
	}
	return err
}
