package explain

import (
	"bytes"
	"regexp"
	"strings"

	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
)

const (
	bufferSize = 256 << 10
	maxLine    = 8 << 10 // a longer line is read in pieces
	window     = 4       // a message may be wrapped over so many lines
)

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

var (
	// margin is what torchrun, srun, mpirun, Docker and CI put before each line.
	margin = regexp.MustCompile(`^(\[(rank|default)\d+\]:|\[\d+,\d+\]<std\w+>:|#\d+ [\d.]+ |\d{4}-\d\d-\d\dT[\d:.]+Z |\d+: )`)
	// frame removes the bars with which pip and uv frame another program's output.
	frame = strings.NewReplacer("│", "", "┃", "")

	// escape is a colour, another control sequence of a terminal, or a link's hidden address.
	escape = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])`)

	rankMark = regexp.MustCompile(`(?i)\[rank ?(\d+)\]|^\[\d+,(\d+)\]<`)
	// hostMark is the start of a line of NCCL's own: the host, the process, the thread and the device.
	hostMark = regexp.MustCompile(`([\w.-]+):\d+:\d+ \[\d+\] `)
)

func clean(line []byte) string {
	s := strings.TrimSpace(text.Plain(frame.Replace(string(escape.ReplaceAll(line, nil)))))
	return strings.Join(strings.Fields(margin.ReplaceAllString(s, "")), " ")
}

// speaker returns the rank or the host that wrote a line, or "".
func speaker(line []byte) string {
	if m := rankMark.FindSubmatch(line); m != nil {
		return "rank " + string(m[1]) + string(m[2])
	}
	if m := hostMark.FindSubmatch(line); m != nil {
		return string(m[1])
	}
	return ""
}

// readingsOf returns a line as it would read if it had been wrapped: inside a word or between words, and with or
// without another job's line in between.
func readingsOf(texts []string) (readings []string) {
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

// excerpt returns a line, or the part of a long one around an offset.
func excerpt(line string, at int) string {
	const reach = 300
	// A URL that has been cut can no longer be recognised, so its secrets are hidden first.
	at, line = len(secret.Redact(line[:at])), secret.Redact(line)
	at = min(at, len(line))
	return strings.ToValidUTF8(line[max(at-reach, 0):min(at+reach, len(line))], "")
}
