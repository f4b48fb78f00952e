package commands

import (
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
)

// Version is the tool's version.
const Version = "0.2.0"

// commit is set by the linker in the binaries of `mage dist`. It ends in "-dirty" if the tree had uncommitted changes.
var commit string

// writeVersion prints the version, and below it the commit where that is known. Scripts read the first line.
func writeVersion(w io.Writer) {
	fmt.Fprintln(w, "ncclbuild", Version)
	built := commit
	if info, found := debug.ReadBuildInfo(); found && built == "" {
		built = recordedCommit(info.Settings)
	}
	if hash, dirty := strings.CutSuffix(built, "-dirty"); dirty {
		fmt.Fprintln(w, "built with uncommitted changes on top of", hash[:min(len(hash), 12)])
	} else if hash != "" {
		fmt.Fprintln(w, "commit", hash)
	}
}

// recordedCommit returns what the go command records when it builds in a clone, in the form of commit.
func recordedCommit(settings []debug.BuildSetting) string {
	at := slices.IndexFunc(settings, func(s debug.BuildSetting) bool { return s.Key == "vcs.revision" })
	if at < 0 {
		return ""
	}
	if slices.Contains(settings, debug.BuildSetting{Key: "vcs.modified", Value: "true"}) {
		return settings[at].Value + "-dirty"
	}
	return settings[at].Value
}
