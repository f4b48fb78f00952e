package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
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
	mirror, err := f.debianMirror(ctx)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(f.Notes, "fetching NCCL %s from this machine's Debian mirror\n", want.Name())
	var offered recipes.Release
	var problems []error
	for _, suite := range debianSuites {
		apt, err := f.privateApt(filepath.Join(dir, suite), mirror, suite)
		if err != nil {
			return "", err
		}
		versions, err := apt.versions(ctx)
		problems = append(problems, err)
		for _, version := range versions {
			// 2.29.7-1-1 is Debian's first revision of upstream's 2.29.7-1.
			release, _ := f.Catalog.Find(version[:max(strings.LastIndexByte(version, '-'), 0)])
			if release.Tag == want.Tag {
				return apt.download(ctx, version, filepath.Join(dir, "source"))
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

// debianMirror reads the address of Debian's main archive from the machine's own settings.
func (f Fetcher) debianMirror(ctx context.Context) (string, error) {
	out, err := run.Cmd{
		Path: f.Env.Find("apt-get"), Env: f.Env,
		Args: []string{"indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"},
	}.Output(ctx)
	if err != nil {
		return "", fault.Unable("cannot read apt's settings: %w", err).Fix(debianRemedy)
	}
	var mirrors []string
	for _, m := range mainArchive.FindAllStringSubmatch(out.Stdout, -1) {
		mirrors = append(mirrors, m[1])
	}
	if len(mirrors) == 0 {
		return "", fault.Unable("apt's settings name no Debian mirror").Fix(debianRemedy)
	}
	// Vendors' repositories name their suites after Debian's too.
	return mirrors[max(slices.IndexFunc(mirrors, func(m string) bool { return strings.HasSuffix(m, "/debian/") }), 0)], nil
}

var (
	mainArchive  = regexp.MustCompile(`(?m)^(\S+) (?:buster|bullseye|bookworm|trixie|forky|duke|sid|unstable|testing|(?:old)*stable) main$`)
	versionField = regexp.MustCompile(`(?m)^Version: (\d[\w.+~-]*)$`)
)

// apt runs apt with a sources list and state of its own, so it needs no root and changes nothing of the system's.
type apt struct {
	dir   string
	env   run.Env
	notes io.Writer
}

func (f Fetcher) privateApt(dir, mirror, suite string) (apt, error) {
	// The index is not authenticated, as an older Debian lacks sid's key. The tree hash is what is trusted.
	list := fmt.Sprintf("deb-src [trusted=yes] %s %s contrib\n", mirror, suite)
	// This file is read after the system's settings, which keep their proxies and lose their hooks.
	const settings = "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
	return apt{dir, f.Env.With("LC_ALL=C"), f.Notes}, errors.Join(
		os.MkdirAll(dir+"/lists/partial", 0o755), os.MkdirAll(dir+"/cache/archives/partial", 0o755), os.MkdirAll(dir+"/none", 0o755),
		os.WriteFile(dir+"/sources.list", []byte(list), 0o600), os.WriteFile(dir+"/apt.conf", []byte(settings), 0o644))
}

func (a apt) run(ctx context.Context, program string, args ...string) (run.Result, error) {
	return run.Cmd{Path: a.env.Find(program), Dir: a.dir, Env: a.env, Notes: a.notes, Args: append([]string{
		"-c", a.dir + "/apt.conf", "-o", "Dir::Etc::SourceList=" + a.dir + "/sources.list", "-o", "Dir::Etc::SourceParts=" + a.dir + "/none",
		"-o", "Dir::State::Lists=" + a.dir + "/lists", "-o", "Dir::Cache=" + a.dir + "/cache", "-o", "Dir::State::status=/dev/null",
	}, args...)}.Output(ctx)
}

func (a apt) versions(ctx context.Context) (versions []string, err error) {
	if _, err := a.run(ctx, "apt-get", "update"); err != nil {
		return nil, err
	}
	out, err := a.run(ctx, "apt-cache", "showsrc", "--only-source", debianPackage)
	for _, m := range versionField.FindAllStringSubmatch(out.Stdout, -1) {
		versions = append(versions, m[1])
	}
	return versions, err
}

func (a apt) download(ctx context.Context, version, dir string) (string, error) {
	// apt fails when the mirror lacks Debian's own files of the package, which are not needed.
	_, err := a.run(ctx, "apt-get", "source", "--download-only", debianPackage+"="+version)
	tarballs := files.Glob(a.dir, "*.orig.tar.*")
	if len(tarballs) == 0 {
		return "", fault.Unable("the Debian mirror lists %s %s but does not serve it: %v", debianPackage, version, err).Fix(debianRemedy)
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	return unpack(tarballs[0], dir)
}
