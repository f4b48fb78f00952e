package source

import (
	"bytes"
	"io"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
)

// maxPatch is the size of the largest patch that is read.
const maxPatch = 16 << 20

// Patch is a change of the user's to the source.
type Patch struct {
	Path    string
	data    []byte
	changes []change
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
	return ParsePatch(path, data)
}

// ParsePatch takes the Text of a patch that was read before. The path only names it.
func ParsePatch(path string, data []byte) (Patch, error) {
	changes, err := parseDiff(string(data))
	if err != nil {
		return Patch{}, fault.Usage("%s is not a valid patch: %w", path, err).
			Fix("give -patch the output of `git diff`, not compressed and with no colours")
	}
	return Patch{path, data, changes}, nil
}

// Text returns the patch with plain line ends.
func (p Patch) Text() []byte { return p.data }

// Digest hashes the patch's content.
func (p Patch) Digest() files.Digest { return files.HashBytes(p.data) }

// Digests hashes each of several patches.
func Digests(patches []Patch) (digests []files.Digest) {
	for _, p := range patches {
		digests = append(digests, p.Digest())
	}
	return digests
}
