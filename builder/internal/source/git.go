package source

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
)

// gitSettings override those of the user's that would change the files checked out, run a program, or wait for ever.
// The rest, such as proxies, mirrors and credentials, stay in force.
var gitSettings = []string{
	"core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.attributesFile=/dev/null", "core.hooksPath=/dev/null",
	"core.fsmonitor=false", "protocol.ext.allow=never", "apply.whitespace=nowarn", "apply.ignoreWhitespace=no", "http.lowSpeedLimit=100", "http.lowSpeedTime=60",
}

func git(ctx context.Context, env run.Env, dir string, args ...string) (run.Result, error) {
	program := env.Find("git")
	if program == "" {
		return run.Result{}, fault.Unable("git is not on PATH").Fix("install git")
	}
	var settings []string
	for _, setting := range gitSettings {
		settings = append(settings, "-c", setting)
	}
	env = env.Without("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_DEFAULT_HASH").
		With("GIT_TERMINAL_PROMPT=0", "GIT_ATTR_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir), "LC_ALL=C")
	// With no terminal, ssh would ask in a window instead, which may be on a screen that nobody watches.
	env = env.With("SSH_ASKPASS_REQUIRE=" + cmp.Or(env.Get("SSH_ASKPASS_REQUIRE"), "never"))
	return run.Cmd{Path: program, Args: append(settings, args...), Dir: dir, Env: env}.Output(ctx)
}

// sshRefusal is what ssh says when it would have had to ask about a host key or for a passphrase.
var sshRefusal = regexp.MustCompile(`Host key verification failed|Permission denied \([\w,-]+\)`)

// clone checks one commit out into dir: the release's tag, or its commit, or else the default branch.
func (f Fetcher) clone(ctx context.Context, url string, want recipes.Release, dir string) error {
	ref := cmp.Or(want.Commit, "HEAD")
	if want.Tag != "" {
		ref = "refs/tags/" + want.Tag
	}
	if !strings.HasPrefix(url, "file://") {
		fmt.Fprintf(secret.NewWriter(f.Notes), "fetching %s of %s\n", ref, url)
	}
	if _, err := git(ctx, f.Env, dir, "init", "--quiet", "--template="); err != nil {
		return err
	}
	if out, err := git(ctx, f.Env, dir, "fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if why := out.Stderr; strings.Contains(why, "couldn't find remote ref") || strings.Contains(why, "not our ref") {
			return fault.Usage("%s has no %s", url, ref).Fix("check -tag against that repository")
		}
		if why := sshRefusal.FindString(out.Stderr); why != "" {
			return fault.Unable("cannot reach %s: %s", url, why).
				Fix("ssh cannot ask questions here: connect to that host with ssh once to accept its key, and load yours with ssh-add")
		}
		return fault.Unable("cannot reach %s: %s", url, text.FirstError(out.Stderr)).
			Fix("check the address and the network, or give a folder or a tarball with -source")
	}
	_, err := git(ctx, f.Env, dir, "checkout", "--quiet", "--detach", "FETCH_HEAD")
	return err
}
