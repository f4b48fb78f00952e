package packages

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

// tag names a value in an rpm's header. The numbers are those of rpm's own rpmtag.h.
type tag uint32

// The tags of the signature, which is the first of an rpm's two headers.
const (
	sigRegion      tag = 62
	sigSHA256      tag = 273
	sigSize        tag = 1000
	sigPayloadSize tag = 1007
)

// The tags of the main header.
const (
	tagRegion            tag = 63
	tagLocales           tag = 100
	tagName              tag = 1000
	tagVersion           tag = 1001
	tagRelease           tag = 1002
	tagSummary           tag = 1004
	tagDescription       tag = 1005
	tagBuildTime         tag = 1006
	tagBuildHost         tag = 1007
	tagSize              tag = 1009
	tagLicence           tag = 1014
	tagPackager          tag = 1015
	tagGroup             tag = 1016
	tagURL               tag = 1020
	tagOS                tag = 1021
	tagArch              tag = 1022
	tagFileSizes         tag = 1028
	tagFileModes         tag = 1030
	tagFileRdevs         tag = 1033
	tagFileTimes         tag = 1034
	tagFileDigests       tag = 1035
	tagFileLinks         tag = 1036
	tagFileFlags         tag = 1037
	tagFileUsers         tag = 1039
	tagFileGroups        tag = 1040
	tagSourceRPM         tag = 1044
	tagFileVerifyFlags   tag = 1045
	tagProvideNames      tag = 1047
	tagRequireFlags      tag = 1048
	tagRequireNames      tag = 1049
	tagRequireVersions   tag = 1050
	tagPostInstall       tag = 1086
	tagPostUninstall     tag = 1088
	tagFileDevices       tag = 1095
	tagFileInodes        tag = 1096
	tagFileLanguages     tag = 1097
	tagProvideFlags      tag = 1112
	tagProvideVersions   tag = 1113
	tagDirIndexes        tag = 1116
	tagBaseNames         tag = 1117
	tagDirNames          tag = 1118
	tagPayloadFormat     tag = 1124
	tagPayloadCompressor tag = 1125
	tagFileDigestKind    tag = 5011
	tagPayloadDigest     tag = 5092
	tagPayloadDigestKind tag = 5093
)

type valueType uint32

const (
	typeInt16      valueType = 3
	typeInt32      valueType = 4
	typeString     valueType = 6
	typeBytes      valueType = 7
	typeStrings    valueType = 8
	typeTranslated valueType = 9
)

var alignments = map[valueType]int{typeInt16: 2, typeInt32: 4}

type value struct {
	kind  valueType
	count uint32
	data  []byte
}

// header is a table of values. Its add methods append to the list that a tag holds.
type header map[tag]value

func (h header) add(t tag, kind valueType, data []byte) {
	h[t] = value{kind, h[t].count + 1, append(h[t].data, data...)}
}

func (h header) addInt16(t tag, n uint16)  { h.add(t, typeInt16, binary.BigEndian.AppendUint16(nil, n)) }
func (h header) addInt32(t tag, n uint32)  { h.add(t, typeInt32, binary.BigEndian.AppendUint32(nil, n)) }
func (h header) addString(t tag, s string) { h.add(t, typeStrings, []byte(s+"\x00")) }

// setString sets a tag that holds one string and not a list. An empty one is left out.
func (h header) setString(t tag, s string) {
	if s != "" {
		h[t] = value{typeString, 1, []byte(s + "\x00")}
	}
}

// setTranslated sets a tag that holds one string for each locale.
func (h header) setTranslated(t tag, s string) {
	h[t] = value{typeTranslated, 1, []byte(strings.TrimSpace(s) + "\x00")}
}

const (
	headerMagic = "\x8e\xad\xe8\x01\x00\x00\x00\x00"
	indexSize   = 16
)

// encode returns the header as an index followed by the data. The first entry of the index is the region, which marks
// all the entries as covered by digests and signatures.
func (h header) encode(region tag) []byte {
	var index, data []byte
	for _, t := range slices.Sorted(maps.Keys(h)) {
		v := h[t]
		for len(data)%max(1, alignments[v.kind]) != 0 {
			data = append(data, 0)
		}
		index = append(index, indexEntry(t, v.kind, len(data), v.count)...)
		data = append(data, v.data...)
	}
	count := len(h) + 1
	index = append(indexEntry(region, typeBytes, len(data), indexSize), index...)
	data = append(data, indexEntry(region, typeBytes, -count*indexSize, indexSize)...)
	return slices.Concat([]byte(headerMagic), bigEndian(uint32(count), uint32(len(data))), index, data)
}

func indexEntry(t tag, kind valueType, offset int, count uint32) []byte {
	return bigEndian(uint32(t), uint32(kind), uint32(offset), count)
}

func bigEndian(numbers ...uint32) (data []byte) {
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint32(data, n)
	}
	return data
}
