package explain

import "strings"

// automaton finds many needles in one pass over a log, by the method of Aho and Corasick. It ignores letter case, white
// space, quotes, colour codes and all that is not ASCII, so that a needle is found however its line was wrapped or quoted.
type automaton struct {
	next  [][alphabet]uint16 // by state and symbol
	found [][]*entry         // the entries whose needles end in each state
	depth []int              // how many symbols of a needle each state stands for
}

// alphabet is the number of symbols: the printable characters of ASCII, less the lower-case letters.
const alphabet = '~' - ' ' - 26 + 1

// symbols gives each byte's symbol, or zero for a byte that is passed over.
var symbols = func() (table [256]uint8) {
	next := uint8(1)
	for c := '!'; c <= '~'; c++ {
		if 'a' <= c && c <= 'z' {
			table[c] = table[c-'a'+'A']
		} else if !strings.ContainsRune("'\"`", c) {
			table[c], next = next, next+1
		}
	}
	return table
}()

// inShape is set for the bytes that count towards a line's shape. Digits do not, decimal or hexadecimal.
var inShape = func() (table [256]bool) {
	for c := '!'; c <= '~'; c++ {
		table[c] = !strings.ContainsRune("0123456789abcdef", c)
	}
	return table
}()

func newAutomaton(entries []*entry) *automaton {
	a := &automaton{next: make([][alphabet]uint16, 1), found: make([][]*entry, 1), depth: []int{0}}
	for _, e := range entries {
		for _, needle := range e.needles {
			state := uint16(0)
			for _, c := range []byte(needle) {
				if a.next[state][symbols[c]] == 0 {
					a.next[state][symbols[c]] = uint16(len(a.next))
					a.next, a.found = append(a.next, [alphabet]uint16{}), append(a.found, nil)
					a.depth = append(a.depth, a.depth[state]+1)
				}
				state = a.next[state][symbols[c]]
			}
			a.found[state] = append(a.found[state], e)
		}
	}
	// Where no needle goes on, a state acts as that of its longest ending which starts a needle.
	fallback := make([]uint16, len(a.next))
	for queue := []uint16{0}; len(queue) > 0; queue = queue[1:] {
		state := queue[0]
		for symbol := 1; symbol < alphabet; symbol++ {
			child, otherwise := a.next[state][symbol], a.next[fallback[state]][symbol]
			if child == 0 {
				a.next[state][symbol] = otherwise
				continue
			}
			if state != 0 {
				fallback[child] = otherwise
				a.found[child] = append(a.found[child], a.found[otherwise]...)
			}
			queue = append(queue, child)
		}
		a.next[state][0] = state
	}
	return a
}

// feed goes on from a state through one line, and appends the entries whose needles end in it.
func (a *automaton) feed(state uint16, line []byte, hits []*entry) (uint16, []*entry) {
	for i := 0; i < len(line); i++ {
		if line[i] == 0x1b {
			for i += 2; i < len(line) && line[i] < '@'; {
				i++
			}
			continue
		}
		symbol := symbols[line[i]]
		if state = a.next[state][symbol]; symbol != 0 && a.found[state] != nil {
			hits = append(hits, a.found[state]...)
		}
	}
	return state, hits
}

// resume appends the entries whose needles were begun in a state and end in this line. It finds a message that another
// job's line has split.
func (a *automaton) resume(state uint16, line []byte, hits []*entry) []*entry {
	for _, c := range line {
		if symbols[c] == 0 {
			continue
		}
		next := a.next[state][symbols[c]]
		if state == 0 || a.depth[next] <= a.depth[state] {
			break
		}
		state, hits = next, append(hits, a.found[next]...)
	}
	return hits
}

// shapeOf hashes a line without its numbers. The ranks of a job repeat the same few lines with other numbers in them.
func shapeOf(line []byte) (shape uint64) {
	const prime = 1099511628211
	for _, c := range line {
		if inShape[c] {
			shape = (shape ^ uint64(c)) * prime
		}
	}
	return shape
}
