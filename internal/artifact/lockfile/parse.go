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
	"ncclbuild/toolchain"
)

var (
	fieldForm   = regexp.MustCompile(`^([A-Za-z-]+)\s*[\s=:]\s*(\S.*)$`)
	releaseForm = regexp.MustCompile(`^\w[\w.-]*$`)

	errNotUnderstood = errors.New("is not understood")
)

// parser holds what has been read of a lock so far.
type parser struct {
	file   File
	format int
	inputs artifact.Inputs
	key    files.Digest
}

// sections gives the reader of the lines below each heading.
var sections = map[string]func(*parser, string) error{
	"[inputs]":      (*parser).readInput,
	"[conda-forge]": (*parser).readPackage,
	"[artifact]":    (*parser).readHash,
}

// Parse reads a lock's text, however it was saved.
func Parse(data []byte) (File, error) {
	var p parser
	read := (*parser).readHeader
	for i, line := range strings.Split(text.Decode(data), "\n") {
		line = strings.Join(strings.Fields(line), " ")
		if line == "" || line[0] == '#' {
			continue
		}
		if section, isHeading := sections[strings.ToLower(line)]; isHeading {
			read = section
		} else if err := read(&p, line); errors.Is(err, errNotUnderstood) {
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
		if p.format, _ = strconv.Atoi(value); p.format != Format {
			return fmt.Errorf("it has format %.20s, and this ncclbuild reads format %d; a newer one may read it", value, Format)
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

func (p *parser) readPackage(line string) error {
	if !toolchain.Package(line).Valid() {
		return errNotUnderstood
	}
	p.file.Packages = append(p.file.Packages, toolchain.Package(line))
	return nil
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
		return File{}, errors.New("it is not a whole lock file")
	case p.key != f.Spec.Key():
		return File{}, errors.New("its inputs were edited, and no longer give its key")
	}
	return f, nil
}
