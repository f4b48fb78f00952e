package archive

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

const zipMagic = "PK\x03\x04"

// Decompress reads a stream that is plain, or compressed with gzip, bzip2, xz or zstd.
func Decompress(stream io.Reader) (io.ReadCloser, error) {
	r := bufio.NewReader(stream)
	magic, err := r.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.HasPrefix(magic, []byte("BZh")):
		return io.NopCloser(bzip2.NewReader(r)), nil
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(32<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zX")):
		// This reader also takes the BCJ filters, with which archives of programs may be packed.
		decoder, err := xz.NewReader(r, 0)
		return io.NopCloser(decoder), err
	case bytes.HasPrefix(magic, []byte(zipMagic)):
		return nil, errors.New("it is a zip archive, which must be unpacked first")
	}
	return io.NopCloser(r), nil
}
