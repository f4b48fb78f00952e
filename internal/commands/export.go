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

var exporters = map[string]func(artifact.Artifact) (export.File, error){
	"tarball": export.Tarball, "tar": export.Tarball, "tar.gz": export.Tarball, "tgz": export.Tarball, "wheel": export.Wheel, "whl": export.Wheel,
}

func (s *session) export(ctx context.Context) (output, error) {
	out := cmp.Or(s.text(optOut), ".")
	exporter := exporters[cmp.Or(s.text(optFormat), "tarball")]
	isFile := !files.IsDir(out) && slices.Contains([]string{".gz", ".tgz", ".tar", ".whl"}, filepath.Ext(out))
	switch {
	case exporter == nil:
		return nil, fault.Usage("-format=%q is not a format", s.text(optFormat)).Fix("use -format=tarball or -format=wheel")
	case isFile && (strings.HasSuffix(out, ".whl") || strings.HasPrefix(s.text(optFormat), "wh")):
		return nil, fault.Usage("a wheel's name says what it is, so it cannot be chosen").Fix("use -format=wheel, and give -out a folder")
	case s.request.Only != "" && !s.request.Partial:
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
	file, err := exporter(a)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(file.Name, ".whl") {
		s.checkPin(ctx, a, file.Name)
	}
	if !isFile {
		out = filepath.Join(dir, file.Name)
	}
	if err := files.Replace(out, 0o644, file.Write); err != nil {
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
