package lockfile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

var (
	fieldForm       = regexp.MustCompile(`^([A-Za-z-]+)\s*[\s=:]\s*(\S.*)$`)
	releaseForm     = regexp.MustCompile(`^\w[\w.-]*$`)
	downloadHeading = regexp.MustCompile(`(?i)^\[(toolkit|compiler) from ([\w-]+)\]$`)
	// downloadLine is a name, which may be followed by a hash and a size.
	downloadLine = regexp.MustCompile(`^(\S+)(?: ([0-9A-Fa-f]{64}) (\d{1,15}))?$`)

	errNotUnderstood = errors.New("is not understood")
)

// parser holds what has been read of a lock so far.
type parser struct {
	file   File
	format int
	inputs artifact.Inputs
	key    files.Digest
}

// section returns the reader of the lines below a heading, or nil if the line is no heading.
func (p *parser) section(line string) func(string) error {
	download := downloadHeading.FindStringSubmatch(line)
	switch heading := strings.ToLower(line); {
	case heading == "[inputs]":
		return p.readInput
	case heading == "[artifact]":
		return p.readHash
	case heading == "[conda-forge]":
		return readerOf(&p.file.Toolkit, "conda-forge")
	case download == nil:
		return nil
	case strings.EqualFold(download[1], "toolkit"):
		return readerOf(&p.file.Toolkit, download[2])
	}
	return readerOf(&p.file.Compiler, download[2])
}

// Parse reads a lock's text, however it was saved.
func Parse(data []byte) (File, error) {
	var p parser
	read := p.readHeader
	for i, line := range strings.Split(text.Decode(data), "\n") {
		line = strings.Join(strings.Fields(line), " ")
		if line == "" || line[0] == '#' {
			continue
		}
		if section := p.section(line); section != nil {
			read = section
		} else if err := read(line); errors.Is(err, errNotUnderstood) {
			return File{}, fmt.Errorf("line %d %w: %.80q", i+1, err, line)
		} else if err != nil {
			return File{}, err
		}
	}
	return p.finish()
}

// field splits a line into its name, in lower case, and its value. Both are empty for a line of another form.
func field(line string) (name, value string) {
	if m := fieldForm.FindStringSubmatch(line); m != nil {
		return strings.ToLower(m[1]), m[2]
	}
	return "", ""
}

func (p *parser) readHeader(line string) error {
	switch name, value := field(line); {
	case name == "format":
		if p.format, _ = strconv.Atoi(value); p.format < 1 || p.format > Format {
			return fmt.Errorf("it has format %.20s, and this ncclbuild reads formats up to %d; a newer one may read it", value, Format)
		}
	case name == "release" && releaseForm.MatchString(value):
		p.file.Release = strings.ToLower(value)
	default:
		return errNotUnderstood
	}
	return nil
}

func (p *parser) readInput(line string) error {
	name, value := field(line)
	if name == "" {
		return errNotUnderstood
	}
	p.inputs.Add(artifact.Label(name), value)
	return nil
}

func readerOf(receipt *toolchain.Receipt, provider string) func(string) error {
	receipt.Provider = provider
	return func(line string) error {
		m := downloadLine.FindStringSubmatch(line)
		if m == nil {
			return errNotUnderstood
		}
		file := recipes.File{Name: m[1], SHA256: files.Digest(strings.ToLower(m[2]))}
		file.Size, _ = strconv.ParseInt(m[3], 10, 64)
		if !file.IsPackage() && !file.IsArchive() {
			return errNotUnderstood
		}
		receipt.Files = append(receipt.Files, file)
		return nil
	}
}

func (p *parser) readHash(line string) error {
	hashes := map[string]*files.Digest{"key": &p.key, "library": &p.file.Library, "files": &p.file.Files}
	name, value := field(line)
	digest := files.Digest(strings.ToLower(value))
	if hashes[name] == nil || !digest.Valid() {
		return errNotUnderstood
	}
	*hashes[name] = digest
	return nil
}

func (p *parser) finish() (File, error) {
	// The inputs are hashed, so their letter case counts. It is corrected only where the key proves that an editor changed it.
	if p.inputs.Key() != p.key {
		for i, line := range p.inputs {
			p.inputs[i] = strings.ToLower(line)
		}
	}
	f := p.file
	f.Spec = spec.Decode(p.inputs)
	switch {
	case p.format == 0, p.key == "", !f.Spec.Settings().Source.Valid(), (f.Library == "") != (f.Files == ""):
		return File{}, errors.New("it is not a complete lock file")
	case p.key != f.Spec.Key():
		return File{}, errors.New("its inputs were edited, and no longer match its key")
	}
	for _, receipt := range []toolchain.Receipt{f.Toolkit, f.Compiler} {
		if _, err := receipt.Download(); err != nil && !receipt.Empty() {
			return File{}, err
		}
	}
	return f, nil
}
