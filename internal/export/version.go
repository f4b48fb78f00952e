package export

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
)

// Package managers replace a package only by one of a higher version, and rsync replaces a file only if its size or its date
// differs. So each build gets a version and a date of its own, which follow from the build alone.

// Build is an artifact that is to be exported.
type Build struct {
	artifact.Artifact
	// Revision is the site's own number. Among the builds of a release, it counts before all else.
	Revision uint
}

// changes counts how far a build is from the stock release. A further patch therefore makes an upgrade.
func (b Build) changes() int {
	count := len(b.Spec.Settings().Patches) + len(b.Spec.Settings().Make)
	if !b.Pinned {
		count++
	}
	return count
}

var tagRevision = regexp.MustCompile(`-(\d+)$`)

func (b Build) upstreamRevision() string {
	if m := tagRevision.FindStringSubmatch(b.Tag); m != nil {
		return m[1]
	}
	return "1"
}

// nvidiasRelease is what follows the version in NVIDIA's debs and rpms, as in 1+cuda12.6.
func (b Build) nvidiasRelease() string { return b.upstreamRevision() + "+cuda" + b.CUDA().String() }

// release follows the version in our debs and rpms. "ncclbuild" sorts after "cuda", and so after NVIDIA's for any CUDA. The tilde
// puts a partial build before them all, so that any whole one replaces it.
func (b Build) release() string {
	if b.Partial() {
		return fmt.Sprintf("%s~partial.%d.%d.k%s", b.nvidiasRelease(), b.Revision, b.changes(), b.Key.Short())
	}
	return fmt.Sprintf("%s+ncclbuild.%d.%d.cuda%s.k%s", b.upstreamRevision(), b.Revision, b.changes(), b.CUDA(), b.Key.Short())
}

// wheelVersion has a local part, which sorts after NVIDIA's version and still satisfies an exact pin of that. Within it, a
// number sorts after any word, and words sort by the alphabet.
func (b Build) wheelVersion() string {
	local := artifact.WholeWheel
	if b.Partial() {
		local = artifact.PartialWheel
	}
	if b.Revision > 0 || b.changes() > 0 {
		local += fmt.Sprintf(".%d.%d", b.Revision, b.changes())
	}
	return fmt.Sprintf("%s+%s.k%s", b.Version, local, b.Key.Short())
}

// date returns an even second, as a zip file has them, in the twenty years from 1980.
func (b Build) date() time.Time {
	const evenSeconds = 20 * 365 * 24 * 3600 / 2
	sum := files.HashWords(string(b.Key), string(b.Files.Digest()), fmt.Sprint(b.Origin))
	number, _ := strconv.ParseInt(sum.Short(), 16, 64)
	return time.Date(1980, 1, 1, 0, 0, 2*int(number%evenSeconds), 0, time.UTC)
}
