package builder

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"syscall"

	"ncclbuild/builder/internal/source"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/explain"
	"ncclbuild/recipes"
)

var diskFull = regexp.MustCompile(`(?i)no space left on device|disk quota exceeded`)

// watchedLog passes make's output on to the log, and notices a full disk, of which the log itself may then lack all sign.
type watchedLog struct {
	log  io.Writer
	tail []byte // the end of the last write, in case a message comes in two pieces
	full bool
}

func (w *watchedLog) Write(p []byte) (int, error) {
	const longestMessage = 32
	seen := append(w.tail, p...)
	w.tail = bytes.Clone(seen[max(len(seen)-longestMessage, 0):])
	_, err := w.log.Write(p) // a build can succeed without its log
	w.full = w.full || diskFull.Match(seen) || err != nil && diskFull.MatchString(err.Error())
	return len(p), nil
}

// blameDisk names a full disk as the cause of a failure in the workspace root, if it is. Otherwise it returns nil.
func blameDisk(failure error, root string, reported bool) error {
	reported = reported || diskFull.MatchString(failure.Error())
	likely := fault.StatusOf(failure) != fault.StatusUsage && files.NearlyFull(root)
	if !reported && !likely {
		return nil
	}
	return fault.Failed("the disk is full (%w), so the build in %s failed: %v", syscall.ENOSPC, root, failure)
}

// blameLineEnds names Windows line ends as the likely cause of a failure of make, if the source has them.
func blameLineEnds(failure error, tree source.Tree) error {
	script := tree.ScriptWithCRLF()
	if script == "" || errors.Is(failure, errMemory) {
		return failure
	}
	return fault.Usage("%s in the source has Windows line ends (CRLF), which break make and shell scripts: %w", script, failure).
		Fix("clone the source again with `git clone -c core.autocrlf=false`, or convert its files with dos2unix")
}

// diagnose turns a failure of make into the first real cause in its log.
func diagnose(log *os.File, from int64, failure error) error {
	report, err := explain.Log(io.NewSectionReader(log, from, 1<<62), recipes.Catalog{})
	if err != nil {
		return errors.Join(failure, err)
	}
	if slices.ContainsFunc(report.Findings, func(f explain.Finding) bool { return f.Kind == explain.OutOfMemory }) {
		failure = errMemory
	}
	if !report.HasCause() {
		return fault.Failed("%w; its first error:\n  %s", failure, report.FirstError).Fix("read the whole log, %s", log.Name())
	}
	first := report.Findings[0]
	if report.EarlierError() {
		first.Evidence += "\nbefore that came an error that ncclbuild does not recognise:\n  " + report.FirstError
	}
	return fault.Failed("%w: %s\n  %s\nthe whole log is %s", failure, first.Message, first.Evidence, log.Name()).Fix("%s", first.Fix)
}
