package loader

import (
	"bytes"
	"encoding/binary"
	"errors"

	"ncclbuild/internal/base/cpu"
)

// Cache is ld.so.cache: for each name, the one file that the loader tries, which is the first for this processor.
type Cache map[string]string

const (
	oldCacheMagic = "ld.so-1.7.0"
	newCacheMagic = "glibc-ld.so.cache1.1"
	maxCacheSize  = 64 << 20
	maxCachePath  = 4096
)

// ownEntries holds the flags with which ldconfig marks a library of each processor.
var ownEntries = map[cpu.Arch]uint32{cpu.AMD64: 0x0303, cpu.ARM64: 0x0a03}

var errCache = errors.New("ld.so.cache is malformed")

// ParseCache reads the format of glibc 2.2 and later, alone or behind the older table.
// Entries for optional processor features are left out, in favour of their plain twins.
func ParseCache(data []byte) (Cache, error) {
	le := binary.LittleEndian
	if bytes.HasPrefix(data, []byte(oldCacheMagic)) && len(data) >= 16 {
		start := (16 + 12*uint64(le.Uint32(data[12:])) + 7) &^ 7
		if start > uint64(len(data)) {
			return nil, errCache
		}
		data = data[start:]
	}
	const header, entrySize = 48, 24
	if !bytes.HasPrefix(data, []byte(newCacheMagic)) || len(data) < header {
		return nil, errCache
	}
	count := uint64(le.Uint32(data[20:]))
	if header+count*entrySize > uint64(len(data)) {
		return nil, errCache
	}
	stringAt := func(field []byte) (string, bool) {
		offset := int(le.Uint32(field))
		if offset >= len(data) {
			return "", false
		}
		s, _, ended := bytes.Cut(data[offset:min(len(data), offset+maxCachePath)], []byte{0})
		return string(s), ended
	}
	cache := Cache{}
	for i := range count {
		entry := data[header+i*entrySize:]
		name, nameOK := stringAt(entry[4:])
		path, pathOK := stringAt(entry[8:])
		if !nameOK || !pathOK {
			return nil, errCache
		}
		if _, listed := cache[name]; !listed && le.Uint32(entry) == ownEntries[cpu.Own] && le.Uint64(entry[16:]) == 0 {
			cache[name] = path
		}
	}
	return cache, nil
}
