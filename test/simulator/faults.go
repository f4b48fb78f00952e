package simulator

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"ncclbuild/internal/dev/kit"
)

// Fault is a change to PTX: each match of a regular expression is replaced, as by ReplaceAll.
type Fault struct{ Pattern, Replacement string }

// The faults that any NCCL can be given.
var (
	// WrongAdd subtracts wherever 32-bit floats should be added.
	WrongAdd = Fault{`\badd\.f32\b`, "sub.f32"}
	// ShiftedTable moves each entry of the table of device functions down by one, and the first to the end.
	ShiftedTable = Fault{`(ncclDevFuncTable\[\d+\] = \{)(\w+), ([^}]+)\}`, "$1$3, $2}"}
	// Hang makes each collective's kernel poll for ever before it does anything.
	Hang = Fault{`\.entry \w*ncclDevKernel[^{]*\{`, "$0\n.reg .b32 planted;\nhang: ld.volatile.shared.b32 planted, [ncclShmem];\nbra hang;"}
)

// Plant returns a file of the binary's PTX with a fault in it, for Machine.Planted.
func (b *Binary) Plant(t testing.TB, fault Fault) string {
	t.Helper()
	ptx, pattern := kit.Must(os.ReadFile(b.ptx))(t), regexp.MustCompile(fault.Pattern)
	if !pattern.Match(ptx) {
		t.Fatalf("nothing in the PTX matches %s", pattern)
	}
	path := filepath.Join(kit.Must(newFolder())(t), "planted.ptx")
	kit.Check(t, os.WriteFile(path, pattern.ReplaceAll(ptx, []byte(fault.Replacement)), 0o644))
	return path
}
