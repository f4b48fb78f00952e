package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/apt"
	"ncclbuild/recipes"
)

const (
	debianPackage = "nvidia-nccl"
	debianRemedy  = "give a git URL, a folder or a tarball of NCCL with -source"
)

// debianSuites are tried in order. The first has the newest release.
var debianSuites = []string{"sid", "stable"}

// fromDebian downloads the upstream tarball of Debian's source package, and unpacks it below dir.
func (f Fetcher) fromDebian(ctx context.Context, want recipes.Release, dir string) (string, error) {
	if f.Env.Find("apt-get") == "" {
		return "", fault.Unable("Debian's source package needs apt-get, which is not on PATH").Fix(debianRemedy)
	}
	mirror, err := apt.Mirror(ctx, f.Env)
	if err != nil {
		return "", fault.Unable("%w", err).Fix(debianRemedy)
	}
	fmt.Fprintf(f.Notes, "fetching NCCL %s from this machine's Debian mirror\n", want.Name())
	var offered recipes.Release
	var problems []error
	for _, suite := range debianSuites {
		client := apt.Client{Dir: filepath.Join(dir, suite), Env: f.Env, Notes: f.Notes}
		// The index is not authenticated, as an older Debian lacks sid's key. The tree hash is what is trusted.
		err := client.SetUp(fmt.Sprintf("deb-src [trusted=yes] %s %s contrib", mirror, suite))
		if err != nil {
			return "", err
		}
		versions, err := debianVersions(ctx, client)
		problems = append(problems, err)
		for _, version := range versions {
			// 2.29.7-1-1 is Debian's first revision of upstream's 2.29.7-1.
			release, _ := f.Catalog.Find(version[:max(strings.LastIndexByte(version, '-'), 0)])
			if release.Tag == want.Tag {
				return downloadFromDebian(ctx, client, version, filepath.Join(dir, "source"))
			}
			if release.Pinned() && !offered.Pinned() {
				offered = release
			}
		}
	}
	if offered.Pinned() {
		return "", fault.Unable("cannot download NCCL %s: %w", want.Name(), NotOffered{offered}).Fix("use -tag=%s, or %s", offered.Version, debianRemedy)
	}
	return "", fault.Unable("the Debian mirror has no release of NCCL that ncclbuild can verify: %v", errors.Join(append(problems, ctx.Err())...)).Fix(debianRemedy)
}

var versionField = regexp.MustCompile(`(?m)^Version: (\d[\w.+~-]*)$`)

func debianVersions(ctx context.Context, a apt.Client) (versions []string, err error) {
	if _, err := a.Run(ctx, "apt-get", "update"); err != nil {
		return nil, err
	}
	out, err := a.Run(ctx, "apt-cache", "showsrc", "--only-source", debianPackage)
	for _, m := range versionField.FindAllStringSubmatch(out.Stdout, -1) {
		versions = append(versions, m[1])
	}
	return versions, err
}

func downloadFromDebian(ctx context.Context, a apt.Client, version, dir string) (string, error) {
	// apt fails when the mirror lacks Debian's own files of the package, which are not needed.
	_, err := a.Run(ctx, "apt-get", "source", "--download-only", debianPackage+"="+version)
	tarballs := files.Glob(a.Dir, "*.orig.tar.*")
	if len(tarballs) == 0 {
		return "", fault.Unable("the Debian mirror lists %s %s but does not serve it: %v", debianPackage, version, err).Fix(debianRemedy)
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return unpack(tarballs[0], dir)
}
