package files

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"regexp"
	"strings"
)

// Digest is a SHA-256 in lower-case hexadecimal.
type Digest string

var digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Valid reports whether d has the form of a digest, and so is safe as a file name.
func (d Digest) Valid() bool { return digestForm.MatchString(string(d)) }

// Short returns enough of d to tell it from others.
func (d Digest) Short() string { return string(d[:min(len(d), 12)]) }

// HashBytes hashes data.
func HashBytes(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest(hex.EncodeToString(sum[:]))
}

// HashWords hashes a list of strings, keeping their bounds.
func HashWords(words ...string) Digest { return HashBytes([]byte(strings.Join(words, "\x00"))) }

// HashReader hashes what is left of r.
func HashReader(r io.Reader) (Digest, error) {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return "", err
	}
	return Digest(hex.EncodeToString(h.Sum(nil))), nil
}

// Hash hashes a file's content.
func Hash(path string) (Digest, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return HashReader(f)
}
