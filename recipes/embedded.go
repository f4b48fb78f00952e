package recipes

// These ask the embedded catalog. Each is described at the method of Catalog that has its name.

// Releases returns the pinned releases, oldest first.
func Releases() []Release { return Catalog{}.Releases() }

// ByTree returns the pinned release whose files have that hash.
func ByTree(tree Digest) (Release, bool) { return Catalog{}.ByTree(tree) }

// Default returns the release for a toolkit when nothing else decides.
func Default(cuda Version) Release { return Catalog{}.Default(cuda) }

// Find reads a release's name.
func Find(name string) (Release, error) { return Catalog{}.Find(name) }

// Choose returns the release for a setup.
func Choose(s Setup, needed Requirements) (Release, error) { return Catalog{}.Choose(s, needed) }

// CUDAs returns the known versions of the toolkit, oldest first.
func CUDAs() []CUDA { return Catalog{}.CUDAs() }

// AboutCUDA returns what is known of a version of the toolkit.
func AboutCUDA(v Version) CUDA { return Catalog{}.AboutCUDA(v) }

// FirstWith returns the first release that has a public function.
func FirstWith(symbol string) (first Release, known bool) { return Catalog{}.FirstWith(symbol) }

// FirstWithAll returns the first pinned release that has every one of the functions.
func FirstWithAll(symbols []string) (first Release, known bool) {
	return Catalog{}.FirstWithAll(symbols)
}

// Generated reports whether a Python script writes the release's kernels.
func (r Release) Generated() bool { return Catalog{}.Generated(r) }

// Standard returns the C++ standard that the release's makefiles ask of a toolkit.
func (r Release) Standard(cuda Version) string { return Catalog{}.Standard(r, cuda) }

// FastVerified reports whether the speed-ups were shown to leave the release's machine code as it is.
func (r Release) FastVerified(cuda Version) bool { return Catalog{}.FastVerified(r, cuda) }

// Lacks returns those of the symbols that are known to be newer than the release.
func (r Release) Lacks(symbols []string) []string { return Catalog{}.Lacks(r, symbols) }

// Faults returns what is known to go wrong when the release is built that way.
func (r Release) Faults(s Setup) []Fault { return Catalog{}.Faults(r, s) }

// Obstacle returns the first fault that has one of those effects.
func (r Release) Obstacle(s Setup, effects ...Effect) (Fault, bool) {
	return Catalog{}.Obstacle(r, s, effects...)
}
