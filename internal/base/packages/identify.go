package packages

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// maxDescription bounds what is read of a package's own description.
const maxDescription = 4 << 20

// Detect returns the format of the package that r starts with, or "". It consumes nothing.
func Detect(r *bufio.Reader) Format {
	start, _ := r.Peek(len(arMagic + debVersion))
	switch {
	case string(start) == arMagic+debVersion:
		return Deb
	case bytes.HasPrefix(start, []byte(leadMagic)):
		return RPM
	}
	return ""
}

// Maintainer returns the maintainer of a package that Write made. For other files it may return "".
func Maintainer(r *bufio.Reader) string {
	switch start := io.LimitReader(r, maxDescription); Detect(r) {
	case Deb:
		return debMaintainer(start)
	case RPM:
		return rpmPackager(start)
	}
	return ""
}

func debMaintainer(r io.Reader) string {
	const headerSize, sizeField = 60, 48
	first := make([]byte, len(arMagic)+headerSize)
	if _, err := io.ReadFull(r, first); err != nil {
		return ""
	}
	size, _ := strconv.ParseInt(strings.Trim(string(first[len(arMagic)+sizeField:]), " `\n"), 10, 64)
	if _, err := io.CopyN(io.Discard, r, size+size%2+headerSize); err != nil {
		return ""
	}
	control, err := gzip.NewReader(r)
	if err != nil {
		return ""
	}
	members := tar.NewReader(io.LimitReader(control, maxDescription))
	for {
		member, err := members.Next()
		if err != nil {
			return ""
		}
		if member.Name == "."+debControlTop {
			fields, _ := textproto.NewReader(bufio.NewReader(members)).ReadMIMEHeader()
			return fields.Get("Maintainer")
		}
	}
}

func rpmPackager(r io.Reader) string {
	if _, err := io.CopyN(io.Discard, r, leadSize); err != nil {
		return ""
	}
	_, signature := readHeader(r)
	if _, err := io.CopyN(io.Discard, r, int64(-len(signature)&7)); err != nil {
		return ""
	}
	index, data := readHeader(r)
	for entry := range slices.Chunk(index, indexSize) {
		if offset := binary.BigEndian.Uint32(entry[8:]); tag(binary.BigEndian.Uint32(entry)) == tagPackager && int64(offset) < int64(len(data)) {
			packager, _, _ := bytes.Cut(data[offset:], []byte{0})
			return string(packager)
		}
	}
	return ""
}

// readHeader returns nothing for a header that is malformed.
func readHeader(r io.Reader) (index, data []byte) {
	var start struct {
		Magic       [len(headerMagic)]byte
		Count, Size uint32
	}
	if binary.Read(r, binary.BigEndian, &start) != nil || string(start.Magic[:]) != headerMagic {
		return nil, nil
	}
	indexEnd := int64(start.Count) * indexSize
	size := indexEnd + int64(start.Size)
	whole, _ := io.ReadAll(io.LimitReader(r, size))
	if int64(len(whole)) < size {
		return nil, nil
	}
	return whole[:indexEnd], whole[indexEnd:]
}
