// Package packages writes Debian and RPM packages, with no packaging tools and in little memory. The same description
// gives the same bytes, since a package records no clock, owner or host of this machine.
package packages

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"ncclbuild/internal/base/cpu"
)

// Package describes one binary package.
type Package struct {
	Name    string
	Source  string // the name of the project, if it makes several packages
	Version string // upstream's, as in 2.29.7
	Release string // the packager's, as in 1+cuda12.6
	Arch    cpu.Arch

	Summary     string // one line
	Description string // lines of plain text
	Maintainer  string
	Homepage    string
	Licence     string // an SPDX expression, which only an rpm has a field for
	Section     string // Debian's section, or RPM's group

	// Requires and Provides are in the notation of the format: "libc6 (>= 2.17)" for a deb, and "glibc >= 2.17" for an rpm.
	Requires, Provides []string
	// StandsInFor is another full version of the same package. What requires exactly that one accepts this one too.
	StandsInFor string
	// Ldconfig has ldconfig run after the package is installed or removed.
	Ldconfig bool
	// Shlibs has the lines from which dpkg-shlibdeps learns what a program that links a deb's libraries must depend on.
	Shlibs string
	// Time is the date of the package and of its files. It should differ between builds, since rsync passes over a file whose
	// size and date are the same.
	Time time.Time

	Files []File
}

// Format is a kind of package. Its value is the ending of its files.
type Format string

// The formats that can be written.
const (
	Deb Format = "deb"
	RPM Format = "rpm"
)

// earliest is 1 January 1980. tar and package checkers warn of earlier times.
const earliest = 315532800

func (p Package) timestamp() int64 { return max(p.Time.Unix(), earliest) }

// FullVersion returns the version with the release, as dependencies name it.
func (p Package) FullVersion() string { return p.Version + "-" + p.Release }

// FileName returns the name that the format's own tools give to the package's file.
func (p Package) FileName(format Format) string {
	if format == Deb {
		return fmt.Sprintf("%s_%s_%s.deb", p.Name, p.FullVersion(), p.Arch)
	}
	return fmt.Sprintf("%s-%s.%s.rpm", p.Name, p.FullVersion(), p.Arch.GNU())
}

// Write writes the package. Both formats state the size of the compressed files before the files themselves, so those
// wait in a nameless file in the folder scratch.
func (p Package) Write(w io.Writer, format Format, scratch string) error {
	if err := p.check(); err != nil {
		return err
	}
	entries, err := listEntries(p.Files)
	if err != nil {
		return err
	}
	if format == Deb {
		return p.writeDeb(w, entries, scratch)
	}
	return p.writeRPM(w, entries, scratch)
}

var (
	validName    = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+$`)
	validVersion = regexp.MustCompile(`^[0-9][A-Za-z0-9.+~]*$`)
)

func (p Package) check() error {
	oneLiners := p.Source + p.Summary + p.Maintainer + p.Homepage + p.Licence + p.Section + p.StandsInFor + strings.Join(p.Requires, "") + strings.Join(p.Provides, "")
	switch {
	case !validName.MatchString(p.Name):
		return fmt.Errorf("%q cannot be the name of a package", p.Name)
	case !validVersion.MatchString(p.Version) || !validVersion.MatchString(p.Release):
		return fmt.Errorf("%q cannot be the version of a package", p.FullVersion())
	case p.Arch.GNU() == "":
		return fmt.Errorf("packages cannot be written for the processor %q", p.Arch)
	case strings.ContainsAny(oneLiners, "\n\x00"):
		return fmt.Errorf("a field of the package %s has more than one line", p.Name)
	case len(p.Files) == 0:
		return fmt.Errorf("the package %s has no files", p.Name)
	}
	return nil
}
