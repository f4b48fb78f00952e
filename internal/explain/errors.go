package explain

import (
	"cmp"
	"regexp"
	"strings"
)

// place is a line of a log.
type place struct {
	text    string
	line    int    // zero if there is none
	project string // that was being compiled
}

// firstErrors holds the first line of each sort that reads as an error.
type firstErrors struct {
	real    place
	warning place // NCCL's own
	suspect place // one that only may tell of a failure
	echo    place // one that only reports an earlier failure
}

var (
	errorNeedles = "error fatal undefined cannot *** exception segmentation segfault fail timeout timedout notfound nosuchfile abort killed " +
		"signal unable could invalid"
	errorLine = regexp.MustCompile(`(?i:(?:^|[\s:\]])(?:fatal )?error(?: #?\w+)? ?:|\bfatal ?:)|\w(?:Error|Exception)(?:: |$)|CMake Error|^E: |` +
		`undefined (?:reference|symbol)|ld: cannot find|\*\*\* |Segmentation fault|[Ss]egfault|error while loading|: (?:command )?not found$|` +
		`: No such file or directory$|\bFAILED\b|Test (?:\w+ )?(?:failure|timeout)|Failed, |Assertion .* failed|Check failed|` +
		`NCCL (?:error|Error|failure)|Watchdog caught|[Tt]imed out|watchdog got stuck|\bKilled$|Aborted|failed with error|failed: |` +
		`ResolvePackageNotFound|errors? detected in|exited on signal|[Cc]aught signal|what\(\): `)
	// echoLine matches what a program prints because something below it has failed.
	echoLine = regexp.MustCompile(`make(?:\[\d+\])?: \*\*\* \[|collect2: error|ninja: build stopped|^FAILED: |ChildFailedError|CalledProcessError|` +
		`subprocess-exited-with-error|\.py FAILED$|Test (?:NCCL )?failure|(?:unhandled \w+|internal|remote) error|nccl\w+Error: |Last error:|Aborted|` +
		`NCCL (?:error|Error)\b.*(?:invalid (?:usage|argument)|remote process exited)|ProcessRaisedException|srun: error:|exitcode|` +
		`failed with exit (?:code|status)|exit(?:ed)? (?:with )?(?:code|status)|\*\*\* (?:End of|Process received)|exited on signal|error:$|` +
		`errors? detected in|Solving environment: failed`)
	// suspectLine matches what may tell of a failure, for a log with nothing clearer.
	suspectLine = regexp.MustCompile(`(?i)\b(?:errors?|fail(?:ed|ure)|cannot|could not|unable to|not found|invalid|exception)\b`)
	// notAnError matches NCCL's reports of what it merely tried, lines that are logged as warnings or less, and a
	// traceback's quotations of source code.
	notAnError = regexp.MustCompile(`NCCL INFO|^(?:except|class|File) |(?:^|\] )raise |\w*Warning: |^\W*(?:WARNING|INFO|DEBUG)\b|: (?:warning|note):|` +
		`^\[?[WI]\d{3,4} |^[\[\d][\d :.,-]+ [WI] `)

	warningNeedles = "ncclwarn lasterror:"
	// harmlessWarning matches those after which NCCL goes on in another way.
	harmlessWarning = regexp.MustCompile(`Failed to open lib(?:ibverbs|mlx5|gdrapi)|NET/IB : (?:No device|Unable to open)|NET/Plugin|` +
		`NET/OFI (?:Only EFA|aws-ofi-nccl initialization|Failed to initialize|Couldn't find any|No eligible)|Failed to find ncclNet|TUNER/Plugin|` +
		`lib wrapper not initialized|GID table change|client reregistration`)
	// quotedWarning matches the words with which torch and XLA pass on NCCL's latest warning.
	quotedWarning = regexp.MustCompile(`Last error:|Last NCCL warning[^']*'`)
)

func (f *firstErrors) readError(text string, line int, project string) {
	if notAnError.MatchString(text) || strings.Contains(text, "NCCL WARN") || harmlessWarning.MatchString(text) {
		return
	}
	if at := errorLine.FindStringIndex(text); at != nil && !echoLine.MatchString(text) {
		f.real = place{excerpt(text, at[0]), line, project}
	} else if at != nil && (f.echo.line == 0 || isBare(f.echo.text)) {
		f.echo = place{excerpt(text, at[0]), line, project}
	} else if at := suspectLine.FindStringIndex(text); at != nil && f.suspect.line == 0 {
		f.suspect = place{excerpt(text, at[0]), line, project}
	}
}

// isBare reports whether an echo only announces that more follows.
func isBare(echo string) bool { return strings.HasSuffix(echo, ":") || strings.HasSuffix(echo, "***") }

// readWarning takes a line with the one after it, since torch quotes NCCL's last warning below the words "Last error:".
func (f *firstErrors) readWarning(texts []string, line int) {
	text := texts[0]
	at := strings.Index(text, "NCCL WARN")
	if quote := quotedWarning.FindStringIndex(text); quote != nil && len(strings.Trim(text[quote[1]:], "'. ")) > 0 {
		at = quote[1]
	} else if quote != nil && len(texts) > 1 && texts[1] != "" && !echoLine.MatchString(texts[1]) {
		text, at, line = texts[1], 0, line+1
	}
	if at >= 0 && !harmlessWarning.MatchString(text) && !strings.Contains(text, "is deprecated") {
		f.warning = place{text: excerpt(text, at), line: line}
	}
}

// first returns the error to show, and NCCL's first warning if that comes later.
func (f firstErrors) first() (first, laterWarning place) {
	switch {
	case f.warning.line > 0 && (f.real.line == 0 || f.warning.line <= f.real.line):
		return f.warning, place{}
	case f.real.line > 0:
		return f.real, f.warning
	}
	return cmp.Or(f.echo, f.suspect), place{}
}
