package signing

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"aead.dev/minisign"

	"ncclbuild/internal/base/text"
)

// Suffix ends the name of a signature's file.
const Suffix = ".minisig"

// Signature is the text of a signature's file.
type Signature []byte

func (s Signature) parse() (parsed minisign.Signature, ok bool) {
	err := parsed.UnmarshalText([]byte(text.Decode(s)))
	return parsed, err == nil
}

// Signer returns the key that the signature claims to be made with, or "" if it is malformed.
func (s Signature) Signer() ID {
	if parsed, ok := s.parse(); ok {
		return idOf(parsed.KeyID)
	}
	return ""
}

// commentPrefix starts a signature's trusted comment, and carries the version of what follows.
const commentPrefix = "ncclbuild 1 "

func digest(content io.Reader) (*minisign.Reader, error) {
	reader := minisign.NewReader(content)
	_, err := io.Copy(io.Discard, reader)
	return reader, err
}

// Sign signs content together with its name. The same key, name and content always give the same signature.
func (k *SecretKey) Sign(name string, content io.Reader) (Signature, error) {
	reader, err := digest(content)
	if err != nil {
		return nil, err
	}
	return reader.SignWithComments(k.key, commentPrefix+name, "signature from the key "+string(k.Public().ID())), nil
}

// Keys says what to sign with and whom to believe. The zero value signs nothing and checks nothing.
type Keys struct {
	Secret  *SecretKey // may be nil
	Trusted []PublicKey
}

// Accepted lists the keys whose signatures count. Whoever signs believes their own key, and checks signatures too,
// because they would otherwise put their name to whatever a store holds.
func (k Keys) Accepted() []PublicKey {
	if k.Secret == nil {
		return k.Trusted
	}
	return append(slices.Clone(k.Trusted), k.Secret.Public())
}

// Checks reports whether signatures are demanded.
func (k Keys) Checks() bool { return len(k.Accepted()) > 0 }

// Accepts reports whether the key with that text is one of the accepted ones.
func (k Keys) Accepts(key string) bool {
	return slices.ContainsFunc(k.Accepted(), func(accepted PublicKey) bool { return accepted.String() == key })
}

// ErrUntrusted is in the chain of every error that says that no signature is good.
var ErrUntrusted = errors.New("no trusted key has signed it")

// AnyName lets Verify accept a signature whatever name it was made for.
const AnyName = ""

// Verify returns an accepted key that signed the content under that name.
func (k Keys) Verify(name string, content io.Reader, signatures []Signature) (PublicKey, error) {
	reader, err := digest(content)
	if err != nil {
		return PublicKey{}, err
	}
	var reasons []string
	for _, signature := range signatures {
		key, reason := k.check(name, reader, signature)
		if reason == "" {
			return key, nil
		}
		reasons = append(reasons, reason)
	}
	if len(reasons) == 0 {
		return PublicKey{}, ErrUntrusted
	}
	return PublicKey{}, fmt.Errorf("%w: %s", ErrUntrusted, strings.Join(reasons, "; "))
}

// check returns the key that made a signature, or else the reason why the signature does not count.
func (k Keys) check(name string, content *minisign.Reader, signature Signature) (_ PublicKey, reason string) {
	parsed, ok := signature.parse()
	if !ok {
		return PublicKey{}, "its signature is malformed"
	}
	if parsed.Algorithm != minisign.HashEdDSA {
		return PublicKey{}, "its signature has minisign's legacy format, which `minisign -S -H` avoids"
	}
	reason = "it is signed by another key, " + string(idOf(parsed.KeyID))
	for _, key := range k.Accepted() {
		switch {
		case key.key.ID() != parsed.KeyID:
		case !content.Verify(key.key, []byte(parsed.String())):
			reason = "it has changed since the key " + string(key.ID()) + " signed it"
		case name != AnyName && parsed.TrustedComment != commentPrefix+name:
			reason = fmt.Sprintf("it was signed under another name, %q", strings.TrimPrefix(parsed.TrustedComment, commentPrefix))
		default:
			return key, ""
		}
	}
	return PublicKey{}, reason
}
