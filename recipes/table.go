package recipes

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/text"
)

// maxTable is the size of the largest table that is read.
const maxTable = 1 << 20

// row is one line of a table. Its methods read a cell by the name of its column, and keep the first fault in err.
type row struct {
	cells map[string]string
	read  map[string]bool // the columns that were asked for
	err   error
}

// maxRows limits every table but faults.tsv. It is four times the rows of the longest built-in one.
const maxRows = 1000

// rowReader adds a row of one table.
type rowReader func(*tables, *row)

// readTable passes each row of a tab-separated file to add. No line is passed over but blank ones and comments.
func (t *tables) readTable(folder fs.FS, name string, add rowReader) error {
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTable+1))
	if err != nil {
		return err
	}
	if len(data) > maxTable {
		return fmt.Errorf("%s is larger than the limit of %d MiB", name, maxTable>>20)
	}

	var header []string
	rows := 0
	for number, line := range strings.Split(text.Decode(data), "\n") {
		switch {
		case strings.TrimSpace(line) == "" || strings.HasPrefix(line, "#"):
		case header == nil:
			header = splitCells(strings.ToLower(line))
			err = checkHeader(header, add)
		default:
			if rows++; rows > maxRows && !strings.EqualFold(name, "faults.tsv") {
				return fmt.Errorf("%s has more than the limit of %d rows", name, maxRows)
			}
			r := newRow(header, splitCells(line))
			add(t, r)
			r.rejectUnread()
			err = r.err
		}
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", name, number+1, err)
		}
	}
	return nil
}

// quotedCell is a cell as a spreadsheet writes one that holds a quote or a comma.
var quotedCell = regexp.MustCompile(`^"(?:[^"]|"")*"$`)

// splitCells takes every tab for the end of a cell. A CSV reader would let a stray quote swallow the rows below it.
func splitCells(line string) []string {
	cells := strings.Split(line, "\t")
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
		if strings.HasPrefix(cells[i], `"`) && quotedCell.MatchString(cells[i]) {
			cells[i] = strings.TrimSpace(strings.ReplaceAll(cells[i][1:len(cells[i])-1], `""`, `"`))
		}
	}
	return cells
}

// checkHeader refuses a first line that is really a row, and a column whose cells another would hide.
func checkHeader(header []string, add rowReader) error {
	blank := newRow(nil, nil)
	add(&tables{firstTags: map[string]string{}}, blank) // which shows the columns that the table has
	if !slices.ContainsFunc(header, func(column string) bool { return blank.read[column] }) {
		return fmt.Errorf("the first line that is no comment must name the columns, with tabs between them; this table has %s",
			strings.Join(slices.Sorted(maps.Keys(blank.read)), ", "))
	}
	for i, column := range header {
		if column != "" && column != "note" && slices.Contains(header[:i], column) {
			return fmt.Errorf("the column %.80q is named twice", column)
		}
	}
	return nil
}

// mostColumns is about as many as the widest table has.
const mostColumns = 16

func newRow(header, cells []string) *row {
	r := &row{cells: make(map[string]string, len(cells)), read: make(map[string]bool, mostColumns)}
	for i, cell := range cells {
		if i < len(header) && header[i] != "" {
			r.cells[header[i]] = cell
		} else if cell != "" {
			r.err = errors.New("it has more cells than the first line has columns")
		}
	}
	return r
}

func (r *row) reject(column, want string) {
	if r.err == nil {
		r.err = fmt.Errorf("the column %s has %.80q, and needs %s", column, r.cells[column], want)
	}
}

// rejectUnread refuses a cell in an unknown column. A condition in a mistyped column would otherwise always hold.
func (r *row) rejectUnread() {
	var unread []string
	for column, cell := range r.cells {
		if cell != "" && !r.read[column] && column != "note" {
			unread = append(unread, column)
		}
	}
	if r.err == nil && len(unread) > 0 {
		r.err = fmt.Errorf("this table has no column %.80q", slices.Min(unread))
	}
}

func (r *row) cell(column string) string {
	r.read[column] = true
	return r.cells[column]
}

func (r *row) has(column string) bool { return r.cell(column) != "" }

func (r *row) lower(column string) string { return strings.ToLower(r.cell(column)) }

// text returns a cell that must not be empty.
func (r *row) text(column string) string {
	if !r.has(column) {
		r.reject(column, "a value")
	}
	return r.cells[column]
}

// matching returns a cell in lower case, which must have that form.
func (r *row) matching(column string, form *regexp.Regexp, want string) string {
	if !form.MatchString(r.lower(column)) {
		r.reject(column, want)
	}
	return r.lower(column)
}

func (r *row) oneOf(column string, allowed ...string) string {
	if !slices.Contains(allowed, r.lower(column)) {
		r.reject(column, fmt.Sprintf("one of %q", allowed))
	}
	return r.lower(column)
}

func (r *row) number(column string) int {
	n, err := strconv.Atoi(r.cell(column))
	if err != nil || n < 0 {
		r.reject(column, "a number")
	}
	return n
}

func (r *row) version(column string) Version {
	version, err := dotted.Parse(r.cell(column))
	if err != nil {
		r.reject(column, "a version such as 12.6")
	}
	return version
}

func (r *row) digest(column string) Digest {
	digest := Digest(r.lower(column))
	if !digest.Valid() {
		r.reject(column, "a SHA-256 of 64 hexadecimal digits")
	}
	return digest
}
