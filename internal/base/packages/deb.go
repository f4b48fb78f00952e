package packages

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/md5"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A deb is an ar archive of three members: the format's version, a tarball that describes the package, and one of its files.
const (
	arMagic       = "!<arch>\n"
	debVersion    = "debian-binary"
	debControl    = "control.tar.gz"
	debData       = "data.tar.gz"
	debControlTop = "/control"
)

func (p Package) writeDeb(w io.Writer, entries []entry, scratch string) error {
	var sums []byte
	data, err := newSpool(scratch, func(w io.Writer) (err error) {
		sums, err = p.writeTar(w, entries)
		return err
	})
	if err != nil {
		return err
	}
	defer data.file.Close()

	described := []File{{Path: debControlTop, Data: p.control(entries)}, {Path: "/md5sums", Data: sums}}
	if p.Ldconfig {
		// libc-bin answers this trigger by running ldconfig, once for all the packages of one dpkg command.
		described = append(described, File{Path: "/triggers", Data: []byte("activate-noawait ldconfig\n")})
	}
	if p.Shlibs != "" {
		described = append(described, File{Path: "/shlibs", Data: []byte(p.Shlibs)})
	}
	controlEntries, err := listEntries(described)
	if err != nil {
		return err
	}
	var control bytes.Buffer
	err = compress(&control, func(w io.Writer) error {
		_, err := p.writeTar(w, controlEntries)
		return err
	})
	if err != nil {
		return err
	}
	_, err = io.Copy(w, io.MultiReader(
		strings.NewReader(arMagic),
		p.arMember(debVersion, strings.NewReader("2.0\n")),
		p.arMember(debControl, bytes.NewReader(control.Bytes())),
		p.arMember(debData, data.reader()),
	))
	return err
}

type sizedReader interface {
	io.Reader
	Size() int64
}

// arMember returns a member's header and its content, padded to an even length.
func (p Package) arMember(name string, content sizedReader) io.Reader {
	header := fmt.Sprintf("%-16s%-12d%-6d%-6d%-8s%-10d`\n", name, p.timestamp(), 0, 0, "100644", content.Size())
	return io.MultiReader(strings.NewReader(header), content, strings.NewReader("\n"[:content.Size()%2]))
}

// writeTar writes the entries in the tar dialect that dpkg reads. It returns the lines of md5sums, for `dpkg --verify`.
func (p Package) writeTar(w io.Writer, entries []entry) (sums []byte, err error) {
	out := tar.NewWriter(w)
	for _, e := range append([]entry{{isDir: true}}, entries...) {
		header := &tar.Header{
			Typeflag: tar.TypeReg, Name: "." + e.Path, Size: e.size, Mode: int64(e.permissions()),
			Uname: "root", Gname: "root", ModTime: time.Unix(p.timestamp(), 0), Format: tar.FormatGNU,
		}
		switch {
		case e.isDir:
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		case e.Link != "":
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.Link
		}
		if err := out.WriteHeader(header); err != nil {
			return nil, err
		}
		if e.isRegular() {
			sum := md5.New()
			if err := e.copyTo(io.MultiWriter(out, sum)); err != nil {
				return nil, err
			}
			sums = fmt.Appendf(sums, "%x  %s\n", sum.Sum(nil), e.Path[1:])
		}
	}
	return sums, out.Close()
}

func (p Package) control(entries []entry) (text []byte) {
	var kibibytes int64
	for _, e := range entries {
		kibibytes += max(1, (e.size+1023)/1024)
	}
	field := func(name, value string) {
		if value != "" {
			text = fmt.Appendf(text, "%s: %s\n", name, value)
		}
	}
	field("Package", p.Name)
	field("Source", p.Source)
	field("Version", p.FullVersion())
	field("Architecture", string(p.Arch))
	field("Maintainer", p.Maintainer)
	field("Installed-Size", fmt.Sprint(kibibytes))
	field("Depends", strings.Join(p.Requires, ", "))
	provides := p.Provides
	if p.StandsInFor != "" {
		provides = append(slices.Clone(provides), fmt.Sprintf("%s (= %s)", p.Name, p.StandsInFor))
	}
	field("Provides", strings.Join(provides, ", "))
	field("Section", p.Section)
	field("Priority", "optional")
	field("Homepage", p.Homepage)
	field("Description", p.Summary)
	for line := range strings.Lines(p.Description) {
		text = fmt.Appendf(text, " %s\n", cmp.Or(strings.TrimSpace(line), "."))
	}
	return text
}
