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
}

func (t *tables) addFast(r *row) {
	t.fastVerified = append(t.fastVerified, fastRow{r.tag("tag"), r.number("cuda_major")})
}

// FastVerified reports whether the speed-ups were shown to leave the release's machine code as it is.
func (c Catalog) FastVerified(r Release, cuda Version) bool {
	return r.Pinned() && slices.Contains(c.tables().fastVerified, fastRow{r.Tag, cuda.Major()})
}
