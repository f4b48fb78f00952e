package compare

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// constantOperand matches a read of a bank of constants, such as c[0x2][0x30] or c[0x2][R4+0x30]. Bank 0 holds a
// kernel's parameters, whose places are part of its interface, and so it is not matched.
var constantOperand = regexp.MustCompile(`\bc\[0x([1-9a-f][0-9a-f]*)\] ?\[(?:(U?R\w+)\+?)?(-?0x[0-9a-f]+)?\]`)

// read is what a constant operand says.
type read struct {
	bank   int64
	index  string // the register that is added, if any
	offset int64
}

func parseRead(operand string) (r read) {
	m := constantOperand.FindStringSubmatch(operand)
	r.bank, _ = strconv.ParseInt(m[1], 16, 64)
	r.offset, _ = strconv.ParseInt(m[3], 0, 64)
	if m[2] != "RZ" && m[2] != "URZ" {
		r.index = m[2]
	}
	// A bank has 64 KiB, and its upper half may be printed as negative. With an index, such an offset counts back from the
	// register's value, and so says nothing of where the table starts.
	if r.offset < 0 && r.index == "" {
		r.offset &= 0xffff
	}
	return r
}

// banks tells what the constant operands of a cubin's functions read. The compiler's own constants, such as jump tables,
// lie in a bank of which each kernel has its own, and a function reads that of whichever kernel called it.
type banks struct {
	*cubin
	kernels map[string]map[*section]bool // what each kernel can reach
	starts  map[int64][]int64            // the offsets that instructions name in each bank, in order
}

func newBanks(c *cubin, functions []function) banks {
	b := banks{c, map[string]map[*section]bool{}, map[int64][]int64{}}
	for _, f := range functions {
		for _, instruction := range f.reads {
			for _, operand := range constantOperand.FindAllString(instruction, -1) {
				r := parseRead(operand)
				b.starts[r.bank] = append(b.starts[r.bank], r.offset)
			}
		}
		if c.byName[constantPrefix+"0."+f.name] == nil {
			continue
		}
		reached := map[*section]bool{}
		c.reach(f.text, reached)
		for _, s := range c.sections {
			if bank, isBank := strings.CutPrefix(s.name, constantPrefix); isBank && !strings.Contains(bank, ".") {
				c.reach(s, reached)
			}
		}
		b.kernels[f.name] = reached
	}
	for _, starts := range b.starts {
		slices.Sort(starts)
	}
	return b
}

// contents describes what the constant operands of one instruction of a function hold.
func (b banks) contents(text *section, instruction string, target int) (held []string) {
	for _, operand := range constantOperand.FindAllString(instruction, -1) {
		r := parseRead(operand)
		name := fmt.Sprint(constantPrefix, r.bank)
		if shared := b.byName[name]; shared != nil {
			held = append(held, b.value(shared, r, width(instruction, target)))
			continue
		}
		values := map[string]bool{}
		for kernel, reached := range b.kernels {
			if own := b.byName[name+"."+kernel]; own != nil && reached[text] {
				values[b.value(own, r, width(instruction, target))] = true
			}
		}
		if len(values) == 0 {
			values[operand] = true // no bank was found, so the offset itself must be the same
		}
		held = append(held, slices.Sorted(maps.Keys(values))...)
	}
	return held
}

// value describes one read. A table is taken to reach as far as the next place that any instruction names, except in
// a bank of addresses, where the register may hold the whole offset.
func (b banks) value(bank *section, r read, size int64) string {
	if r.offset < 0 {
		return fmt.Sprint(r.offset, b.describe(bank, 0, uint64(len(bank.data)), 0))
	}
	if r.index != "" {
		size = int64(len(bank.data)) - r.offset
		starts := b.starts[r.bank]
		if next, _ := slices.BinarySearch(starts, r.offset+1); next < len(starts) && bank.name != constantPrefix+"4" {
			size = starts[next] - r.offset
		}
	}
	return b.describe(bank, uint64(r.offset), uint64(max(size, 0)), 0)
}

var (
	readsQuad   = regexp.MustCompile(`\bU?LDC\w*\.128\b`)
	readsDouble = regexp.MustCompile(`\b(D(ADD|MUL|FMA|SETP?|MNMX)\b|U?LDC\w*\.64\b|I2F\S*\.[SU]64\b|F2I\S*\.F64\b|F2F\.F\d\d\.F64\b|FRND\.F64\b)`)
	// addsDouble matches a multiply whose addend is the constant. From Volta on, that addend has 64 bits.
	addsDouble = regexp.MustCompile(`\bIMAD\S*\.(WIDE|HI)\S* .*\](, !?U?P\w)? ?;`)
)

// width returns how many bytes an instruction reads from a bank.
func width(instruction string, target int) int64 {
	switch {
	case readsQuad.MatchString(instruction):
		return 16
	case readsDouble.MatchString(instruction), target >= 70 && addsDouble.MatchString(instruction):
		return 8
	}
	return 4
}

// words lists the distinct values in a kernel's own bank. This covers any that is read in a way that value misjudges.
func (b banks) words(kernel string) []string {
	found := map[string]bool{}
	if bank := b.byName[constantPrefix+"2."+kernel]; bank != nil {
		for word := range slices.Chunk(bank.data, 4) {
			found[string(word)] = true
		}
	}
	delete(found, "\x00\x00\x00\x00") // padding
	return slices.Sorted(maps.Keys(found))
}
