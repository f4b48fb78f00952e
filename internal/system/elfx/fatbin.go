package elfx

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// Image names one kind of GPU code in a file.
type Image struct {
	SM      int    // 70 for compute capability 7.0
	Variant string // "a", "f" or ""
	PTX     bool
}

// Images maps each kind of GPU code in a file to its size in bytes.
type Images map[Image]int64

// The layout of a fatbin, as CUDA 9 to 13 write it.
const (
	fatbinMagic     = 0xba55ed50
	fatbinHeader    = 16
	imageHeader     = 48
	kindPTX         = 1
	kindCubin       = 2
	flagArchOnly    = 1 << 20
	flagFamily      = 1 << 21
	maxFatbinImages = 1 << 20
)

// ReadImages lists the GPU code that the driver can load from a file. Relocatable code counts only
// as PTX, which the driver links itself: relocatable machine code is of no use to it.
func ReadImages(path string) (Images, error) {
	images := Images{}
	err := with(path, func(f *elf.File, raw *os.File) error {
		for _, s := range f.Sections {
			if s.Type == elf.SHT_NOBITS || s.Name != ".nv_fatbin" && s.Name != "__nv_relfatbin" {
				continue
			}
			found, err := ParseFatbins(io.NewSectionReader(raw, int64(s.Offset), int64(s.FileSize)))
			if err != nil {
				return err
			}
			for image, size := range found {
				if image.PTX || s.Name == ".nv_fatbin" {
					images[image] += size
				}
			}
		}
		return nil
	})
	return images, err
}

var errFatbin = errors.New("its GPU code is damaged")

// ParseFatbins reads the headers of a run of fatbins, which may have zeros between them.
func ParseFatbins(r *io.SectionReader) (Images, error) {
	images, le, count := Images{}, binary.LittleEndian, 0
	var head [imageHeader]byte
	for at := int64(0); at+fatbinHeader <= r.Size(); {
		if _, err := r.ReadAt(head[:fatbinHeader], at); err != nil {
			return nil, err
		}
		if count++; count > maxFatbinImages {
			return nil, errFatbin
		}
		if le.Uint64(head[:]) == 0 {
			at += 8
			continue
		}
		start, size := at+int64(le.Uint16(head[6:])), le.Uint64(head[8:])
		if le.Uint32(head[:]) != fatbinMagic || start < at+fatbinHeader || start > r.Size() || size > uint64(r.Size()-start) {
			return nil, errFatbin
		}
		end := start + int64(size)
		for at = start; at < end; count++ {
			if _, err := r.ReadAt(head[:], at); err != nil {
				return nil, errFatbin
			}
			headSize, payload := int64(le.Uint32(head[4:])), le.Uint64(head[8:])
			if headSize < imageHeader || headSize > end-at || payload > uint64(end-at-headSize) || count > maxFatbinImages {
				return nil, errFatbin
			}
			if kind := le.Uint16(head[:]); kind == kindPTX || kind == kindCubin {
				images[Image{int(le.Uint32(head[28:])), variant(le.Uint64(head[40:])), kind == kindPTX}] += int64(payload)
			}
			at += headSize + int64(payload)
		}
	}
	return images, nil
}

func variant(flags uint64) string {
	switch {
	case flags&flagArchOnly != 0:
		return "a"
	case flags&flagFamily != 0:
		return "f"
	}
	return ""
}
