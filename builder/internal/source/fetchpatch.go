package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/base/transfer"
	"ncclbuild/recipes"
)

// A patch that is fetched counts by the hash of its text, as a file does, and a lock carries that text. So what a pull request or a URL
// comes to hold later can change no key and no lock.

var (
	typedCommit = regexp.MustCompile(`^[0-9a-f]{7,40}$`)
	// These match the paths of a forge's pages. The first group is the repository.
	commitPage = regexp.MustCompile(`(?i)^(/.+?)/(?:pull/\d+/(?:commits|changes)|(?:-/)?commit)/([0-9a-f]{7,40})/?$`)
	pullPage   = regexp.MustCompile(`(?i)^(/.+?)/(pulls?|-/merge_requests)/(\d+)(?:/(?:files|changes|commits|diffs))?/?$`)
)

// Patch reads one value of -patch: a file, a commit of upstream's, or the URL of a commit, of a pull request or of a patch.
func (f Fetcher) Patch(ctx context.Context, value string) (Patch, error) {
	typed := text.Value(value)
	switch commit := strings.ToLower(typed); {
	case files.Exists(value):
	case typedCommit.MatchString(commit):
		return f.commitPatch(ctx, f.upstream(), commit)
	case strings.Contains(typed, "://"):
		return f.patchAt(ctx, typed)
	}
	return ReadPatch(value)
}

func (f Fetcher) patchAt(ctx context.Context, address string) (Patch, error) {
	u, err := url.Parse(address)
	if err == nil && u.Scheme == "file" {
		return ReadPatch(u.Path)
	}
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" {
		return Patch{}, fault.Usage("the patch %.200s is not at an https:// address", secret.Redact(address)).Fix("download it, and give -patch its path")
	}
	var pin files.Digest
	if sum, isPinned := strings.CutPrefix(strings.ToLower(u.Fragment), "sha256="); isPinned {
		if pin = files.Digest(sum); !pin.Valid() {
			return Patch{}, fault.Usage("%.80q is not a SHA-256", sum).Fix("write the 64 digits that sha256sum prints after #sha256=")
		}
	}
	u.Fragment = ""
	name := cmp.Or(strings.Trim(path.Base(u.Path), "/."), u.Hostname())
	if m := commitPage.FindStringSubmatch(u.Path); m != nil && pin == "" {
		from, _ := f.repositoryAt(*u, m[1])
		return f.commitPatch(ctx, from, strings.ToLower(m[2]))
	}
	if m := pullPage.FindStringSubmatch(u.Path); m != nil {
		name = "pull-" + m[3] + ".diff"
		if from, isMirror := f.repositoryAt(*u, m[1]); isMirror && pin == "" {
			return f.changing(name, address, from.Local(), func() ([]byte, error) { return f.diffPull(ctx, from, m[3]) })
		}
		u.Path, u.RawPath, u.RawQuery = fmt.Sprintf("%s/%s/%s.diff", m[1], strings.ToLower(m[2]), m[3]), "", ""
	}
	get := func() ([]byte, error) { return download(ctx, u, pin) }
	if pin != "" {
		return f.fixed(name, string(pin), false, get)
	}
	return f.changing(name, u.String(), false, get)
}

// repositoryAt returns the repository that has a path on the server of a page. For upstream's, that is its mirror if there is one.
func (f Fetcher) repositoryAt(page url.URL, repository string) (_ Location, isMirror bool) {
	if upstream := f.upstream(); strings.EqualFold("https://"+strings.TrimPrefix(page.Host, "www.")+repository+".git", recipes.Upstream) {
		return upstream, upstream.Address != recipes.Upstream
	}
	page.Path, page.RawPath, page.RawQuery = repository, "", ""
	return Location{Kind: Git, Address: page.String()}, false
}

func (f Fetcher) commitPatch(ctx context.Context, from Location, commit string) (Patch, error) {
	known := commit
	if len(commit) < 40 { // only a whole hash names the same commit in every repository
		known += " " + from.Address
	}
	p, err := f.fixed(commit, known, from.Local(), func() ([]byte, error) { return f.diffCommit(ctx, from, commit) })
	if commits := Commits([]Patch{p}); len(commits) > 0 {
		p.Path = commits[0]
	}
	return p, err
}

// fixed returns a patch whose source cannot change, so that it is fetched only once.
func (f Fetcher) fixed(name, source string, isLocal bool, get func() ([]byte, error)) (Patch, error) {
	if kept := f.Lease.Dir.Recall("patch", source); kept != "" {
		return ParsePatch(name, []byte(kept))
	}
	return f.changing(name, source, isLocal, get)
}

// changing fetches a patch and keeps it. With -offline it takes the one that was kept.
func (f Fetcher) changing(name, source string, isLocal bool, get func() ([]byte, error)) (Patch, error) {
	kept := f.Lease.Dir.Recall("patch", source)
	switch {
	case !f.Offline || isLocal:
	case kept == "":
		return Patch{}, fault.Unable("the patch %s is not in the cache, and cannot be fetched with -offline", name).
			Fix("run once without -offline, or give a lock that holds the patch")
	default:
		return ParsePatch(name, []byte(kept))
	}
	data, err := get()
	if err != nil {
		return Patch{}, err
	}
	p, err := parseSaved(name, data)
	if err != nil {
		return p, err
	}
	if kept != "" && kept != string(p.data) {
		fmt.Fprintf(f.Notes, "warning: the patch %s has changed since it was last fetched; a lock keeps a patch as it is\n", name)
	}
	fmt.Fprintf(f.Notes, "fetched the patch %s, with SHA-256 %s\n", name, p.Digest())
	f.Lease.Dir.Remember(string(p.data), "patch", source)
	return p, nil
}

var errPlainHTTP = errors.New("anyone on the way could change what plain HTTP carries")

// checkTransport refuses a connection over which code could be swapped unseen.
func checkTransport(u *url.URL, pin files.Digest) error {
	if u.Scheme == "https" || pin != "" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback() {
		return nil
	}
	return errPlainHTTP
}

// download gets the file at a URL. The pin, if there is one, is the hash that it must have.
func download(ctx context.Context, u *url.URL, pin files.Digest) ([]byte, error) {
	shown := secret.Redact(u.String())
	response, err := request(ctx, u, pin)
	switch {
	case errors.Is(err, errPlainHTTP):
		return nil, fault.Usage("not fetching the patch %s, because %w", shown, errPlainHTTP).Fix("use https://, or end the URL with #sha256= and the file's hash")
	case err != nil:
		return nil, cmp.Or(ctx.Err(), unreachable(shown, err))
	}
	defer response.Body.Close()
	switch kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); {
	case response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests:
		return nil, unreachable(shown, errors.New(response.Status))
	case response.StatusCode != http.StatusOK:
		return nil, fault.Usage("cannot fetch the patch %s: %s", shown, response.Status).Fix("check the URL; if it needs a login, download the patch and give -patch its path")
	case kind == "text/html":
		return nil, fault.Usage("%s is a web page, not a patch", shown).Fix("give the URL of the raw file, of a commit or of a pull request")
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxPatch+1))
	switch sum := files.HashBytes(data); {
	case err != nil:
		return nil, cmp.Or(ctx.Err(), unreachable(shown, err))
	case len(data) > maxPatch:
		return nil, tooLarge(shown)
	case pin != "" && sum != pin:
		return nil, fault.Failed("the patch %s has SHA-256 %s, not %s", shown, sum, pin).Fix("find out why it has changed before you use it")
	}
	return data, nil
}

func request(ctx context.Context, u *url.URL, pin files.Digest) (*http.Response, error) {
	const mostRedirects = 10
	client := http.Client{Transport: transfer.Transport{}, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > mostRedirects {
			return errors.New("it is redirected again and again")
		}
		return checkTransport(next.URL, pin)
	}}
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err = cmp.Or(err, checkTransport(u, pin)); err != nil {
		return nil, err
	}
	return client.Do(get)
}

func unreachable(patch string, err error) error {
	if inner, repeatsURL := errors.AsType[*url.Error](err); repeatsURL {
		err = inner.Err
	}
	return fault.Unable("cannot fetch the patch %s: %w", patch, err).Fix("check the address and the network, or add -offline to use the copy of an earlier run")
}

func tooLarge(patch string) error {
	return fault.Usage("the patch %s is larger than the limit of %d MiB", patch, maxPatch>>20).Fix("apply it to a clone, and give that to -source")
}
