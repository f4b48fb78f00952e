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
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

type exportOutput struct {
	Path   string       `json:"path"`
	SHA256 files.Digest `json:"sha256"`
	Key    files.Digest `json:"key"`
}

func (o exportOutput) writeText(w io.Writer) { fmt.Fprintln(w, o.Path) }

type exporter func(artifact.Artifact) (export.File, error)

var exporters = map[string]exporter{
	"tarball": export.Tarball, "tar": export.Tarball, "tar.gz": export.Tarball, "tgz": export.Tarball, "wheel": export.Wheel, "whl": export.Wheel,
}

// exportersByEnding says what to write for an -out that names a file.
var exportersByEnding = map[string]exporter{".gz": export.Tarball, ".tgz": export.Tarball, ".tar": export.PlainTarball}

// chooseExporter returns what -format and -out ask for, and whether -out names the file and not its folder.
func chooseExporter(format, out string) (chosen exporter, isFile bool, err error) {
	chosen = exporters[cmp.Or(format, "tarball")]
	ending := strings.ToLower(filepath.Ext(out))
	switch {
	case chosen == nil:
		return nil, false, fault.Usage("-format=%q is not a format", format).Fix("use -format=tarball or -format=wheel")
	case files.IsDir(out):
		return chosen, false, nil
	case ending == ".whl", exportersByEnding[ending] != nil && strings.HasPrefix(format, "wh"):
		return nil, false, fault.Usage("a wheel's name says what it is, so it cannot be chosen").Fix("use -format=wheel, and give -out a folder")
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
	makeFile, isFile, err := chooseExporter(s.text(optFormat), out)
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
	file, err := makeFile(a)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(file.Name, ".whl") {
		s.checkPin(ctx, a, file.Name)
	}
	if !isFile {
		out = filepath.Join(dir, file.Name)
	}
	if err := checkOut(out); err != nil {
		return nil, err
	}
	if err := files.Replace(files.Real(out), 0o644, file.Write); err != nil {
		return nil, err
	}
	sum, err := files.Hash(out)
	return exportOutput{out, sum, a.Key}, err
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
