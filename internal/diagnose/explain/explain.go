// Package explain finds the first real cause in a build log or a traceback.
package explain

import (
	"bufio"
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
)

// Kind names a sort of finding.
type Kind string

// OutOfMemory is the kind after which a build goes on with fewer jobs.
const OutOfMemory Kind = "out-of-memory"

// Finding is a cause with its remedy.
type Finding struct {
	Kind     Kind   `json:"kind"`
	Message  string `json:"message"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	Line     int    `json:"line,omitempty"`
}

// Report is what a log shows.
type Report struct {
	Findings       []Finding `json:"findings"` // in the log's order, so the first is the likely cause
	FirstError     string    `json:"first_error"`
	FirstErrorLine int       `json:"first_error_line,omitempty"`
}

const (
	blockSize = 256 << 10
	maxLine   = 8 << 10 // a longer line is read in pieces
	window    = 4       // a message may be wrapped over so many lines
)

// Log reads a log of any length in bounded memory. The log may be compressed.
func Log(r io.Reader) (Report, error) {
	plain, err := archive.Decompress(r)
	if err != nil {
		return Report{}, err
	}
	defer plain.Close()
	s := scanner{open: slices.Clone(knowledge()), report: Report{Findings: []Finding{}}}
	in := bufio.NewScanner(text.NewReader(plain))
	in.Buffer(make([]byte, blockSize), blockSize)
	in.Split(splitPieces)
	var block []byte
	var lines []span
	for number, atEnd := 1, false; !atEnd; {
		if atEnd = !in.Scan(); in.Err() != nil {
			return Report{}, in.Err()
		}
		piece := in.Bytes()
		lines = append(lines, span{len(block), len(block) + len(piece), number})
		block = append(block, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || bytes.HasSuffix(piece, []byte("\r")) {
			number++
		}
		if atEnd {
			s.scan(block, lines, len(lines))
		} else if keep := len(lines) - window; len(block) >= blockSize {
			// The last lines may be the start of a wrapped message, so they are read again with the next block.
			s.scan(block, lines, keep)
			offset := lines[keep].start
			block, lines = append(block[:0], block[offset:]...), append(lines[:0], lines[keep:]...)
			for i := range lines {
				lines[i].start, lines[i].end = lines[i].start-offset, lines[i].end-offset
			}
		}
	}
	if len(s.report.Findings) == 0 {
		s.report.Findings = append(s.report.Findings, s.echoes...)
	}
	return s.report, nil
}

// splitPieces cuts a log into lines with their ends, and a long line into pieces. A CR alone ends a line too, as in
// the output of progress bars.
func splitPieces(data []byte, atEnd bool) (int, []byte, error) {
	head := data[:min(len(data), maxLine)]
	size := len(head)
	if i := bytes.IndexByte(head, '\n'); i >= 0 {
		size = i + 1
	} else if size == 0 || size < maxLine && !atEnd {
		return 0, nil, nil
	}
	if i := bytes.IndexByte(head[:size], '\r'); i >= 0 && i+1 < size && head[i+1] != '\n' {
		size = i + 1
	}
	return size, data[:size], nil
}

// span is a line in a block.
type span struct{ start, end, number int }

type scanner struct {
	open     []*entry // those not yet seen
	report   Report
	echoes   []Finding
	squashed []byte
}

// scan looks for messages that start in the first count lines.
func (s *scanner) scan(block []byte, lines []span, count int) {
	s.squashed = squash(s.squashed[:0], block)
	present := slices.DeleteFunc(slices.Clone(s.open), func(e *entry) bool { return !e.mayBeIn(s.squashed) })
	wantError := s.report.FirstError == "" && anyError.mayBeIn(s.squashed)
	for i := 0; i < count && (len(present) > 0 || wantError); i++ {
		near := lines[i:min(i+window, len(lines))]
		s.squashed = squash(s.squashed[:0], block[near[0].start:near[len(near)-1].end])
		errorHere := wantError && anyError.mayBeIn(s.squashed)
		if !errorHere && !slices.ContainsFunc(present, func(e *entry) bool { return e.mayBeIn(s.squashed) }) {
			continue
		}
		var texts []string
		for _, line := range near {
			texts = append(texts, clean(block[line.start:line.end]))
		}
		if errorHere && anyError.match.MatchString(texts[0]) {
			s.report.FirstError, s.report.FirstErrorLine, wantError = excerpt(texts[0], 0), near[0].number, false
		}
		if e := s.explainLine(texts, near[0].number); e != nil {
			isSeen := func(other *entry) bool { return other == e }
			s.open, present = slices.DeleteFunc(s.open, isSeen), slices.DeleteFunc(present, isSeen)
		}
	}
}

// explainLine records the first entry that fits a message starting in texts[0], and returns it. Entries that were seen
// before still claim their lines, lest a vaguer one take them.
func (s *scanner) explainLine(texts []string, number int) *entry {
	readings := readingsOf(texts)
	for _, e := range knowledge() {
		if !e.mayBeIn(s.squashed) {
			continue
		}
		for _, reading := range readings {
			at := e.match.FindStringIndex(reading)
			if at == nil || at[0] >= len(texts[0]) {
				continue
			}
			if slices.Contains(s.open, e) {
				f := e.finding(wholeSymbol(e, reading, readings))
				f.Evidence, f.Line = excerpt(reading, at[0]), number
				if e.follows {
					s.echoes = append(s.echoes, f)
				} else {
					s.report.Findings = append(s.report.Findings, f)
				}
			}
			return e
		}
	}
	return nil
}

// readingsOf returns a line alone, and then as it would read if it had been wrapped: inside a word or between words,
// and with or without another job's line in between.
func readingsOf(texts []string) []string {
	readings := []string{texts[0]}
	for _, glue := range []string{"", " "} {
		for n := 2; n <= len(texts); n++ {
			readings = append(readings, strings.Join(texts[:n], glue))
		}
		if len(texts) > 2 {
			readings = append(readings, texts[0]+glue+texts[2])
		}
	}
	if len(texts) > 2 {
		readings = append(readings, texts[0]+" "+texts[1]+texts[2], texts[0]+texts[1]+" "+texts[2])
	}
	return readings
}

// wholeSymbol returns the groups of a match, from another reading if only that makes a known function of the first group.
func wholeSymbol(e *entry, reading string, readings []string) []string {
	for _, other := range append([]string{reading}, readings...) {
		if groups := e.match.FindStringSubmatch(other); len(groups) > 1 {
			if _, known := recipes.FirstWith(groups[1]); known {
				return groups
			}
		}
	}
	return e.match.FindStringSubmatch(reading)
}

func (e *entry) mayBeIn(squashed []byte) bool {
	return slices.ContainsFunc(e.needles, func(needle []byte) bool { return bytes.Contains(squashed, needle) })
}

// squash appends src in lower case, without white space and colour codes, so that a needle is found however its line is wrapped.
func squash(dst, src []byte) []byte {
	for i := 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == 0x1b:
			for i += 2; i < len(src) && src[i] < '@' && src[i] != '\n'; {
				i++
			}
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		case c > ' ' && c < 0x80:
			dst = append(dst, c)
		}
	}
	return dst
}

// margin is what torchrun, srun, Docker and CI put before each line.
var margin = regexp.MustCompile(`^(\[(rank|default)\d+\]:|#\d+ [\d.]+ |\d{4}-\d\d-\d\dT[\d:.]+Z |\d+: )`)

// frame removes the bars with which pip and uv frame another program's output.
var frame = strings.NewReplacer("│", "", "┃", "")

func clean(line []byte) string {
	s := strings.TrimSpace(text.Plain(frame.Replace(ansi.Strip(string(line)))))
	return strings.Join(strings.Fields(margin.ReplaceAllString(s, "")), " ")
}

// excerpt returns a line, or the part of a long one around an offset.
func excerpt(line string, at int) string {
	const reach = 300
	// A URL that has been cut can no longer be recognised, so its secrets are hidden first.
	at, line = len(secret.Redact(line[:at])), secret.Redact(line)
	at = min(at, len(line))
	return strings.ToValidUTF8(line[max(at-reach, 0):min(at+reach, len(line))], "")
}

// EarlierError reports whether an error of no known cause comes well before the first finding, and so may be its cause.
func (r Report) EarlierError() bool {
	return len(r.Findings) > 0 && r.FirstError != "" && r.FirstErrorLine < r.Findings[0].Line-3
}
