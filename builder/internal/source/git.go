package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// gitSettings override those of the user's that would change the files checked out, run a program, or wait for ever.
// The rest, such as proxies, mirrors and credentials, stay in force.
var gitSettings = []string{
	"core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.attributesFile=/dev/null", "core.hooksPath=/dev/null",
	"core.fsmonitor=false", "protocol.ext.allow=never", "apply.whitespace=nowarn", "apply.ignoreWhitespace=no", "http.lowSpeedLimit=100", "http.lowSpeedTime=60",
}

func git(ctx context.Context, env run.Env, dir string, args ...string) (run.Result, error) {
	return gitWithNotes(ctx, env, nil, dir, args...)
}

var errNoGit = errors.New("git is not on PATH")

// gitWithNotes is git for a command that downloads, and may stall.
func gitWithNotes(ctx context.Context, env run.Env, notes io.Writer, dir string, args ...string) (run.Result, error) {
	program := env.Find("git")
	if program == "" {
		return run.Result{}, fault.Unable("%w", errNoGit).Fix("%s", toolchain.HowToInstall(env, "git"))
	}
	var settings []string
	for _, setting := range gitSettings {
		settings = append(settings, "-c", setting)
	}
	env = env.Without("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_DEFAULT_HASH").
		With("GIT_TERMINAL_PROMPT=0", "GIT_ATTR_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir), "LC_ALL=C")
	// With no terminal, ssh would ask in a window instead, which may be on a screen that nobody watches.
	env = env.With("SSH_ASKPASS_REQUIRE=" + cmp.Or(env.Get("SSH_ASKPASS_REQUIRE"), "never"))
	return run.Cmd{Path: program, Args: append(settings, args...), Dir: dir, Env: env, Notes: notes}.Output(ctx)
}

// sshRefusal is what ssh says when it would have had to ask about a host key or for a passphrase.
var sshRefusal = regexp.MustCompile(`Host key verification failed|Permission denied \([\w,-]+\)`)

// clone checks one commit out into dir: the location's ref, the release's tag or its commit, or else the default branch.
func (f Fetcher) clone(ctx context.Context, from Location, want recipes.Release, dir string) error {
	url, ref := from.Address, cmp.Or(from.Ref, want.Commit, "HEAD")
	if want.Tag != "" {
		ref = "refs/tags/" + want.Tag
	}
	if !strings.HasPrefix(url, "file://") {
		fmt.Fprintf(secret.NewWriter(f.Notes), "fetching %s of %s\n", ref, url)
	}
	if _, err := git(ctx, f.Env, dir, "init", "--quiet", "--template="); err != nil {
		return err
	}
	commit := "FETCH_HEAD"
	err := f.gitFetch(ctx, dir, url, "--depth=1", ref)
	if errors.Is(err, errNoRef) && from.Ref != "" {
		commit, err = f.searchHistory(ctx, dir, url, ref)
	}
	if errors.Is(err, errNoRef) {
		return fault.Usage("%s has no %s", url, ref).Fix("check -tag against that repository")
	}
	if err != nil {
		return err
	}
	_, err = git(ctx, f.Env, dir, "checkout", "--quiet", "--detach", commit)
	return err
}

var errNoRef = errors.New("the repository has no such ref")

// searchHistory fetches a whole repository, to find what cannot be asked for by name: a short hash, or a branch that a
// clone knows only from its own origin.
func (f Fetcher) searchHistory(ctx context.Context, dir, url, ref string) (commit string, err error) {
	all := []string{"refs/heads/*:refs/remotes/own/*", "refs/tags/*:refs/tags/*", "refs/remotes/origin/*:refs/remotes/origin/*"}
	if err := f.gitFetch(ctx, dir, url, "--update-shallow", all...); err != nil {
		return "", err
	}
	for _, name := range []string{"refs/remotes/origin/" + ref, strings.ToLower(ref)} {
		if out, err := git(ctx, f.Env, dir, "rev-parse", "--quiet", "--verify", name+"^{commit}"); err == nil {
			return strings.TrimSpace(out.Stdout), nil
		}
	}
	return "", cmp.Or(ctx.Err(), errNoRef)
}

func (f Fetcher) gitFetch(ctx context.Context, dir, url, option string, refs ...string) error {
	out, err := gitWithNotes(ctx, f.Env, f.Notes, dir, append([]string{"fetch", "--quiet", option, "--no-tags", "--", url}, refs...)...)
	switch why := out.Stderr; {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case strings.Contains(why, "couldn't find remote ref") || strings.Contains(why, "not our ref"):
		return errNoRef
	case sshRefusal.MatchString(why):
		return fault.Unable("cannot reach %s: %s", url, sshRefusal.FindString(why)).
			Fix("ssh cannot ask questions here: connect to that host with ssh once to accept its key, and load yours with ssh-add")
	}
	return fault.Unable("cannot reach %s: %s", url, cmp.Or(text.FirstError(out.Stderr), err.Error())).
		Fix("check the address and the network, or give a folder or a tarball with -source")
}
