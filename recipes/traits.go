package recipes

import "slices"

// traits returns the newest row that has traits and is not newer than r, or the newest of all if the version of r is
// unknown.
func (c Catalog) traits(r Release) (found releaseRow) {
	for _, row := range c.tables().releases {
		isReached := !r.Version.Known() || !r.Version.Less(row.Version)
		if row.generator != "" && (isReached || found.generator == "") {
			found = row
		}
	}
	return found
}

// Generated reports whether a Python script writes the release's kernels, as from 2.19. Only then does ONLY_FUNCS exist.
func (c Catalog) Generated(r Release) bool { return c.traits(r).generator == "generate.py" }

// Standard returns the C++ standard that the release's makefiles ask of a toolkit, such as "c++14".
func (c Catalog) Standard(r Release, cuda Version) string {
	if cuda.Major() >= 13 {
		return c.traits(r).standardOnCUDA13
	}
	return c.traits(r).standard
}

type fastRow struct {
	tag       string
	cudaMajor int
	device    Digest // of the GPU code's sources; "" if the table does not say
}

func (t *tables) addFast(r *row) {
	fast := fastRow{tag: r.tag("tag"), cudaMajor: r.number("cuda_major")}
	if r.has("device_sha256") {
		fast.device = r.digest("device_sha256")
	}
	t.fastVerified = append(t.fastVerified, fast)
}

// FastVerified reports whether the speed-ups were shown to leave the release's machine code as it is.
func (c Catalog) FastVerified(r Release, cuda Version) bool {
	return r.Pinned() && slices.ContainsFunc(c.tables().fastVerified, func(f fastRow) bool { return f.tag == r.Tag && f.cudaMajor == cuda.Major() })
}

// FastVerifiedSources is FastVerified for any source whose GPU code has that hash, such as a release with an edited host file.
func (c Catalog) FastVerifiedSources(device Digest, cuda Version) bool {
	return slices.ContainsFunc(c.tables().fastVerified, func(f fastRow) bool { return f.device == device && f.cudaMajor == cuda.Major() })
}

// HasSpeedUps reports whether the speed-ups can apply to the release's layout, as they can from 2.4.
func (c Catalog) HasSpeedUps(r Release) bool { return c.traits(r).generator != "none" }
