// Package gpu writes the folder with which someone who has a GPU can prove ncclbuild on it, with no network.
package gpu

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/dev/parts"
)

//go:embed prove.py
var script []byte

// maxBytes keeps the folder small enough to copy anywhere.
const maxBytes = 50e6

// Write adds Debian's source of NCCL and the script to a folder that has the binary, named ncclbuild.
func Write(ctx context.Context, dir string) error {
	_, source, err := parts.Toolkit(ctx, filepath.Join(dir, "ncclbuild"), "12.6")
	if err != nil {
		return err
	}
	err = files.Replace(filepath.Join(dir, "nccl-source.tar"), 0o644, func(w io.Writer) error { return (archive.Tarball{Prefix: "nccl"}).Pack(w, source) })
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "prove.py"), script, 0o755); err != nil {
		return err
	}
	size := files.Size(dir)
	if size >= maxBytes {
		return fmt.Errorf("%s holds %s, and should stay under %s", dir, progress.Bytes(size), progress.Bytes(maxBytes))
	}
	fmt.Printf("Wrote %s (%s). Copy it to a GPU machine, and run prove.py with the Python that has PyTorch.\n", dir, progress.Bytes(size))
	return nil
}
