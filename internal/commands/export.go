package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/export"
	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

type exportOutput struct {
	exportedFile                // the first of the files
	Key          files.Digest   `json:"key"`
	Files        []exportedFile `json:"files"`
}

type exportedFile struct {
	Path      string       `json:"path"`
	SHA256    files.Digest `json:"sha256"`
	Signature string       `json:"signature,omitempty"` // its path
}

func (o exportOutput) writeText(w io.Writer) {
	for _, file := range o.Files {
		fmt.Fprintln(w, file.Path)
	}
}

// exporter prepares the files of one format, which will be written to the folder dir.
type exporter func(a artifact.Artifact, dir string) ([]export.File, error)

func oneFile(prepare func(artifact.Artifact) (export.File, error)) exporter {
	return func(a artifact.Artifact, _ string) ([]export.File, error) {
		file, err := prepare(a)
		return []export.File{file}, err
	}
}

var formatAliases = map[string]string{"": "tarball", "tar": "tarball", "tar.gz": "tarball", "tgz": "tarball", "whl": "wheel"}

var exporters = map[string]exporter{"tarball": oneFile(export.Tarball), "wheel": oneFile(export.Wheel), "deb": export.Debs, "rpm": export.RPMs}

// exportersByEnding says what to write for an -out that names a file.
var exportersByEnding = map[string]exporter{".gz": oneFile(export.Tarball), ".tgz": oneFile(export.Tarball), ".tar": oneFile(export.PlainTarball)}

// namedFormats has the formats whose files name themselves, by their endings.
var namedFormats = map[string]string{".whl": "wheel", ".deb": "deb", ".rpm": "rpm"}

// chooseExporter returns what -format and -out ask for, and whether -out names the file and not its folder.
func chooseExporter(format, out string) (chosen exporter, isFile bool, err error) {
	format = cmp.Or(formatAliases[format], format)
	chosen = exporters[format]
	ending := strings.ToLower(filepath.Ext(out))
	switch {
	case chosen == nil:
		return nil, false, fault.Usage("-format=%q is not a format", format).Fix("use -format=tarball, -format=wheel, -format=deb or -format=rpm")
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
	if err := files.CheckReplaceable(path, "an earlier export", export.Recognise); err != nil {
		return fault.Usage("%w", err).Fix("give -out another name, or remove that first")
	}
	return nil
}

func (s *session) export(ctx context.Context) (output, error) {
	out := cmp.Or(s.text(optOut), ".")
	prepare, isFile, err := chooseExporter(s.text(optFormat), out)
	if err != nil {
		return nil, err
	}
	if s.request.Only != "" && !s.request.Partial {
		return nil, artifact.RefusePartial("export")
	}
	dir := out
	if isFile {
		dir = filepath.Dir(out)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fault.Usage("cannot write to -out: %w", err).Fix("give -out a folder that can be written to")
	}
	result, err := s.builder.Build(ctx, s.request)
	if err != nil {
		return nil, err
	}
	if result.Partial && !s.request.Partial {
		return nil, artifact.RefusePartial("export")
	}
	a, err := artifact.ReadManifest(result.Dir)
	if err != nil {
		return nil, err
	}
	a.Origin = result.Origin
	prepared, err := prepare(a, dir)
	if err != nil {
		return nil, err
	}
	pathOf := func(file export.File) string {
		if isFile {
			return out
		}
		return filepath.Join(dir, file.Name)
	}
	if name := prepared[0].Name; strings.HasSuffix(name, ".whl") {
		s.checkPin(ctx, a, name)
	}
	written, err := s.writeExports(ctx, a.Key, prepared, pathOf)
	if err != nil {
		return nil, err
	}
	return exportOutput{written[0], a.Key, written}, nil
}

// writeExports writes none of the files if one of them would replace a file of the user's.
func (s *session) writeExports(ctx context.Context, key files.Digest, prepared []export.File, pathOf func(export.File) string) (written []exportedFile, err error) {
	for _, file := range prepared {
		if err = checkOut(pathOf(file)); err == nil && s.has(optSign) {
			err = signing.CheckPlace(pathOf(file))
		}
		if err != nil {
			return nil, err
		}
	}
	for _, file := range prepared {
		path := pathOf(file)
		if err := files.Replace(files.Real(path), 0o644, file.Write); err != nil {
			return nil, err
		}
		done := exportedFile{Path: path}
		if done.SHA256, err = files.Hash(path); err == nil && s.has(optSign) {
			done.Signature, err = s.builder.SignFile(ctx, s.request, path, key)
		}
		if err != nil {
			return nil, err
		}
		written = append(written, done)
	}
	return written, nil
}

// checkPin warns of a wheel that pip would not take for the one that the environment's torch asks for.
func (s *session) checkPin(ctx context.Context, a artifact.Artifact, wheel string) {
	env, _ := pyenv.Find(ctx, s.request.Python, s.machine.Env)
	if env == nil {
		return
	}
	if torch := env.Torch(); torch != nil && torch.Requirement != "" && !export.Satisfies(a, torch.Requirement) {
		fmt.Fprintf(s.notes, "warning: %s will not satisfy torch's pin %s, so pip and uv will put NVIDIA's wheel back. "+
			"The wheel is named for its release and its toolkit, which follow the pin where they can if there is no -tag or -cuda\n",
			wheel, torch.Requirement)
	}
}
