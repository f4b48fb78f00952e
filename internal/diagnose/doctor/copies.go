package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/pyenv"
)

// Copy is one NCCL library on the machine.
type Copy struct {
	Path     string         `json:"path"`
	Version  dotted.Version `json:"version"` // from the file itself, not from its package
	CUDA     dotted.Version `json:"cuda"`
	Code     gencode.List   `json:"code"`
	Owner    string         `json:"owner"`
	LoadedBy []Use          `json:"loaded_by"`
	// AlsoFor lists who else would get it, by asking for NCCL by its name.
	AlsoFor []Use `json:"also_for,omitempty"`

	poolFallback bool
	partial      bool // it was built with few kernels
	damage       error
	claimants    []pyenv.Package // the packages that list the file
	owners       []pyenv.Package // those of them whose hash it has
}

// Use says that a package gets a copy, and by which of the loader's rules.
type Use struct {
	Package string `json:"package"`
	Why     string `json:"why"`
}

func (c *Copy) String() string {
	return fmt.Sprintf("%s (NCCL %s)", c.Path, cmp.Or(c.Version.String(), "of unknown version"))
}

// usualPrefixes are where people and NVIDIA's installers put an NCCL, below the root.
var usualPrefixes = []string{"usr", "usr/local", "usr/local/cuda*", "usr/local/nccl*", "opt/nccl*", "opt/nccl*/build"}

// listCopies finds the copies that win, those that the loader would try next, the rest of the environment's, and
// those in the usual places.
func (x *exam) listCopies() {
	for _, l := range slices.Concat(x.loads, x.bystanders) {
		for _, o := range l.nccls() {
			c, use := x.copyAt(o.Path), Use{l.name, o.Reason.String()}
			if l.isBystander() {
				c.AlsoFor = append(c.AlsoFor, use)
			} else if !slices.Contains(c.LoadedBy, use) {
				c.LoadedBy = append(c.LoadedBy, use)
			}
		}
	}
	for _, library := range x.libraries {
		if pyenv.IsNCCL(library.Path) && library.Err == nil {
			x.copyAt(library.Path)
		}
	}
	for _, pattern := range usualPrefixes {
		for _, prefix := range files.Glob(x.machine.Root, pattern) {
			path := artifact.LibraryIn(prefix)
			if _, err := elfx.Read(path); err == nil {
				x.copyAt(path)
			}
		}
	}
	for _, l := range slices.Concat(x.bystanders, x.loads) {
		for _, o := range l.process.Objects {
			if o != l.process.Main && !slices.ContainsFunc(o.Needed, pyenv.IsNCCL) {
				continue
			}
			for _, c := range slices.Concat(l.process.Candidates(artifact.Soname, o), l.process.Candidates(artifact.LinkName, o)) {
				if _, err := elfx.Read(c.Path); err == nil {
					x.copyAt(c.Path)
				}
			}
		}
	}
}

// tidy resolves the folder of a path, and keeps the name by which the file was found.
func tidy(path string) string {
	slash := strings.LastIndexByte(path, '/')
	return filepath.Join(files.Real(path[:slash+1]), path[slash+1:])
}

// copyAt returns the copy at a path, which it adds to the report if it is new.
func (x *exam) copyAt(path string) *Copy {
	c := x.describe(path)
	if !slices.Contains(x.Copies, c) {
		x.Copies = append(x.Copies, c)
		x.findOwner(c)
	}
	return c
}

// describe reads a copy without adding it to the report. The file need not exist.
func (x *exam) describe(path string) *Copy {
	if i := slices.IndexFunc(x.Copies, func(c *Copy) bool { return sameFile(c.Path, path) }); i >= 0 {
		return x.Copies[i]
	}
	if soname := filepath.Join(filepath.Dir(tidy(path)), artifact.Soname); sameFile(soname, path) {
		path = soname // the name that people know, and that packages list
	}
	c := &Copy{Path: tidy(path), LoadedBy: []Use{}}
	library, err := artifact.ReadLibrary(path)
	c.damage = err
	c.Version, c.CUDA, c.Code, c.poolFallback = library.Version, library.CUDA, library.Code, library.PoolFallback
	return c
}

// findOwner goes by hash, since several of NVIDIA's wheels list the same file.
func (x *exam) findOwner(c *Copy) {
	if c.Owner != "" {
		return
	}
	var sum files.Digest
	for _, base := range append(slices.Clone(x.env.Sites), x.env.Prefix) {
		for _, p := range pyenv.NCCLPackages(base) {
			hashes := p.Files()
			recorded, listed := hashes[strings.TrimPrefix(c.Path, base+"/")]
			if !listed {
				continue
			}
			if sum == "" {
				sum, _ = files.Hash(c.Path)
			}
			c.claimants = append(c.claimants, p)
			if hash := pyenv.RecordHash(sum); recorded == hash || recorded == "" && hashes[strings.TrimPrefix(files.Real(c.Path), base+"/")] == hash {
				c.owners = append(c.owners, p)
			}
		}
	}
	switch {
	case x.status.Installed && sameFile(x.status.Library, c.Path) && !slices.Contains(x.status.Changed, strings.TrimPrefix(x.status.Library, x.target.Base+"/")):
		c.Owner, c.Code, c.owners = "installed by ncclbuild", x.status.Gencode, c.claimants
		if len(c.claimants) > 0 {
			c.Owner += " over " + names(c.claimants)
		}
		if c.partial = x.status.Partial; c.partial {
			c.Owner += ", with only a few kernels (-only)"
		}
	case len(c.owners) > 0:
		c.Owner = "package " + names(c.owners)
	case len(c.claimants) > 0:
		c.Owner = "installed by " + names(c.claimants) + ", and replaced since"
	case x.Python == "":
		c.Owner = "not installed by ncclbuild"
	case files.Within(c.Path, x.env.Prefix):
		c.Owner = "in the environment, but not part of any NCCL package"
	default:
		c.Owner = "outside the environment"
	}
}

func names(packages []pyenv.Package) string {
	var list []string
	for _, p := range packages {
		list = append(list, p.String())
	}
	return strings.Join(list, " and ")
}

// packageOf returns the wheel that lists a file.
func (x *exam) packageOf(path string) (pyenv.Package, bool) {
	for _, site := range x.env.Sites {
		rel, inside := strings.CutPrefix(tidy(path), site+"/")
		if !inside {
			continue
		}
		for _, p := range pyenv.WheelsIn(site, "*") {
			if _, listed := p.Files()[rel]; listed {
				return p, true
			}
		}
	}
	return pyenv.Package{}, false
}
