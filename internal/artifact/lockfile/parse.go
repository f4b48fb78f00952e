package lockfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
)

var (
	fieldForm       = regexp.MustCompile(`^([A-Za-z-]+)\s*[\s=:]\s*(\S.*)$`)
	releaseForm     = regexp.MustCompile(`^\w[\w.-]*$`)
	downloadHeading = regexp.MustCompile(`(?i)^\[(toolkit|compiler) from ([\w-]+)\]$`)
	patchHeading    = regexp.MustCompile(`(?i)^\[patch\s+(".*")\]$`)
	// downloadLine is a name, which may be followed by a hash and a size.
	downloadLine = regexp.MustCompile(`^(\S+)(?: ([0-9A-Fa-f]{64}) (\d{1,15}))?$`)

	errNotUnderstood = errors.New("is not understood")
)

// parser holds what has been read of a lock so far.
type parser struct {
	file   File
	format int
	inputs []string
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
		return readerOf(&p.file.Toolkit, receipt.CondaForge)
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
	number, outsidePatches := 0, 0
	for saved := range strings.Lines(text.Decode(data)) {
		line := strings.TrimSpace(saved)
		if number++; !strings.HasPrefix(line, `"`) {
			outsidePatches += len(saved)
		}
		if outsidePatches > maxOutsidePatches {
			return File{}, fmt.Errorf("it is larger than the limit of %d KiB, apart from its patches", maxOutsidePatches>>10)
		}
		if line == "" || line[0] == '#' {
			continue
		}
		if isOfPatch, err := p.readPatch(line); err != nil {
			return File{}, fmt.Errorf("line %d %w: %.80q", number, err, line)
		} else if isOfPatch {
			continue
		}
		line = strings.Join(strings.Fields(line), " ")
		if section := p.section(line); section != nil {
			read = section
		} else if err := read(line); errors.Is(err, errNotUnderstood) {
			return File{}, fmt.Errorf("line %d %w: %.80q", number, err, line)
		} else if err != nil {
			return File{}, err
		}
	}
	return p.finish()
}

// readPatch takes the heading of a patch, or a line in quotes for the latest one. Spaces and letter case count in both.
func (p *parser) readPatch(line string) (isOfPatch bool, _ error) {
	patches := p.file.Patches
	if line[0] == '"' {
		unquoted, err := strconv.Unquote(line)
		if err != nil || len(patches) == 0 {
			return true, errNotUnderstood
		}
		last := &patches[len(patches)-1]
		last.Text = append(append(last.Text, unquoted...), '\n')
		return true, nil
	}
	m := patchHeading.FindStringSubmatch(line)
	if m == nil {
		return false, nil
	}
	name, err := strconv.Unquote(m[1])
	if err != nil {
		return true, errNotUnderstood
	}
	p.file.Patches = append(patches, Patch{Name: name})
	return true, nil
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
	p.inputs = append(p.inputs, name+" "+value)
	return nil
}

func readerOf(r *receipt.Receipt, provider string) func(string) error {
	r.Provider = provider
	return func(line string) error {
		m := downloadLine.FindStringSubmatch(line)
		if m == nil {
			return errNotUnderstood
		}
		file := receipt.File{Name: m[1], SHA256: files.Digest(strings.ToLower(m[2]))}
		file.Size, _ = strconv.ParseInt(m[3], 10, 64)
		if !file.IsPackage() && !file.IsArchive() {
			return errNotUnderstood
		}
		r.Files = append(r.Files, file)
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
	if files.HashBytes([]byte(spec.TextOf(p.inputs))) != p.key {
		for i, line := range p.inputs {
			p.inputs[i] = strings.ToLower(line)
		}
	}
	f := p.file
	var err error
	switch f.Spec, err = spec.Read(p.inputs); {
	case err != nil:
		return File{}, err
	case p.format == 0, p.key == "", !f.Spec.Settings().Source.Valid(), (f.Library == "") != (f.Files == ""):
		return File{}, errors.New("it is not a complete lock file")
	case p.key != f.Spec.Key():
		return File{}, errors.New("its inputs were edited, and no longer match its key")
	case (p.format >= 3 || len(f.Patches) > 0) && !slices.EqualFunc(f.Patches, f.Spec.Settings().Patches, hasHash):
		return File{}, errors.New("its patches were edited or cut short, and no longer match their hashes")
	}
	for _, r := range []receipt.Receipt{f.Toolkit, f.Compiler} {
		if err := r.Check(); err != nil && !r.Empty() {
			return File{}, err
		}
	}
	return f, nil
}

func hasHash(p Patch, sum files.Digest) bool { return files.HashBytes(p.Text) == sum }
