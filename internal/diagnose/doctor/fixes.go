package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/loader"
	"ncclbuild/internal/system/pyenv"
)

// trouble is a load whose NCCL is missing or will not do.
type trouble struct {
	*load
	path   string        // of the file that it gets, or "" if it finds none
	reason loader.Reason // why it gets that file
}

func troubleOf(l *load) trouble {
	if o := l.nccl(); o != nil {
		return trouble{l, tidy(o.Path), o.Reason}
	}
	for _, f := range l.failures {
		if pyenv.IsNCCL(f.Name) && f.Found.Path != "" {
			return trouble{l, tidy(f.Found.Path), f.Found.Reason}
		}
	}
	return trouble{load: l}
}

// cheapestFix returns the first of these that gives a load an NCCL that works. Each is tried on the model of the loader.
func (x *exam) cheapestFix(l *load) string {
	t := troubleOf(l)
	for _, fix := range []func(trouble) string{x.correctVariable, x.correctLink, x.installPackage, x.useOtherCopy} {
		if command := fix(t); command != "" {
			return command
		}
	}
	return x.build(t)
}

// again returns what a load would be under other variables.
func (x *exam) again(l *load, environ run.Env) *load {
	for _, other := range slices.Concat(x.loadAll(environ), x.openByName(environ)) {
		if other.name == l.name && other.library == l.library {
			return other
		}
	}
	return &load{name: l.name, process: loader.Start(x.system, "", nil)}
}

// works reports whether a load has an NCCL with all that it needs of one, and which suits the machine.
func (x *exam) works(l *load) bool {
	nccl := l.nccl()
	if nccl == nil || len(x.lackingNCCL(l)) > 0 || len(nccl.Deps) < len(nccl.Needed) {
		return false
	}
	unmet, err := nccl.UnmetVersions()
	c := x.describe(nccl.Path)
	return err == nil && len(unmet) == 0 && len(x.problems(c, l.name)) == 0 && !x.breaksGraphs(c)
}

// serves reports whether a load would work if it got the file at path. Preloading it has the same effect on the model as
// putting it in the place of the one that is found.
func (x *exam) serves(t trouble, path string) bool {
	if c := x.describe(path); c.partial || len(c.Code) == 0 && len(x.Hardware.GPUs) > 0 {
		return false
	}
	if x.Prefix != "" && !t.isBystander() { // that load opens the prefix's own file, whatever is preloaded
		return x.works(x.startAndOpen(t.name, "", path, x.machine.Env.Without("LD_PRELOAD")))
	}
	l := x.again(t.load, x.machine.Env.Without(t.variable).With("LD_PRELOAD="+path))
	return x.works(l) && sameFile(l.nccl().Path, path)
}

// withoutCause returns the command that takes a trouble's file out of the variable that names it, and the variables
// afterwards. The command is "" if no variable is the cause.
func (x *exam) withoutCause(t trouble) (string, run.Env) {
	if t.variable != "" {
		return "unset " + t.variable, x.machine.Env.Without(t.variable)
	}
	name, value := x.corrected(t.reason)
	if name == "" {
		return "", x.machine.Env
	}
	// The folder may hold other libraries that the load needs.
	environ := x.machine.Env.With(name + "=" + value)
	if len(x.again(t.load, environ).otherFailures()) > len(t.otherFailures()) {
		return "", x.machine.Env
	}
	return x.withoutEntry(t.reason, ""), environ
}

func (x *exam) correctVariable(t trouble) string {
	command, environ := x.withoutCause(t)
	if command == "" || !x.works(x.again(t.load, environ)) {
		return ""
	}
	return command
}

// correctLink points the name that the loader looks for at a good library in the same folder.
func (x *exam) correctLink(t trouble) string {
	places := []string{t.path}
	if t.path == "" {
		places = t.searched()
	}
	for _, place := range places {
		dir := filepath.Dir(place)
		for _, other := range files.Glob(dir, artifact.LinkName+"*") {
			if !pyenv.IsNCCL(other) || sameFile(other, place) || !x.serves(t, other) {
				continue
			}
			target := files.Real(other)
			if filepath.Dir(target) == files.Real(dir) {
				target = filepath.Base(target)
			}
			return linkCommand(target, filepath.Clean(place))
		}
	}
	return ""
}

// linkCommand makes a link. A file in its place stays, under another name.
func linkCommand(target, link string) string {
	if info, err := os.Lstat(link); err == nil && info.Mode().IsRegular() {
		return text.Command("ln", "-sf", "--backup=numbered", target, link)
	}
	return text.Command("ln", "-sfn", target, link)
}

// reaches reports whether a load would get a library that was put at a path, once no variable is in the way.
func (x *exam) reaches(t trouble, path string) bool {
	_, environ := x.withoutCause(t)
	l := x.again(t.load, environ)
	now := troubleOf(l).path
	for _, place := range append(l.searched(), now) {
		if tidy(filepath.Clean(place)) == tidy(path) {
			return true
		}
		if now != "" && sameFile(place, now) {
			break
		}
	}
	// With nothing else to be found, these packages load the wheel's library by its path.
	preloads := l.name == "torch" || isCuPy(l.name) || slices.ContainsFunc(lateLoaders, func(late lateLoader) bool { return late.folder == l.name })
	return now == "" && preloads && strings.HasSuffix(path, wheelLibrary)
}

const wheelLibrary = "/nvidia/nccl/lib/" + artifact.Soname

// afterCause puts before a command the correction of the variable that would keep it from having an effect.
func (x *exam) afterCause(t trouble, command string) string {
	if correction, _ := x.withoutCause(t); correction != "" {
		return correction + " && " + command
	}
	return command
}

// useOtherCopy takes a library that is already on the machine.
func (x *exam) useOtherCopy(t trouble) string {
	copies := slices.DeleteFunc(slices.Clone(x.Copies), func(c *Copy) bool { return sameFile(c.Path, t.path) || !x.serves(t, c.Path) })
	if len(copies) == 0 {
		return ""
	}
	path := x.newest(copies).Path
	if x.canInstall(t) && !sameFile(path, x.target.LibraryPath()) {
		return x.afterCause(t, x.installInto()+" -from="+text.Quote(path))
	}
	if filepath.Base(path) == artifact.Soname && x.libraryPathDecides(t) {
		return x.prepend(filepath.Dir(path))
	}
	return x.preload(t, path)
}

// canInstall reports whether a load would get what `ncclbuild install` puts into the subject.
func (x *exam) canInstall(t trouble) bool {
	return x.Program == "" && !t.isBystander() && (x.Prefix != "" || x.reaches(t, x.target.LibraryPath()))
}

// libraryPathDecides reports whether a new first entry of LD_LIBRARY_PATH would win over the file that a load gets.
func (x *exam) libraryPathDecides(t trouble) bool {
	return t.variable == "" && !slices.Contains([]loader.Rule{loader.ByPreload, loader.ByRPath, loader.ByPath}, t.reason.Rule)
}

func (x *exam) prepend(dir string) string {
	return "export LD_LIBRARY_PATH=" + text.Quote(strings.Join(append([]string{dir}, x.machine.Env.Folders("LD_LIBRARY_PATH")...), ":"))
}

// preload returns the command that gives a load the library at path, whatever it would find by itself.
func (x *exam) preload(t trouble, path string) string {
	if t.variable != "" {
		return "export " + t.variable + "=" + text.Quote(path)
	}
	others := strings.Fields(strings.ReplaceAll(x.machine.Env.Get("LD_PRELOAD"), ":", " "))
	return "export LD_PRELOAD=" + text.Quote(strings.Join(append([]string{path}, slices.DeleteFunc(others, pyenv.IsNCCL)...), ":"))
}

// build is the last resort. Where a load would not get a library in the subject itself, it goes into a prefix.
func (x *exam) build(t trouble) string {
	catalog, gpus, driver := x.machine.Catalog, x.Hardware.Capabilities(), x.Hardware.Driver
	if x.Torch != nil && !t.isBystander() && !catalog.MajorSuits(x.Torch.CUDA, gpus, driver) {
		return "install " + catalog.TorchFor(gpus, driver) + ", and run doctor again" // install would refuse
	}
	options := " -arch=native"
	if len(gpus) == 0 {
		options = " -arch=YOUR_GPU"
	}
	lacking := x.lackingNCCL(t.load)
	if _, isPinned := catalog.FirstWithAll(lacking); !isPinned && len(lacking) > 0 {
		options += " -tag=COMMIT_THAT_HAS_IT"
	}
	if x.canInstall(t) {
		return x.afterCause(t, x.installInto()+options)
	}
	prefix := filepath.Join(cmp.Or(x.machine.Env.Get("HOME"), "/opt"), "nccl-prefix")
	use := x.prepend(prefix + "/lib")
	if !x.libraryPathDecides(t) {
		use = x.preload(t, prefix+"/lib/"+artifact.Soname)
	}
	return "ncclbuild install -prefix=" + text.Quote(prefix) + options + " && " + use
}

// installInto starts the command that installs into the subject.
func (x *exam) installInto() string {
	if x.Prefix != "" {
		return "ncclbuild install -prefix=" + text.Quote(x.Prefix)
	}
	return "ncclbuild install -python=" + text.Quote(x.Python)
}

// corrected returns the variable that a reason rests on, and its value without the entry at fault. The name is "" for other reasons.
func (x *exam) corrected(reason loader.Reason) (name, value string) {
	separators := map[loader.Rule]string{loader.ByLibraryPath: ":;", loader.ByPreload: ": "}[reason.Rule]
	if separators == "" {
		return "", ""
	}
	name = string(reason.Rule)
	entries := strings.FieldsFunc(x.machine.Env.Get(name), func(r rune) bool { return strings.ContainsRune(separators, r) })
	return name, strings.Join(slices.DeleteFunc(entries, func(entry string) bool { return entry == reason.Entry || sameFile(entry, reason.Entry) }), ":")
}

// withoutEntry returns the command that takes a reason's entry out of its variable, or else the other fix.
func (x *exam) withoutEntry(reason loader.Reason, otherwise string) string {
	switch name, value := x.corrected(reason); {
	case name == "":
		return otherwise
	case value == "":
		return "unset " + name
	default:
		return "export " + name + "=" + text.Quote(value)
	}
}
