package origin

import (
	"path/filepath"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
)

// Voucher says why an artifact in the cache can be believed: it is BuiltHere, or the public key whose signature was
// checked when it came from a store. It is empty if there is no such reason, or if the cache has forgotten it.
type Voucher string

// BuiltHere is the voucher of an artifact that this cache's user compiled.
const BuiltHere Voucher = "built here"

// SignedBy returns the voucher for a signature that was checked.
func SignedBy(key signing.PublicKey) Voucher { return Voucher(key.String()) }

// Satisfies reports whether keys would accept the artifact.
func (v Voucher) Satisfies(keys signing.Keys) bool {
	return !keys.Checks() || v == BuiltHere || keys.Accepts(string(v))
}

// ManifestHash returns the hash of the manifest in a folder, which stands for every file of the artifact.
func ManifestHash(dir string) files.Digest {
	sum, _ := files.Hash(filepath.Join(dir, artifact.ManifestFile))
	return sum
}

// Vouch records a voucher for the artifact in a folder. It holds for just those files, and not for their key.
func Vouch(home cache.Dir, dir string, v Voucher) {
	home.Remember(string(v), "voucher 1", string(ManifestHash(dir)))
}

// VoucherOf returns what Vouch recorded for the artifact in a folder.
func VoucherOf(home cache.Dir, dir string) Voucher {
	return Voucher(home.Recall("voucher 1", string(ManifestHash(dir))))
}
