// Package dist writes ncclbuild itself in the forms that are given out: static binaries, wheels, debs and rpms. With the
// same Go, the same commit gives the same bytes.
package dist

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
)

const sumsFile = "SHA256SUMS"

// output is one file of the folder.
type output struct {
	name  string
	write func(io.Writer) error
}

// Write builds the checkout in the working folder, writes everything to dir, and reports the files to out.
func Write(ctx context.Context, dir string, out io.Writer) error {
	revision, err := ReadRevision(ctx, ".", dir)
	if err != nil {
		return err
	}
	c, err := gather(ctx, revision)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var names []string
	var outputs []output
	for _, arch := range cpu.All {
		name := "ncclbuild-linux-" + string(arch)
		binary := filepath.Join(dir, name)
		fmt.Fprintln(out, "compiling", binary)
		if err := Compile(ctx, revision, arch, binary); err != nil {
			return err
		}
		names = append(names, name)
		outputs = append(outputs, c.wheel(arch, binary), c.deb(arch, binary), c.rpm(arch, binary))
	}
	for _, o := range append(outputs, c.looseLicences()...) {
		if err := files.Replace(filepath.Join(dir, o.name), 0o644, o.write); err != nil {
			return err
		}
		names = append(names, o.name)
	}
	if err := removeEarlier(dir, names); err != nil {
		return err
	}
	var sums []byte
	for _, name := range names {
		sum, err := files.Hash(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%s  %s\n", sum, name)
	}
	fmt.Fprintf(out, "%s%s\n", sums, revision.sentence())
	return files.Write(filepath.Join(dir, sumsFile), sums)
}

var outputName = regexp.MustCompile(`^ncclbuild(-linux-\w+|[-_][^/]+\.(whl|deb|rpm|txt))$`)

// isOutput reports whether Write gives such a name to a file.
func isOutput(name string) bool { return name == sumsFile || outputName.MatchString(name) }

// removeEarlier removes the packages of the run before, so that a pattern such as *amd64.deb names one file. It takes
// only what that run listed, and only if the file is unchanged.
func removeEarlier(dir string, keep []string) error {
	sums, _ := os.ReadFile(filepath.Join(dir, sumsFile)) // a first run finds none
	for line := range strings.Lines(string(sums)) {
		listed, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if !outputName.MatchString(name) || slices.Contains(keep, name) {
			continue
		}
		if sum, err := files.Hash(filepath.Join(dir, name)); err == nil && string(sum) == listed {
			if err := os.Remove(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
