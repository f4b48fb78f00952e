package builder

import (
	"encoding/json"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/toolchain"
)

// toolchainPlace is where a toolchain was last used on this machine. A key names files by their hashes alone, so this
// is the only way back to a toolchain that lies in no usual folder. It is a hint, and may be out of date.
type toolchainPlace struct{ NVCC, CXX, Runtime string }

func placeQuestion(t spec.Toolchain) []string { return []string{"place", t.Lines().Text()} }

func (b *Builder) rememberPlace(t spec.Toolchain, chain toolchain.Toolchain) {
	place := toolchainPlace{chain.Toolkit.NVCC, chain.Compiler.Path, chain.Runtime.Path}
	if data, err := json.Marshal(place); err == nil && place != b.lastPlace(t) {
		b.machine.Home.Remember(string(data), placeQuestion(t)...)
	}
}

// lastPlace returns the zero value for a toolchain that has not been used here.
func (b *Builder) lastPlace(t spec.Toolchain) (place toolchainPlace) {
	_ = json.Unmarshal([]byte(b.machine.Home.Recall(placeQuestion(t)...)), &place)
	return place
}
