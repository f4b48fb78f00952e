// Package secret keeps the passwords and tokens of URLs, and secret keys, out of the text that leaves the program.
package secret

import (
	"encoding/json"
	"io"
	"regexp"
	"strings"
)

const hidden = "***"

var (
	// url also matches one that has been through filepath.Clean, which leaves one slash after the scheme.
	url = regexp.MustCompile(`(?i)([a-z][a-z0-9+.-]*://|\b(?:https?|ftp|ssh|git|oci):/)(\S+)`)
	// spacedLogin is a login whose password has a space in it. What follows the colon is therefore no port.
	spacedLogin = regexp.MustCompile(`(://)[^\s/:@\[]+:\d*[^\s\d/@"',:;)][^\s@]* [^\n@]*@`)
	// bareLogin is user:password@host, with no scheme before it. It also matches the value of a variable that lists paths, which is none.
	bareLogin = regexp.MustCompile(`(^|\b(?:LD_LIBRARY_PATH|LD_PRELOAD|PATH)=["']?|[\s"'=])[\w.%+-]+:[^\s:/@][^\s@]*@([\w.-]+[:/])`)
	pathList  = regexp.MustCompile(`^(?:LD_LIBRARY_PATH|LD_PRELOAD|PATH)=`)
	query     = regexp.MustCompile(`(\?|#[^=?]*=).*[^"'),:;.]`)
	// pin is the hash of a download, which is no secret.
	pin = regexp.MustCompile(`(?i)#sha256=[0-9a-f]{64}\b`)
	// channelToken is where conda channels carry a token.
	channelToken = regexp.MustCompile(`/t/[\w-]+/`)
	// minisignKey is the line of a secret key, which is four times as long as that of a public one.
	minisignKey = regexp.MustCompile(`RW[A-Za-z0-9+/]{200,}=*`)
	jsonString  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// HoldsKey reports whether text has a minisign secret key in it.
func HoldsKey(s string) bool { return minisignKey.MatchString(s) }

// Redact hides secret keys, and the login, the query and the channel token of each URL in s.
func Redact(s string) string {
	s = minisignKey.ReplaceAllString(s, hidden)
	if !strings.Contains(s, ":") {
		return s
	}
	s = spacedLogin.ReplaceAllString(s, "${1}"+hidden+"@")
	s = url.ReplaceAllStringFunc(s, redactURL)
	return bareLogin.ReplaceAllStringFunc(s, func(login string) string {
		if pathList.MatchString(login) {
			return login
		}
		return bareLogin.ReplaceAllString(login, "${1}"+hidden+"@${2}")
	})
}

func redactURL(whole string) string {
	parts := url.FindStringSubmatch(whole)
	scheme, rest := parts[1], parts[2]
	authority, _, _ := strings.Cut(rest, "/")
	hasLogin := strings.ContainsAny(authority, ":@")
	if authority == "" || !strings.HasSuffix(scheme, "//") && !hasLogin && !strings.Contains(authority, ".") {
		return whole // a path, or a list of paths
	}
	// People paste passwords unescaped, so a login may hold a slash, a ? or an @. It ends at the last @, unless that
	// comes after a plain host name and so is part of the path.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && (hasLogin || !strings.Contains(authority, ".")) {
		if strings.Contains(rest[:at], "?") && strings.Contains(rest[:at], "=") {
			return scheme + hidden // the @ may as well be in the query, whose end would then show
		}
		rest = hidden + rest[at:]
	}
	if again := url.FindStringIndex(rest); again != nil { // a list of URLs, or a proxy's address before one
		rest = rest[:again[0]] + redactURL(rest[again[0]:])
	}
	rest = channelToken.ReplaceAllString(rest, "/t/"+hidden+"/")
	if !query.MatchString(pin.ReplaceAllString(rest, "")) {
		return scheme + rest
	}
	return scheme + query.ReplaceAllString(rest, "${1}"+hidden)
}

// Strip is Redact for one URL that is to stay usable: it leaves the login and the query out altogether.
func Strip(address string) string {
	address, _, _ = strings.Cut(strings.Replace(Redact(address), hidden+"@", "", 1), "?")
	return address
}

// RedactJSON is Redact for each string of a JSON text, which stays valid.
func RedactJSON(data []byte) []byte {
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		var value string
		if json.Unmarshal(quoted, &value) != nil {
			return quoted
		}
		redacted, _ := json.Marshal(Redact(value))
		return redacted
	})
}

// NewWriter returns a writer that redacts each write, and so needs a URL to come in one piece, as it does from
// fmt.Fprintf. If w has a file descriptor, by which a terminal is recognised, so has the result.
func NewWriter(w io.Writer) io.Writer {
	if file, isFile := w.(descriptor); isFile {
		return fileWriter{writer{w}, file}
	}
	return writer{w}
}

type descriptor interface{ Fd() uintptr }

type fileWriter struct {
	writer
	descriptor
}

type writer struct{ to io.Writer }

func (w writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, Redact(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
