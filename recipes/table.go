package recipes

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/memo"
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

// readTable passes each row of a tab-separated file to add.
func readTable(folder fs.FS, name string, add func(*row)) error {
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

	reader := csv.NewReader(strings.NewReader(text.Decode(data)))
	reader.Comma, reader.Comment = '\t', '#'
	reader.LazyQuotes, reader.FieldsPerRecord = true, -1
	var header []string
	for {
		cells, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case strings.TrimSpace(strings.Join(cells, "")) == "":
		case header == nil:
			header = cells
		default:
			r := newRow(header, cells)
			add(r)
			r.rejectUnread()
			if r.err != nil {
				line, _ := reader.FieldPos(0)
				return fmt.Errorf("%s, line %d: %w", name, line, r.err)
			}
		}
	}
}

func newRow(header, cells []string) *row {
	r := &row{cells: map[string]string{}, read: map[string]bool{}}
	for i, cell := range cells {
		cell = strings.TrimSpace(cell)
		if i < len(header) {
			r.cells[strings.ToLower(strings.TrimSpace(header[i]))] = cell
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
	for _, column := range slices.Sorted(maps.Keys(r.cells)) {
		if r.err == nil && r.cells[column] != "" && !r.read[column] && column != "note" {
			r.err = fmt.Errorf("this table has no column %.80q", column)
		}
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

func (r *row) constraint(column string) dotted.Constraint {
	constraint, err := dotted.ParseConstraint(r.cell(column))
	if err != nil {
		r.reject(column, `a condition such as ">= 2.18, < 2.19"`)
	}
	return constraint
}

// capabilities refuses "= 90" for 9.0, which no GPU would ever meet.
func (r *row) capabilities(column string) capabilities {
	if dotted.Find(r.cell(column)).Major() >= 20 {
		r.reject(column, `a capability with a dot in it, as in ">= 9.0"`)
	}
	constraint := r.constraint(column)
	if constraint.Empty() {
		return nil
	}
	var answers memo.Table[gencode.Capability, bool]
	return func(c gencode.Capability) bool {
		return answers.Get(c, func() bool { return constraint.Allows(dotted.Find(c.String())) })
	}
}

func (r *row) digest(column string) Digest {
	digest := Digest(r.lower(column))
	if !digest.Valid() {
		r.reject(column, "a SHA-256 of 64 hexadecimal digits")
	}
	return digest
}
