package export

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/library"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/repository/signing"
	"ncclbuild/internal/system/pyenv"
)

// Request says what to export, and where.
type Request struct {
	Builder    *builder.Builder
	Repository *repository.Repository // with the keys of Build
	Env        run.Env
	Notes      io.Writer

	Build    builder.Request
	From     string // an exported tarball to package, in place of a build
	Format   string // as it was typed; empty for a tarball
	Out      string // a folder, the name of a tarball, or the address of an image
	Revision uint
}

// Result lists what was written.
type Result struct {
	Written              // the first of the files
	Key     files.Digest `json:"key"`
	Files   []Written    `json:"files"`
}

// Written is one file of an export.
type Written struct {
	Path      string       `json:"path"`
	SHA256    files.Digest `json:"sha256"`
	Signature string       `json:"signature,omitempty"` // its path
}

// exporter prepares the files of one format, which will be written to the folder dir.
type exporter func(a Build, dir string) ([]File, error)

func oneFile(prepare func(Build) (File, error)) exporter {
	return func(a Build, _ string) ([]File, error) {
		file, err := prepare(a)
		return []File{file}, err
	}
}

var formatAliases = map[string]string{"": "tarball", "tar": "tarball", "tar.gz": "tarball", "tgz": "tarball", "whl": "wheel", "image": "oci"}

// FormatOf returns the name of the format that a word stands for.
func FormatOf(typed string) string { return cmp.Or(formatAliases[typed], typed) }

var exporters = map[string]exporter{"tarball": oneFile(Tarball), "wheel": oneFile(Wheel), "deb": Debs, "rpm": RPMs}

// exportersByEnding says what to write for an -out that names a file.
var exportersByEnding = map[string]exporter{".gz": oneFile(Tarball), ".tgz": oneFile(Tarball), ".tar": oneFile(PlainTarball)}

// namedFormats has the formats whose files name themselves, by their endings.
var namedFormats = map[string]string{".whl": "wheel", ".deb": "deb", ".rpm": "rpm"}

// chooseExporter returns what -format and -out ask for, and whether -out names the file and not its folder.
func chooseExporter(format, out string) (chosen exporter, isFile bool, err error) {
	format = FormatOf(format)
	chosen = exporters[format]
	ending := strings.ToLower(filepath.Ext(out))
	switch {
	case chosen == nil:
		return nil, false, fault.Usage("-format=%q is not a format", format).Fix("use -format=tarball, -format=wheel, -format=deb, -format=rpm or -format=oci")
	case strings.Contains(out, "://"):
		return nil, false, fault.Usage("only an image can go to %s", out).Fix("add -format=oci, or give -out a folder")
	case files.IsDir(out):
		return chosen, false, nil
	case namedFormats[ending] != "", exportersByEnding[ending] != nil && format != "tarball":
		format = cmp.Or(namedFormats[ending], format)
		return nil, false, fault.Usage("the name of each %s says what it is, so it cannot be chosen", format).Fix("use -format=%s, and give -out a folder", format)
	case out == "-":
		return nil, false, fault.Usage("export does not write to standard output").Fix("give -out a folder or a file's name")
	case slices.Contains([]string{".xz", ".txz", ".bz2", ".tbz2", ".zst", ".zstd", ".lz4", ".zip", ".7z"}, ending):
		return nil, false, fault.Usage("export writes no %s files", ending).Fix("give -out a folder, or a name that ends in .tar.gz or .tar")
	case exportersByEnding[ending] == nil:
		return chosen, false, nil
	}
	return exportersByEnding[ending], true, checkOut(out)
}

func checkOut(path string) error {
	if err := files.CheckReplaceable(path, "an earlier export", Recognise); err != nil {
		return fault.Usage("%w", err).Fix("give -out another name, or remove that first")
	}
	return nil
}

// Run gets the library, builds it if need be, and writes it in a format.
func Run(ctx context.Context, r Request) (*Result, error) {
	newWriter := r.fileWriter
	if FormatOf(r.Format) == "oci" {
		newWriter = r.imageWriter
	}
	write, err := newWriter(ctx)
	if err != nil {
		return nil, err
	}
	a, err := r.artifact(ctx)
	if err != nil {
		return nil, err
	}
	written, err := write(Build{Artifact: a, Revision: r.Revision})
	if err != nil {
		return nil, err
	}
	return &Result{written[0], a.Key, written}, nil
}

func (r Request) artifact(ctx context.Context) (artifact.Artifact, error) {
	if r.From != "" {
		return r.Builder.OpenFor(ctx, r.Build, r.From, builder.ToExport, r.pinCheck(ctx))
	}
	built, err := r.Builder.BuildFor(ctx, r.Build, builder.ToExport, r.pinCheck(ctx))
	if err != nil {
		return artifact.Artifact{}, err
	}
	return built.Artifact()
}

// fileWriter checks the format and the place of an export that is files, before anything is built, and returns what writes them.
func (r Request) fileWriter(context.Context) (func(Build) ([]Written, error), error) {
	out := cmp.Or(r.Out, ".")
	prepare, isFile, err := chooseExporter(r.Format, out)
	if err != nil {
		return nil, err
	}
	dir := out
	if isFile {
		dir = filepath.Dir(out)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fault.Usage("cannot write to -out: %w", err).Fix("give -out a folder that can be written to")
	}
	return func(a Build) ([]Written, error) {
		prepared, err := prepare(a, dir)
		if err != nil {
			return nil, err
		}
		return r.write(a.Key, prepared, func(file File) string {
			if isFile {
				return out
			}
			return filepath.Join(dir, file.Name)
		})
	}, nil
}

// write writes none of the files if one of them would replace a file of the user's.
func (r Request) write(key files.Digest, prepared []File, pathOf func(File) string) (written []Written, err error) {
	for _, file := range prepared {
		if err = checkOut(pathOf(file)); err == nil && r.Build.Sign != "" {
			err = signing.CheckPlace(pathOf(file))
		}
		if err != nil {
			return nil, err
		}
	}
	for _, file := range prepared {
		done, err := r.writeFile(key, pathOf(file), file.Write)
		if err != nil {
			return nil, err
		}
		written = append(written, done)
	}
	return written, nil
}

// writeFile replaces one file, and its signature.
func (r Request) writeFile(key files.Digest, path string, write func(io.Writer) error) (done Written, err error) {
	earlier, _ := files.Hash(path)
	if err := files.Replace(files.Real(path), 0o644, write); err != nil {
		return done, err
	}
	done.Path = path
	if done.SHA256, err = files.Hash(path); err == nil && r.Build.Sign != "" {
		done.Signature, err = r.Repository.SignExport(path, key)
	} else if earlier != "" && earlier != done.SHA256 && signing.RemoveBeside(path) {
		fmt.Fprintf(r.Notes, "removed %s, which was the signature of the export that had that name before\n", path+signing.Suffix)
	}
	return done, err
}

// pinCheck returns the check that refuses a wheel which pip would not take for the one that the environment's torch asks for.
func (r Request) pinCheck(ctx context.Context) func(library.Library) error {
	var pin string
	if FormatOf(r.Format) == "wheel" && !r.Build.Force {
		if env, _ := pyenv.Find(ctx, r.Build.Python, r.Env); env != nil && env.Torch() != nil {
			pin = env.Torch().Requirement
		}
	}
	return func(l library.Library) error {
		release, cuda := l.Version, l.CUDA
		if pin == "" || l.CPU.IsForeign() || !release.Known() || satisfiesPin(release, cuda, pin) {
			return nil
		}
		return fault.Unable("a wheel of NCCL %s for CUDA %d will not satisfy torch's pin %s, so pip and uv would put NVIDIA's wheel back", release, cuda.Major(), pin).
			Fix("leave out -tag and -cuda, so that the wheel follows the pin where it can; or add -force to export it anyway")
	}
}
