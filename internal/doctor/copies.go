package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/library"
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

	library   library.Library
	damage    error
	isListed  bool            // it is in the report
	claimants []pyenv.Package // the packages that list the file
	owners    []pyenv.Package // those of them whose hash it has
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
	for _, l := range slices.Concat(x.loads, x.byName) {
		for _, o := range l.nccls() {
			c, use := x.copyAt(o.Path), Use{l.name, o.Reason.String()}
			if l.isByName() {
				c.AlsoFor = append(c.AlsoFor, use)
			} else if x.isNew("use", c.Path, use.Package, use.Why) {
				c.LoadedBy = append(c.LoadedBy, use)
			}
		}
	}
	for _, l := range x.libraries {
		if pyenv.IsNCCL(l.Path) && l.Err == nil {
			x.copyAt(l.Path)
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
	for _, l := range slices.Concat(x.byName, x.loads) {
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
	if !c.isListed {
		x.Copies, c.isListed = append(x.Copies, c), true
		x.findOwner(c)
	}
	return c
}

// describe reads a copy without adding it to the report. The file need not exist.
func (x *exam) describe(path string) *Copy {
	id := idOf(path)
	if c := x.copies[id]; c != nil {
		return c
	}
	if soname := filepath.Join(filepath.Dir(tidy(path)), artifact.Soname); sameFile(soname, path) {
		path = soname // the name that people know, and that packages list
	}
	c := &Copy{Path: tidy(path), LoadedBy: []Use{}}
	c.library, c.damage = library.Read(c.Path, x.machine.Home)
	c.Version, c.CUDA, c.Code = c.library.Version, c.library.CUDA, c.library.Code
	x.copies[id] = c
	return c
}

// fileID tells files apart, whatever their names. One that does not exist has only its path.
type fileID struct {
	device, inode uint64
	path          string
}

func idOf(path string) fileID {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return fileID{path: path}
	}
	return fileID{device: stat.Dev, inode: stat.Ino}
}

// findOwner goes by hash, since several of NVIDIA's wheels list the same file.
func (x *exam) findOwner(c *Copy) {
	if c.Owner != "" {
		return
	}
	var sum files.Digest
	for _, l := range x.listed(ncclPackages)[c.Path] {
		if sum == "" {
			sum, _ = files.Hash(c.Path)
		}
		c.claimants = append(c.claimants, l.Package)
		exact := listing{l.Package, pyenv.RecordHash(sum)}
		if l == exact || l.hash == "" && slices.Contains(x.listed(ncclPackages)[files.Real(c.Path)], exact) {
			c.owners = append(c.owners, l.Package)
		}
	}
	switch {
	case x.status.Installed && sameFile(x.status.Library, c.Path) && !slices.Contains(x.status.Changed, strings.TrimPrefix(x.status.Library, x.target.Base+"/")):
		c.Owner, c.owners = "installed by ncclbuild", c.claimants
		if len(c.claimants) > 0 {
			c.Owner += " over " + names(c.claimants)
		}
	case len(c.owners) > 0:
		c.Owner = "package " + names(c.owners)
	case len(c.claimants) > 0:
		c.Owner = "installed by " + names(c.claimants) + ", and replaced since"
	case c.library.Key != "":
		c.Owner = "built by ncclbuild"
	case x.Python == "":
		c.Owner = "not installed by ncclbuild"
	case files.Within(c.Path, x.env.Prefix):
		c.Owner = "in the environment, but not part of any NCCL package"
	default:
		c.Owner = "outside the environment"
	}
	if c.library.Partial {
		c.Owner += ", with only a few kernels (-only)"
	}
}

func names(packages []pyenv.Package) string {
	var list []string
	for _, p := range packages {
		list = append(list, p.String())
	}
	return strings.Join(list, " and ")
}

// listing is what one package has recorded of a file.
type listing struct {
	pyenv.Package
	hash string // in the form of a RECORD, or empty
}

// packageKind says which packages to look in. Reading the records of them all takes long.
type packageKind bool

const ncclPackages, allPackages packageKind = false, true

// listed returns what some packages say of their files, by the files' paths.
func (x *exam) listed(kind packageKind) map[string][]listing {
	return x.contents.Get(kind, func() map[string][]listing {
		found := map[string][]listing{}
		for _, base := range append(slices.Clone(x.env.Sites), x.env.Prefix) {
			packages := pyenv.NCCLPackages(base)
			if kind == allPackages {
				packages = append(pyenv.WheelsIn(base, "*"), pyenv.CondaPackagesIn(base)...)
			}
			for _, p := range packages {
				if files.Size(p.Record) > files.MaxRead {
					x.note("%s is larger than the limit of %d MiB, so the files of that package are not known", p.Record, files.MaxRead>>20)
				}
				for rel, hash := range p.Files() {
					found[base+"/"+rel] = append(found[base+"/"+rel], listing{p, hash})
				}
			}
		}
		return found
	})
}

// packageOf returns the package that lists a file. What conda has installed may have a RECORD too, and is still conda's.
func (x *exam) packageOf(path string) (pyenv.Package, bool) {
	if all := x.listed(allPackages)[tidy(path)]; len(all) > 0 {
		return all[len(all)-1].Package, true
	}
	return pyenv.Package{}, false
}
