package install

import (
	"os"
	"path/filepath"
	"strings"
)

// overlay holds the changes that a rollback would have made so far. It maps each path to the backup that would
// stand there, or to "" if nothing would. A dry run makes the same checks as a real rollback, but writes only
// here, and so can judge an earlier install by the files that undoing the later ones would leave.
type overlay map[string]string

// withOverlay returns an installer whose rollbacks change no file.
func (in Installer) withOverlay() Installer {
	in.overlay = overlay{}
	return in
}

func (t Target) isDryRun() bool { return t.overlay != nil }

// at returns where to read what stands at a path below the base.
func (t Target) at(rel string) string { return t.overlay.at(t.path(rel)) }

func (r overlay) at(path string) string {
	if backup, changed := r[path]; changed {
		return backup
	}
	return path
}

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// follow returns where to read the file that an absolute path leads to, or "" if its links form a loop.
func (r overlay) follow(path string) string {
	reached, ahead := "/", strings.Split(path, "/")
	for links := 0; len(ahead) > 0; {
		next := filepath.Join(reached, ahead[0])
		ahead = ahead[1:]
		target, err := os.Readlink(r.at(next))
		if err != nil {
			reached = next
			continue
		}
		if links++; links > maxLinks {
			return ""
		}
		if filepath.IsAbs(target) {
			reached = "/"
		}
		ahead = append(strings.Split(target, "/"), ahead...)
	}
	return r.at(reached)
}
