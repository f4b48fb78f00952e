package compare

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"ncclbuild/internal/base/run"
	"ncclbuild/internal/system/elfx"
)

// CodeReport is the outcome of comparing two libraries.
type CodeReport struct {
	Functions   int // distinct GPU functions in the first library, counted once for each target
	Exports     int
	Differences []string
}

// Code compares the exported symbols of two libraries, and the machine code of every GPU function as cuobjdump prints it.
func Code(ctx context.Context, cuobjdump, first, second string) (CodeReport, error) {
	var code [2]functions
	var exports [2]map[string]bool
	group, ctx := errgroup.WithContext(ctx)
	for i, library := range []string{first, second} {
		group.Go(func() (err error) {
			if exports[i], err = elfx.Exports(library); err == nil {
				code[i], err = disassemble(ctx, cuobjdump, library)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return CodeReport{}, err
	}
	report := CodeReport{Functions: len(code[0]), Exports: len(exports[0]), Differences: code[0].differences(code[1])}
	for i, side := range []string{"first", "second"} {
		for name := range exports[i] {
			if !exports[1-i][name] {
				report.Differences = append(report.Differences, fmt.Sprintf("only the %s exports %s", side, name))
			}
		}
	}
	slices.Sort(report.Differences)
	return report, nil
}

// functions maps "target name" to the set of that function's bodies. Helpers such as division are repeated in
// each file that uses them, so only their number depends on how files are grouped.
type functions map[string]map[[sha256.Size]byte]bool

func (f functions) differences(other functions) (list []string) {
	for name, bodies := range f {
		if theirs, found := other[name]; !found {
			list = append(list, "only the first has "+name)
		} else if !maps.Equal(bodies, theirs) {
			list = append(list, "the machine code differs: "+name)
		}
	}
	for name := range other {
		if f[name] == nil {
			list = append(list, "only the second has "+name)
		}
	}
	return list
}

func disassemble(ctx context.Context, cuobjdump, library string) (functions, error) {
	library, err := filepath.Abs(library)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		var complaints strings.Builder
		// cuobjdump looks for nvdisasm on PATH.
		err := run.Cmd{Path: cuobjdump, Args: []string{"-sass", library}, Env: []string{"PATH=" + filepath.Dir(cuobjdump) + ":/usr/bin:/bin"}}.Stream(ctx, writer, &complaints)
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w: %s", err, complaints.String())
		}
		_ = writer.CloseWithError(err)
	}()
	found, err := parseSASS(reader)
	if err == nil && len(found) == 0 {
		err = errors.New("cuobjdump shows no GPU function in " + library)
	}
	return found, err
}

// moduleID matches the id of a file inside the name of a function with internal linkage, with the lengths that precede it.
var moduleID = regexp.MustCompile(`\d*(_GLOBAL__N_|_INTERNAL|__nv_static_\d+_)_[0-9a-f]{8}_\d+_(\w+?)_[0-9a-f]{8}`)

// helperCopy matches the number that nvlink gives to each further copy of a helper.
var helperCopy = regexp.MustCompile(`^(__cuda_\w+?)__\d+$`)

func parseSASS(r io.Reader) (functions, error) {
	found := functions{}
	var target, name string
	var body hash.Hash
	finish := func() {
		if body != nil {
			if found[name] == nil {
				found[name] = map[[sha256.Size]byte]bool{}
			}
			found[name][[sha256.Size]byte(body.Sum(nil))] = true
		}
		body = nil
	}
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		line := strings.TrimSpace(lines.Text())
		if rest, ok := strings.CutPrefix(line, "code for "); ok {
			finish()
			target = rest
		} else if rest, ok := strings.CutPrefix(line, "Function : "); ok {
			finish()
			name, body = target+" "+helperCopy.ReplaceAllString(moduleID.ReplaceAllString(rest, "<$2>"), "$1"), sha256.New()
		} else if body != nil && strings.HasPrefix(line, "/*") {
			// The padding between the columns follows from the longest line.
			fmt.Fprintln(body, strings.Join(strings.Fields(line), " "))
		}
	}
	finish()
	return found, lines.Err()
}
