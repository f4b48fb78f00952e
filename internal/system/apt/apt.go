// Package apt downloads from the machine's Debian mirror. It needs no root, and changes nothing of the system's.
package apt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/run"
)

var mainArchive = regexp.MustCompile(`(?m)^(\S+) (?:buster|bullseye|bookworm|trixie|forky|duke|sid|unstable|testing|(?:old)*stable) main$`)

// Mirror reads the address of Debian's main archive from the machine's own settings.
func Mirror(ctx context.Context, env run.Env) (string, error) {
	out, err := run.Cmd{
		Path: env.Find("apt-get"), Env: env,
		Args: []string{"indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"},
	}.Output(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot read apt's settings: %w", err)
	}
	var mirrors []string
	for _, m := range mainArchive.FindAllStringSubmatch(out.Stdout, -1) {
		mirrors = append(mirrors, m[1])
	}
	if len(mirrors) == 0 {
		return "", errors.New("apt's settings name no Debian mirror")
	}
	// Vendors' repositories name their suites after Debian's too.
	return mirrors[max(slices.IndexFunc(mirrors, func(m string) bool { return strings.HasSuffix(m, "/debian/") }), 0)], nil
}

// Client runs apt in a folder, with a sources list and a state of its own there. It starts from a system with no packages.
type Client struct {
	Dir   string
	Env   run.Env
	Notes io.Writer
}

// SetUp makes the folder, with one line for its sources list.
func (c Client) SetUp(source string) error {
	// This file is read after the system's settings, which keep their proxies and lose their hooks.
	const settings = "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
	return errors.Join(
		os.MkdirAll(c.Dir+"/lists/partial", 0o755), os.MkdirAll(c.Archives()+"/partial", 0o755), os.MkdirAll(c.Dir+"/none", 0o755),
		os.WriteFile(c.Dir+"/sources.list", []byte(source+"\n"), 0o600), os.WriteFile(c.Dir+"/apt.conf", []byte(settings), 0o644))
}

// Archives returns the folder into which `apt-get install` downloads.
func (c Client) Archives() string { return c.Dir + "/cache/archives" }

// Run runs apt-get or apt-cache.
func (c Client) Run(ctx context.Context, program string, args ...string) (run.Result, error) {
	return run.Cmd{Path: c.Env.Find(program), Dir: c.Dir, Env: c.Env.With("LC_ALL=C"), Notes: c.Notes, Args: append([]string{
		"-c", c.Dir + "/apt.conf", "-o", "Dir::Etc::SourceList=" + c.Dir + "/sources.list", "-o", "Dir::Etc::SourceParts=" + c.Dir + "/none",
		"-o", "Dir::State::Lists=" + c.Dir + "/lists", "-o", "Dir::Cache=" + c.Dir + "/cache", "-o", "Dir::State::status=/dev/null",
	}, args...)}.Output(ctx)
}
