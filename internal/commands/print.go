package commands

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"
	"github.com/mitchellh/go-wordwrap"

	"ncclbuild/internal/base/progress"
)

// writeWrapped writes text after a lead. On a terminal it breaks lines between words, and indents the later ones.
func writeWrapped(w io.Writer, lead, text string) {
	indent := utf8.RuneCountInString(lead)
	if width := progress.Width(w); width > indent {
		text = wordwrap.WrapString(text, uint(width-indent))
		text = strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", indent))
	}
	fmt.Fprintln(w, lead+text)
}

// noteWriter breaks whole lines between words, on a terminal. All else, such as a progress bar, passes as it is.
type noteWriter struct{ file *os.File }

func (w noteWriter) Fd() uintptr { return w.file.Fd() }

func (w noteWriter) Write(p []byte) (int, error) {
	if !bytes.HasSuffix(p, []byte("\n")) || bytes.ContainsRune(p, '\r') {
		return w.file.Write(p)
	}
	for line := range strings.Lines(string(p)) {
		words := strings.TrimLeft(line, " ")
		writeWrapped(w.file, line[:len(line)-len(words)], strings.TrimSuffix(words, "\n"))
	}
	return len(p), nil
}

// writeRows writes a label and its values, one on each line, or else what stands for none.
func writeRows(w io.Writer, label, none string, rows ...string) {
	if len(rows) == 0 || rows[0] == "" {
		rows = []string{none}
	}
	for _, row := range rows {
		if row != "" {
			writeWrapped(w, fmt.Sprintf("%-10s ", label), row)
		}
		label = ""
	}
}

// counted writes a number with its noun, as in "1 entry" or "2 entries".
func counted(n int, one, many string) string { return english.Plural(n, one, many) }

func each[T any](list []T, format func(T) string) (rows []string) {
	for _, element := range list {
		rows = append(rows, format(element))
	}
	return rows
}
