package packages

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/cavaliergopher/cpio"

	"ncclbuild/internal/base/files"
)

// An rpm is a lead of fixed size, a header of digests (the signature), the main header, and the payload, which is a
// compressed cpio archive.
const (
	leadMagic = "\xed\xab\xee\xdb"
	leadSize  = 96

	digestSHA256 = 8
	flagLicence  = 1 << 7
	ldconfig     = "/sbin/ldconfig"
)

// systemFolders belong to the distribution's own packages. An rpm owns every other folder above its files, so that
// removing it leaves none behind.
var systemFolders = []string{
	"/etc", "/opt", "/usr", "/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/sbin",
	"/usr/share", "/usr/share/doc", "/usr/share/licenses", "/usr/share/man", "/usr/share/man/man1",
}

func (p Package) writeRPM(w io.Writer, entries []entry, scratch string) error {
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.isDir && slices.Contains(systemFolders, e.Path) })
	h := p.describe()
	if err := p.addDependencies(h); err != nil {
		return err
	}
	p.addFiles(h, entries)

	var unpacked counter
	payload, err := newSpool(scratch, func(w io.Writer) error { return p.writeCpio(io.MultiWriter(w, &unpacked), entries, h) })
	if err != nil {
		return err
	}
	defer payload.file.Close()
	digest, err := files.HashReader(payload.reader())
	if err != nil {
		return err
	}
	h.addString(tagPayloadDigest, string(digest))
	h.addInt32(tagPayloadDigestKind, digestSHA256)

	main := h.encode(tagRegion)
	packed := int64(len(main)) + payload.size
	if max(packed, int64(unpacked)) > math.MaxUint32 {
		return fmt.Errorf("the files of %s take more than the 4 GiB that this kind of rpm can hold", p.Name)
	}
	digests := header{}
	digests.setString(sigSHA256, string(files.HashBytes(main)))
	digests.addInt32(sigSize, uint32(packed))
	digests.addInt32(sigPayloadSize, uint32(unpacked))
	signature := digests.encode(sigRegion)
	padding := make([]byte, -len(signature)&7)
	_, err = io.Copy(w, io.MultiReader(bytes.NewReader(slices.Concat(p.lead(), signature, padding, main)), payload.reader()))
	return err
}

// lead is a relic. rpm reads only its magic, and the `file` program the rest.
func (p Package) lead() []byte {
	const (
		start = leadMagic + "\x03\x00" + "\x00\x00" + "\x00\x01" // format 3.0, a binary package, any processor
		end   = "\x00\x01" + "\x00\x05"                          // Linux, and a signature that is a header
	)
	lead := make([]byte, leadSize)
	copy(lead[:75], start+p.Name+"-"+p.FullVersion())
	copy(lead[76:], end)
	return lead
}

func (p Package) describe() header {
	h := header{}
	h.addString(tagLocales, "C")
	h.setString(tagName, p.Name)
	h.setString(tagVersion, p.Version)
	h.setString(tagRelease, p.Release)
	h.setTranslated(tagSummary, p.Summary)
	h.setTranslated(tagDescription, p.Description)
	h.setTranslated(tagGroup, cmp.Or(p.Section, "Unspecified"))
	h.addInt32(tagBuildTime, uint32(p.timestamp()))
	h.setString(tagBuildHost, "localhost")
	h.setString(tagLicence, p.Licence)
	h.setString(tagPackager, p.Maintainer)
	h.setString(tagURL, p.Homepage)
	h.setString(tagOS, "linux")
	h.setString(tagArch, p.Arch.GNU())
	// rpm takes a package that names no source package for a source package.
	h.setString(tagSourceRPM, cmp.Or(p.Source, p.Name)+"-"+p.FullVersion()+".src.rpm")
	h.setString(tagPayloadFormat, "cpio")
	h.setString(tagPayloadCompressor, "gzip")
	h.addInt32(tagFileDigestKind, digestSHA256)
	if p.Ldconfig {
		h.setString(tagPostInstall, ldconfig)
		h.setString(tagPostUninstall, ldconfig)
	}
	return h
}

// unixMode and storedSize give an entry's mode and size as both cpio and the header have them.
func (e entry) unixMode() uint16 {
	kind := uint16(syscall.S_IFREG)
	switch {
	case e.isDir:
		kind = syscall.S_IFDIR
	case e.Link != "":
		kind = syscall.S_IFLNK
	}
	return kind | uint16(e.permissions())
}

func (e entry) storedSize() int64 { return e.size + int64(len(e.Link)) }

// addFiles lists all but the digests, which are known only when the files have been read.
func (p Package) addFiles(h header, entries []entry) {
	var dirs []string
	var total int64
	for i, e := range entries {
		dir, name := path.Split(e.Path)
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
			h.addString(tagDirNames, dir)
		}
		var flags uint32
		if e.Licence {
			flags = flagLicence
		}
		h.addInt32(tagDirIndexes, uint32(slices.Index(dirs, dir)))
		h.addString(tagBaseNames, name)
		h.addInt32(tagFileSizes, uint32(e.storedSize()))
		h.addInt16(tagFileModes, e.unixMode())
		h.addString(tagFileLinks, e.Link)
		h.addInt32(tagFileFlags, flags)
		h.addInt32(tagFileTimes, uint32(p.timestamp()))
		h.addString(tagFileUsers, "root")
		h.addString(tagFileGroups, "root")
		h.addInt32(tagFileVerifyFlags, math.MaxUint32)
		h.addInt16(tagFileRdevs, 0)
		h.addInt32(tagFileDevices, 1)
		h.addInt32(tagFileInodes, uint32(i+1))
		h.addString(tagFileLanguages, "")
		total += e.storedSize()
	}
	h.addInt32(tagSize, uint32(total))
}

// writeCpio writes the payload, and adds each file's digest to the header.
func (p Package) writeCpio(w io.Writer, entries []entry, h header) error {
	out := cpio.NewWriter(w)
	for i, e := range entries {
		err := out.WriteHeader(&cpio.Header{
			Name: "." + e.Path, Mode: cpio.FileMode(e.unixMode()), Size: e.storedSize(),
			Inode: int64(i + 1), Links: 1, ModTime: time.Unix(p.timestamp(), 0),
		})
		if err != nil {
			return err
		}
		digest := ""
		if e.isRegular() {
			sum := sha256.New()
			err = e.copyTo(io.MultiWriter(out, sum))
			digest = hex.EncodeToString(sum.Sum(nil))
		} else {
			_, err = io.WriteString(out, e.Link)
		}
		if err != nil {
			return err
		}
		h.addString(tagFileDigests, digest)
	}
	return out.Close()
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
