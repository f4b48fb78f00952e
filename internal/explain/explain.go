// Package explain finds the first real cause in a build log, a traceback or NCCL's own log.
//
// A log is read once. An automaton finds the few lines that hold a telling word, and only those meet the patterns of
// the folder knowledge. What the log says of its surroundings, such as which project is being compiled and which release each
// host has, is collected on the way. The findings are worded at the end, when all of that is known.
package explain

import (
	"bufio"
	"io"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
)

// Cause names a sort of finding.
type Cause string

// OutOfMemory is the kind after which a build goes on with fewer jobs.
const OutOfMemory Cause = "out-of-memory"

// Finding is a cause with its remedy.
type Finding struct {
	Kind     Cause  `json:"kind"`
	Message  string `json:"message"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	Line     int    `json:"line,omitempty"`
	From     string `json:"from,omitempty"` // the rank or the host that wrote the line
	// Symptom is set if the line shows only that something went wrong, and the cause is unknown.
	Symptom bool `json:"symptom,omitempty"`
}

// Report is what a log shows.
type Report struct {
	Findings       []Finding `json:"findings"` // in the log's order, so the first is the likely cause
	FirstError     string    `json:"first_error"`
	FirstErrorLine int       `json:"first_error_line,omitempty"`
	// FirstWarning is NCCL's own first complaint, if another error comes before it.
	FirstWarning     string `json:"first_warning,omitempty"`
	FirstWarningLine int    `json:"first_warning_line,omitempty"`
	// Part is the part of NCCL that wrote its first warning, and NextSteps are what to try. Both are only for a log with no known cause.
	Part      string   `json:"part,omitempty"`
	NextSteps []string `json:"next_steps"`
	// Libraries are the builds of NCCL that announce themselves in the log.
	Libraries []Library `json:"libraries"`
	// Notes are the known faults of those builds, which may have nothing to do with this failure.
	Notes []string `json:"notes"`
}

// HasCause reports whether more than a symptom was found.
func (r Report) HasCause() bool { return len(r.Findings) > 0 && !r.Findings[0].Symptom }

// EarlierError reports whether an error of no known cause comes well before the first finding, and so may be its cause.
func (r Report) EarlierError() bool {
	return len(r.Findings) > 0 && r.FirstError != "" && r.FirstErrorLine < r.Findings[0].Line-3
}

// Log reads a log of any length in bounded memory. The log may be compressed.
func Log(r io.Reader, catalog recipes.Catalog) (Report, error) {
	plain, err := archive.Decompress(r)
	if err != nil {
		return Report{}, err
	}
	defer plain.Close()
	s := newScanner()
	in := bufio.NewScanner(text.NewReader(plain))
	in.Buffer(make([]byte, bufferSize), bufferSize)
	in.Split(splitPieces)
	for in.Scan() {
		s.add(in.Bytes())
	}
	if in.Err() != nil {
		return Report{}, in.Err()
	}
	s.finish()
	return s.report(catalog), nil
}
