// Package progress tells the user what is going on: a bar on a terminal, plain lines elsewhere.
package progress

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Width returns the width of the terminal that w writes to, or zero if it is none.
func Width(w io.Writer) int {
	f, ok := w.(interface{ Fd() uintptr })
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return width
}

// Count is the state of a long job.
type Count struct {
	Done, Total int
	Left        time.Duration // zero while there is no good estimate
}

// Meter shows the progress of one job.
type Meter struct {
	out     io.Writer
	bar     *progressbar.ProgressBar
	start   time.Time
	printed time.Time
	last    int
}

// lineInterval keeps a piped log of a whole build to a screen or two.
const lineInterval = 20 * time.Second

// NewMeter starts a meter.
func NewMeter(out io.Writer) *Meter {
	m := &Meter{out: out, start: time.Now(), printed: time.Now()}
	if width := Width(out); width > 0 {
		m.bar = progressbar.NewOptions(1, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(max(width-62, 5)),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionClearOnFinish())
	}
	return m
}

// Update shows a new state.
func (m *Meter) Update(c Count) {
	elapsed := time.Since(m.start)
	line := fmt.Sprintf("compiled %d/%d in %s", c.Done, c.Total, Duration(elapsed))
	if c.Done >= c.Total {
		line += ", linking"
	} else if c.Left >= shortestEstimate {
		line += fmt.Sprintf(", about %d minutes left", roundMinutes(c.Left))
	}
	if m.bar != nil {
		m.bar.ChangeMax(c.Total + 1) // the link is the last step
		m.bar.Describe(line)
		_ = m.bar.Set(min(c.Done, c.Total))
	} else if c.Done != m.last && (time.Since(m.printed) >= lineInterval || c.Done == c.Total) {
		fmt.Fprintln(m.out, line)
		m.printed, m.last = time.Now(), c.Done
	}
}

// shortestEstimate is the least that is shown. A few odd files are enough to put a shorter one off by more than a third.
const shortestEstimate = 5 * time.Minute

// roundMinutes gives no more digits than an estimate has.
func roundMinutes(d time.Duration) int {
	if d >= 20*time.Minute {
		d = d.Round(5 * time.Minute)
	}
	return int(d.Round(time.Minute).Minutes())
}

// Stop clears the bar.
func (m *Meter) Stop() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}

// Duration writes a time to the second.
func Duration(d time.Duration) string { return d.Round(time.Second).String() }

// Bytes writes a size in decimal units.
func Bytes(n int64) string {
	if n >= 1e9 {
		return fmt.Sprintf("%.1f GB", float64(n)/1e9)
	}
	return fmt.Sprintf("%.1f MB", float64(n)/1e6)
}

// Transfer shows the progress of one download, of which it is given each byte.
type Transfer interface {
	io.Writer
	Clear() error
}

// NewTransfer starts a bar on a terminal. Elsewhere it writes one line.
func NewTransfer(out io.Writer, name string, size int64) Transfer {
	fmt.Fprintf(out, "downloading %s (%s)\n", name, Bytes(size))
	width := Width(out)
	return progressbar.NewOptions64(size, progressbar.OptionSetWriter(out), progressbar.OptionSetVisibility(width > 0),
		progressbar.OptionSetWidth(max(width-62, 5)), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

// Notes writes lines for the user, each of them only once. A check that runs before and after a compile then tells nothing twice.
type Notes struct {
	to   io.Writer
	said map[string]bool
}

// NewNotes returns notes that go to a writer.
func NewNotes(to io.Writer) Notes { return Notes{to, map[string]bool{}} }

// Say writes a line, unless it has been written before.
func (n Notes) Say(format string, args ...any) { fmt.Fprintf(n, format+"\n", args...) }

// Write takes whole lines.
func (n Notes) Write(line []byte) (int, error) {
	if n.said[string(line)] {
		return len(line), nil
	}
	n.said[string(line)] = true
	return n.to.Write(line)
}
